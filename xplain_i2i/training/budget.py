"""How long a fit may take, and the clock that measures it."""

import math
import time
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from xplain_i2i.errors import XplainError, check_count
from xplain_i2i.runtime.processes import on_first_process


def now() -> float:
    """Read one clock for all the processes of a fit, so that they take the same steps."""
    return on_first_process(time.monotonic)


@dataclass(frozen=True)
class Budget:
    unit: Literal["seconds", "steps"]
    total: float

    @classmethod
    def of(cls, minutes: float | None, steps: int | None, default_minutes: float) -> "Budget":
        if steps is not None and minutes is not None:
            raise XplainError("Give minutes= or steps=, not both.")
        if steps is not None:
            return cls("steps", check_count("steps", steps))
        minutes = default_minutes if minutes is None else minutes
        if not isinstance(minutes, Real) or not 0 < minutes < math.inf:
            raise XplainError(f"minutes= must be a number above 0, not {minutes!r}.")
        return cls("seconds", 60.0 * minutes)

    @property
    def is_timed(self) -> bool:
        return self.unit == "seconds"

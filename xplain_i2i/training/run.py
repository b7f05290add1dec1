"""A run folder: what was asked for, how much of the budget is spent, and the checkpoint."""

import math
import time
from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import Any

from torch import Tensor

from xplain_i2i import shards, storage
from xplain_i2i.errors import XplainError, check_count


def now() -> float:
    """One clock for all the processes of a fit, so that they take the same steps."""
    return shards.agreed(time.monotonic())


@dataclass(frozen=True)
class Budget:
    unit: str
    """Either "seconds" or "steps"."""
    total: float

    @classmethod
    def of(cls, minutes: float | None, steps: int | None, default_minutes: float) -> "Budget":
        if steps is not None:
            if minutes is not None:
                raise XplainError("Give minutes= or steps=, not both.")
            return cls("steps", check_count("steps", steps))
        minutes = default_minutes if minutes is None else minutes
        if not isinstance(minutes, Real) or not 0 < minutes < math.inf:
            raise XplainError(f"minutes= must be a number above 0, not {minutes!r}.")
        return cls("seconds", 60.0 * minutes)


@dataclass
class Progress:
    budget: dict[str, Any]
    """The budget under which `phase` was reached."""
    phase: int = 0
    extensions: int = 0
    """How often the budget has changed."""
    seconds: float = 0.0
    """All time spent, set-up included."""
    spent: dict[str, dict[str, float]] = field(default_factory=dict)
    """Each phase's seconds and steps."""
    history: list[dict[str, Any]] = field(default_factory=list)


class Run:
    """Opens a new run, or one that the same call began. A folder that holds anything else is refused."""

    def __init__(self, out: storage.PathLike, budget: Budget) -> None:
        self._opened = now()
        self.folder = shards.once(lambda: storage.check_folder(out, "run"))
        self.budget = budget
        self.settings: dict[str, Any] = {}
        self.progress = Progress(asdict(budget))
        self._finished: dict[str, float] = {}
        self._seconds_before = 0.0
        if storage.holds(self.folder, "run"):
            with storage.opened(self.folder, "run") as (content, _):
                self.settings, self._finished = content["settings"], content["finished"]

    @property
    def started(self) -> bool:
        return storage.holds(self.folder, "checkpoint") or bool(self._finished)

    @property
    def finished(self) -> bool:
        return self._finished.get(self.budget.unit, 0) >= self.budget.total

    @property
    def seconds(self) -> float:
        return self._seconds_before + now() - self._opened

    @property
    def steps(self) -> int:
        return int(sum(spent["steps"] for spent in self.progress.spent.values()))

    def require(self, **asked: Any) -> None:
        """Hold a started run to its settings. None accepts what the run has."""
        if not self.started:
            self.settings = asked
            return
        for name, value in asked.items():
            if value is not None and value != self.settings.get(name):
                detail = "" if name == "data" else f" ({self.settings.get(name)!r}, not {value!r})"
                raise XplainError(
                    f"{self.folder} holds a run with different {name}{detail}. Repeat the original call to resume it, "
                    "or choose a new out= folder."
                )

    def record(self, **settings: Any) -> None:
        self.settings |= settings
        shards.once(lambda: storage.save(self.folder, "run", {"settings": self.settings, "finished": self._finished}))

    def restore(self) -> dict[str, Tensor]:
        """Read the checkpoint, if there is one. Under a new budget every phase is entered again."""
        if not self.started:
            return {}
        with storage.opened(self.folder, "checkpoint") as (content, tensors):
            self.progress = Progress(**content)
        self._seconds_before = self.progress.seconds
        if self.progress.budget != asdict(self.budget):
            self.progress.budget, self.progress.phase = asdict(self.budget), 0
            self.progress.extensions += 1
        return tensors

    def checkpoint(self, tensors: dict[str, Tensor]) -> None:
        self.progress.seconds = self.seconds
        shards.once(lambda: storage.save(self.folder, "checkpoint", asdict(self.progress), tensors))

    def finish(self) -> None:
        self._finished = {"seconds": self.seconds, "steps": self.steps, self.budget.unit: self.budget.total}
        self.record()

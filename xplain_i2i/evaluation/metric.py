"""`Metric`: one number that a benchmark works out for each explanation."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from xplain_i2i.errors import XplainError
from xplain_i2i.evaluation.trial import Trial


class Column(NamedTuple):
    """How to read a metric's values. It is saved with a benchmark, which therefore loads without the metric's code."""

    higher_is_better: bool
    meaning: str


@dataclass(frozen=True)
class Metric:
    """A score of explanations. Pass it to `benchmark` in `metrics=`.

    Args:
        name: its column in the benchmark's tables.
        measure: takes a `Trial`, which is one method's explanation of one image. It returns a number, or None where
            the metric does not apply.
        higher_is_better: which way the methods are ranked.
        meaning: a line for the page's list of metrics.
        family: a name that stands for several metrics together, which share their work and fail together.
        needs: the argument of `benchmark` that it cannot do without: "masks" or "judge".
    """

    name: str
    measure: Callable[[Trial], float | None]
    higher_is_better: bool = True
    meaning: str = ""
    _: KW_ONLY
    family: str | None = None
    needs: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise XplainError(f"A Metric's first argument is its name, not {self.name!r}.")
        if not callable(self.measure):
            raise XplainError(f"The measure of the metric {self.name!r} must be a function of a trial.")
        if not isinstance(self.higher_is_better, bool):
            raise XplainError(f"higher_is_better= must be True or False, not {self.higher_is_better!r}.")
        if self.needs not in (None, "masks", "judge"):
            raise XplainError(f"needs= must be 'masks', 'judge' or None, not {self.needs!r}.")

    @property
    def family_name(self) -> str:
        return self.family or self.name

    @property
    def column(self) -> Column:
        return Column(self.higher_is_better, self.meaning)

    def value_for(self, trial: Trial) -> float | None:
        """Return the metric's value, or None if it has no finite one."""
        result = self.measure(trial)
        if result is None:
            return None
        try:
            value = float(result)
        except (TypeError, ValueError) as error:
            raise XplainError(f"It must return one number or None, not a {type(result).__name__}.") from error
        return value if np.isfinite(value) else None

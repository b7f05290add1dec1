"""Rules and the surrogate tree, as arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from xplain_i2i.errors import XplainError
from xplain_i2i.results import codec

LEAF = -1


def as_codes(codes: ArrayLike, latents: int) -> np.ndarray:
    """Return one code or many as a checked array, with a row for each."""
    try:
        points = np.atleast_2d(np.array(np.asarray(codes), dtype=np.float64))
    except (TypeError, ValueError, RuntimeError) as error:
        raise XplainError(f"Codes must be an array of numbers, n × {latents}, as `encode` returns.") from error
    if points.shape[1:] != (latents,) or not np.isfinite(points).all():
        raise XplainError(f"Codes must be finite and n × {latents}, as `encode` returns. These are {points.shape}.")
    return points


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Condition:
    """A bound on how far a code lies from the explained image's along one direction. The image itself is at 0."""

    name: str
    direction: np.ndarray
    """A unit vector, so the threshold is in standard deviations of the prior."""
    threshold: float
    above: bool

    def __repr__(self) -> str:
        return f"{self.name} {'>' if self.above else '≤'} {self.threshold:.2f}"

    def holds(self, offsets: np.ndarray) -> np.ndarray:
        return (offsets @ self.direction > self.threshold) == self.above


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """A path through the surrogate: codes that meet all its conditions get its outcome."""

    conditions: list[Condition]
    outcome: str
    origin: np.ndarray
    """The explained image's code."""

    def __repr__(self) -> str:
        premise = " and ".join(map(repr, self.conditions))
        return f"if {premise}, then {self.outcome}" if premise else f"always {self.outcome}"

    @property
    def broken(self) -> list[Condition]:
        """The conditions that the explained image does not meet."""
        return [condition for condition in self.conditions if not condition.holds(np.zeros_like(self.origin))]

    def covers(self, codes: ArrayLike) -> np.ndarray:
        """Tell for each code whether it meets every condition."""
        offsets = as_codes(codes, len(self.origin)) - self.origin
        covered = np.ones(len(offsets), bool)
        for condition in self.conditions:
            covered &= condition.holds(offsets)
        return covered


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Surrogate:
    """A decision tree. Node 0 is its root, and a leaf's children are LEAF."""

    classes: list[str]
    origin: np.ndarray
    names: list[str]
    directions: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    """Nodes × 2: at or below the threshold, then above it."""
    outcome: np.ndarray

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.rules()))

    def predict(self, codes: ArrayLike) -> np.ndarray:
        """Return the class name for each code."""
        positions = (as_codes(codes, len(self.origin)) - self.origin) @ self.directions.T
        leaves = [self._leaf_for(position) for position in positions]
        return np.array(self.classes, object)[self.outcome[leaves]]

    def rules(self) -> list[Rule]:
        """Return a rule for each leaf."""
        return self._rules_below(0, [])

    def _leaf_for(self, position: np.ndarray) -> int:
        node = 0
        while self.children[node, 0] != LEAF:
            low, high = self.children[node]
            node = high if position[self.feature[node]] > self.threshold[node] else low
        return node

    def _rules_below(self, node: int, conditions: list[Condition]) -> list[Rule]:
        low, high = self.children[node]
        if low == LEAF:
            return [Rule(conditions, self.classes[self.outcome[node]], self.origin)]
        feature = self.feature[node]
        rules = []
        for child, above in ((low, False), (high, True)):
            bound = Condition(self.names[feature], self.directions[feature], float(self.threshold[node]), above)
            rules += self._rules_below(child, _with_bound(conditions, bound))
        return rules


def _with_bound(conditions: list[Condition], bound: Condition) -> list[Condition]:
    """Add a bound. Of two on the same side of one direction, only the tighter is kept."""
    for index, earlier in enumerate(conditions):
        if (earlier.name, earlier.above) == (bound.name, bound.above):
            is_tighter = (bound.threshold > earlier.threshold) == bound.above
            return [*conditions[:index], bound if is_tighter else earlier, *conditions[index + 1 :]]
    return [*conditions, bound]

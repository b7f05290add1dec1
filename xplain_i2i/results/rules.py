"""Rules and the surrogate tree, as arrays."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from xplain_i2i.errors import XplainError
from xplain_i2i.results import codec

LEAF = -1

# Saved rules are read with these values, which were chosen by eye.
BROAD_FALLOFF = 0.5
NARROW_FALLOFF, NARROW_WEIGHT = 4.0, 0.3

Unit = Literal["ratio", "change", "latent"]
"""What a position is: the logarithm of a ratio, a difference, or standard deviations of the prior."""


def as_codes(codes: ArrayLike, latents: int) -> np.ndarray:
    """Return one code or many as a checked array, with a row for each."""
    try:
        points = np.atleast_2d(np.array(np.asarray(codes), dtype=np.float64))
    except (TypeError, ValueError, RuntimeError) as error:
        raise XplainError(f"Codes must be an array of numbers, n × {latents}, as `encode` returns.") from error
    if points.shape[1:] != (latents,) or not np.isfinite(points).all():
        raise XplainError(f"Codes must be finite and n × {latents}, as `encode` returns. These are {points.shape}.")
    return points


def bells(offsets: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return how near each offset lies to each anchor, by two bells over the mean squared gap of a latent."""
    squares = np.square(offsets).sum(axis=1)[:, None] + np.square(anchors).sum(axis=1)
    gaps = (squares - 2 * offsets @ anchors.T) / offsets.shape[1]
    return np.exp(-BROAD_FALLOFF * gaps) + NARROW_WEIGHT * np.exp(-NARROW_FALLOFF * gaps)


def quantity(position: float, unit: Unit) -> str:
    """Write a position as a multiple of the explained image's own value, or as a change from it."""
    if unit == "ratio":
        return f"{np.exp(position):.2f}×"
    if unit == "change":
        return f"{position:+.2g}" if abs(position) < 10 else f"{position:+.0f}"
    return f"{position:.2f}"


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """How some measures depart from a straight line through the latent space."""

    anchors: np.ndarray
    weights: np.ndarray
    """Anchors × measures."""

    def at(self, offsets: np.ndarray) -> np.ndarray:
        """Return offsets × measures. Each is 0 for the explained image."""
        anchors = self.anchors.astype(np.float64)
        return (bells(offsets, anchors) - bells(np.zeros_like(offsets[:1]), anchors)) @ self.weights

    def of(self, measures: np.ndarray | list[int]) -> "Curve":
        return Curve(self.anchors, self.weights[:, measures])


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Condition:
    """A bound on one measure of a code's picture, which is estimated from the code. The explained image is at 0."""

    name: str
    direction: np.ndarray
    threshold: float
    above: bool
    curve: Curve | None = None
    unit: Unit = "latent"

    def __repr__(self) -> str:
        return f"{self.name} {'>' if self.above else '≤'} {quantity(self.threshold, self.unit)}"

    def positions(self, offsets: np.ndarray) -> np.ndarray:
        """Estimate the measure for each row of offsets from the explained image's code."""
        return _positions(offsets, self.direction[None], self.curve)[:, 0]

    def allows(self, positions: np.ndarray | float) -> np.ndarray:
        return np.greater(positions, self.threshold) == self.above

    def holds(self, offsets: np.ndarray) -> np.ndarray:
        return self.allows(self.positions(np.atleast_2d(offsets)))


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """Codes that meet all of its conditions are expected to get its outcome."""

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
        return [condition for condition in self.conditions if not condition.allows(0.0)]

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
    curve: Curve | None
    units: list[Unit]

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.rules()))

    def predict(self, codes: ArrayLike) -> np.ndarray:
        """Return the class name for each code."""
        leaves = [self._leaf_for(position) for position in self.positions(codes)]
        return np.array(self.classes, object)[self.outcome[leaves]]

    def positions(self, codes: ArrayLike) -> np.ndarray:
        """Estimate each of the measures in `names` for each code."""
        return _positions(as_codes(codes, len(self.origin)) - self.origin, self.directions, self.curve)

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
        curve = None if self.curve is None else self.curve.of([feature])
        rules = []
        for child, above in ((low, False), (high, True)):
            name, threshold = self.names[feature], float(self.threshold[node])
            bound = Condition(name, self.directions[feature], threshold, above, curve, self.units[feature])
            rules += self._rules_below(child, _with_bound(conditions, bound))
        return rules


def _positions(offsets: np.ndarray, directions: np.ndarray, curve: Curve | None) -> np.ndarray:
    straight = offsets @ directions.T
    return straight if curve is None else straight + curve.at(offsets)


def _with_bound(conditions: list[Condition], bound: Condition) -> list[Condition]:
    """Add a bound. Of two on the same side of one measure, only the tighter is kept."""
    for index, earlier in enumerate(conditions):
        if (earlier.name, earlier.above) == (bound.name, bound.above):
            is_tighter = (bound.threshold > earlier.threshold) == bound.above
            return [*conditions[:index], bound if is_tighter else earlier, *conditions[index + 1 :]]
    return [*conditions, bound]

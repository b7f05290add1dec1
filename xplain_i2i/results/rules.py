"""Rules and the surrogate tree, as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xplain_i2i.errors import XplainError
from xplain_i2i.results import codec

LEAF = -1


def as_codes(codes: Any, latents: int) -> np.ndarray:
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

    def covers(self, codes: Any) -> np.ndarray:
        offsets = as_codes(codes, len(self.origin)) - self.origin
        return np.all([np.ones(len(offsets), bool), *(condition.holds(offsets) for condition in self.conditions)], 0)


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

    def predict(self, codes: Any) -> np.ndarray:
        """The class name for each code."""
        positions = (as_codes(codes, len(self.origin)) - self.origin) @ self.directions.T
        nodes = np.zeros(len(positions), int)
        while len(moving := np.flatnonzero(self.children[nodes, 0] != LEAF)):
            at = nodes[moving]
            nodes[moving] = self.children[at, (positions[moving, self.feature[at]] > self.threshold[at]).astype(int)]
        return np.array(self.classes, object)[self.outcome[nodes]]

    def rules(self) -> list[Rule]:
        """One for each leaf. Of several bounds on one side of a direction, only the tightest is kept."""

        def below(node: int, path: dict[tuple[int, bool], Condition]) -> list[Rule]:
            if self.children[node, 0] == LEAF:
                return [Rule(list(path.values()), self.classes[self.outcome[node]], self.origin)]
            index, rules = int(self.feature[node]), []
            for above, child in zip((False, True), self.children[node], strict=True):
                bound = Condition(self.names[index], self.directions[index], float(self.threshold[node]), above)
                bounds = [bound, path.get((index, above), bound)]
                tightest = (max if above else min)(bounds, key=lambda condition: condition.threshold)
                rules += below(child, path | {(index, above): tightest})
            return rules

        return below(0, {})

"""Drop the parts of an edit that do no work."""

from collections.abc import Sequence

import numpy as np

from xplain_i2i.counterfactuals.goal import Goal, affordable
from xplain_i2i.counterfactuals.rays import Trial, try_strengths
from xplain_i2i.counterfactuals.robustness import CHECK_QUERIES
from xplain_i2i.explainer import Case, may_be_rough
from xplain_i2i.reasons.rays import PartsRay, parts_on
from xplain_i2i.reasons.scene import Scene
from xplain_i2i.reasons.scoring import Tally, ask

# These were chosen by eye. The first two are shares of the whole edit's effect.
MAX_IDLE_SHARE = 0.1  # What the edit may lose without one idle part,
MAX_DROPPED_SHARE = 0.2  # and without all of them.
MAX_STRENGTH = 1.3  # The parts that are kept may grow by this much, to make up for the others.
NARROWING_QUERIES = 3


def sparse_rays(edits: Sequence[Trial], scenes: dict[Case, Scene]) -> list[PartsRay]:
    """Try each edit without each of its parts. Return rays of the parts that matter, each of them tried once."""
    tallies: dict[Goal, Tally] = {}
    for ray, strength in edits:
        goal = ray.goal
        parts = parts_on(ray, strength, scenes[goal.case])
        promised = sum(len(tally.whole) + NARROWING_QUERIES for tally in tallies.values() if tally.case is goal.case)
        cost = promised + len(parts.names) + NARROWING_QUERIES
        if len(parts.names) > 1 and affordable([goal], cost, keep=CHECK_QUERIES)[0]:
            tallies[goal] = Tally(goal.case, goal.target, parts, ray.tried[strength].probabilities)
    ask({tally: tally.each_left_out() for tally in tallies.values()}, may_be_rough(goal.case for goal in tallies))

    rays = []
    for goal, tally in tallies.items():
        idle = _idle_parts(tally)
        if idle:
            rays.append(PartsRay(goal, tally.parts.without(idle).scaled, MAX_STRENGTH))
    try_strengths([Trial(ray, 1.0) for ray in rays], keep=CHECK_QUERIES)
    return [ray for ray in rays if ray.tried]


def _idle_parts(tally: Tally) -> list[str]:
    """Where no part is missed, several stand in for each other, and none is known to be idle."""
    shares = tally.losses() / max(tally.total, 1e-9)
    if shares.max() <= MAX_IDLE_SHARE:
        return []
    order = np.argsort(shares, kind="stable")
    is_idle = (shares[order] <= MAX_IDLE_SHARE) & (shares[order].clip(min=0).cumsum() <= MAX_DROPPED_SHARE)
    return [tally.parts.names[index] for index in order[is_idle]]

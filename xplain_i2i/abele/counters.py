"""Search for counter-exemplars: small, robust edits that reach the wanted odds and satisfy a counterfactual rule."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from xplain_i2i.abele.autoencoder import Autoencoder
from xplain_i2i.abele.examples import covered
from xplain_i2i.abele.space import Point, Space
from xplain_i2i.counterfactuals.confirming import settle
from xplain_i2i.counterfactuals.goal import Goal
from xplain_i2i.counterfactuals.rays import Ray, Trial, narrow
from xplain_i2i.counterfactuals.robustness import CHECK_QUERIES, verify
from xplain_i2i.edits.warping import Edited
from xplain_i2i.explainer import CLEAR_MARGIN
from xplain_i2i.results import Counterfactual
from xplain_i2i.results.rules import Rule

# These were chosen by eye.
MAX_STRENGTH = 2.0  # A ray may run this many times as far as the point that it passes through.
LIMIT_STEPS = 40  # How finely its limits are sought.
STARTING_POINTS = 4  # For each class.
NARROWING_STEPS = 4
MAX_COSINE = 0.98  # Two rays at a smaller angle would give nearly the same images.


class CounterExemplar(NamedTuple):
    rule: Rule
    code: np.ndarray
    counterfactual: Counterfactual


class _CodeRay(Ray):
    """The line from the image's code through a judged point, as far as it is valid and stays within one rule."""

    def __init__(self, goal: Goal, space: Space, rule: Rule, point: Point) -> None:
        self.space = space
        self.rule = rule
        self.point = point
        weaker = np.linspace(1, 0, LIMIT_STEPS, endpoint=False)
        stronger = np.linspace(1, MAX_STRENGTH, LIMIT_STEPS)
        super().__init__(goal, self._decode, self._last_allowed(weaker), self._last_allowed(stronger))
        self.tried[1.0] = goal.add(point.edited, point.probabilities, point.is_rough)

    def code_at(self, strength: float) -> np.ndarray:
        if strength == 1:
            return self.point.code
        return (self.space.code + strength * (self.point.code - self.space.code)).astype(np.float32)

    @classmethod
    def draw_together(cls, trials: Sequence[Trial]) -> list[Edited]:
        drawn: list[Edited] = []
        code_trials = [(ray, strength) for ray, strength in trials if isinstance(ray, cls)]
        for space, run in groupby(code_trials, lambda trial: trial[0].space):
            drawn += space.decode(np.stack([ray.code_at(strength) for ray, strength in run])).each()
        return drawn

    def _decode(self, strength: float) -> Edited:
        return self.draw_together([Trial(self, strength)])[0]

    def _last_allowed(self, strengths: np.ndarray) -> float:
        """Go through the strengths, which start at 1, and return the last before any is invalid or breaks the rule."""
        codes = np.stack([self.code_at(strength) for strength in strengths[1:]])
        is_allowed = self.rule.covers(codes) & self.space.is_valid(codes)
        return float(strengths[np.logical_and.accumulate(is_allowed).sum()])


class CounterSearch:
    """The search for one image's counter-exemplars, starting from the points that its rules cover."""

    def __init__(self, space: Space, rules: list[Rule], odds: float, reserve: int) -> None:
        self.space, self.odds = space, odds
        self.rays: dict[Goal, list[_CodeRay]] = {}
        for target in space.case.toward:
            goal = Goal(space.case, target, odds, reserve)
            rays = _starting_rays(goal, space, rules)
            if rays:
                self.rays[goal] = rays

    def edits_toward(self, target: int) -> tuple[Goal, list[Ray]]:
        """Return the search for this class. If it had nowhere to start, return the judged point that came nearest."""
        for goal, rays in self.rays.items():
            if goal.target == target:
                return goal, list(rays)
        space, goal = self.space, Goal(self.space.case, target, self.odds, reserve=0)
        if not space.points:
            goal.add(Edited.unmoved(space.case.image[None]), space.case.probabilities)
            return goal, []
        nearest = max(space.points, key=lambda point: point.margins[target])
        ray = _CodeRay(goal, space, Rule([], space.case.classes[target], space.code), nearest)
        settle([goal])
        return goal, [ray]

    def results(self) -> list[CounterExemplar]:
        """Return one for each class that was reached, those whose rules the image breaks least first."""
        found = []
        for goal, rays in self.rays.items():
            best = goal.best()
            for ray in rays:
                strength = ray.strength_of(best)
                if strength is not None and best.flips:
                    found.append(CounterExemplar(ray.rule, ray.code_at(strength), goal.counterfactual()))
        return sorted(found, key=lambda counter: (len(counter.rule.broken), counter.counterfactual.distance))


def search(searches: Sequence[CounterSearch], autoencoder: Autoencoder) -> None:
    """Narrow each class's most promising ray, then its next while queries last, and check the best candidates."""
    rays_of_goal = {goal: rays for one in searches for goal, rays in one.rays.items()}
    for place in range(STARTING_POINTS):
        rays = [rays[place] for rays in rays_of_goal.values() if place < len(rays)]
        narrow(rays, NARROWING_STEPS, keep=CHECK_QUERIES)
    all_rays = [ray for rays in rays_of_goal.values() for ray in rays]
    verify(list(rays_of_goal), all_rays, autoencoder)


def _starting_rays(goal: Goal, space: Space, rules: list[Rule]) -> list[_CodeRay]:
    """Return rays in different directions, through confirmed points that a rule for the goal's class covers."""
    flipped = [point for point in space.points if point.margins[goal.target] > CLEAR_MARGIN]
    rule_of: dict[Point, Rule] = {}
    for rule in rules:
        if rule.outcome == space.case.classes[goal.target]:
            rule_of |= dict.fromkeys(covered(rule, flipped), rule)

    rays: list[_CodeRay] = []
    for point in _most_promising_first(goal, list(rule_of)):
        offset = point.code - space.code
        if all(_cosine(offset, ray.point.code - space.code) < MAX_COSINE for ray in rays):
            rays.append(_CodeRay(goal, space, rule_of[point], point))
        if len(rays) == STARTING_POINTS:
            break
    return rays


def _most_promising_first(goal: Goal, points: list[Point]) -> list[Point]:
    """Sort the points by how small an edit their rays promise. That is a guess, so a safe choice leads the list."""

    def lead(point: Point) -> float:
        return float(point.margins[goal.target])

    def expected_distance(point: Point) -> float:
        """Suppose that the lead and the distance both grow evenly along the ray."""
        return point.distance * (goal.wanted_lead - goal.first_lead) / (lead(point) - goal.first_lead)

    if not points:
        return []
    reached = sorted((point for point in points if lead(point) >= goal.wanted_lead), key=lambda point: point.distance)
    safest = next((point for point in reached if not point.is_overstretched), max(points, key=lead))
    return sorted(points, key=lambda point: (point is not safest, expected_distance(point)))


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second)))

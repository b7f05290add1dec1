"""Find the weakest strength at which one edit still does its job."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from xplain_i2i.counterfactuals.goal import Candidate, Goal, affordable
from xplain_i2i.edits.stretching import MAX_ELONGATION
from xplain_i2i.edits.warping import Edited
from xplain_i2i.explainer import may_be_rough, query_together

# These were chosen by eye. Each is a ratio of two strengths.
STRENGTH_STEP = 1.02  # Strengths lie on a grid, so that the rounding of a batch seldom changes which are tried.
OVERSHOOT = 1.02  # The next try lies just past the expected crossing, since one that falls short is of no use.
MIN_SAVING = 1.03  # A smaller saving is not worth a query.
MAX_TRUSTED_GAP = 1.5  # A wider gap between too weak and strong enough is always tried once more.
MIN_GROWTH, MAX_GROWTH = 1.1, 1.5  # How much stronger the next try is, where none was strong enough.

CURVE_POINTS = 100  # Chosen by eye. It is how finely the crossing is sought between two strengths.


class Ray:
    """One edit toward a goal, at any strength within limits. A strength of 0 is the explained image."""

    discount = 1.0
    """That of its candidates."""
    max_elongation = MAX_ELONGATION

    def __init__(self, goal: Goal, draw: Callable[[float], Edited], min_strength: float, max_strength: float) -> None:
        self.goal = goal
        self.draw = draw
        self.min_strength = min_strength
        self.max_strength = max_strength
        self.tried: dict[float, Candidate] = {}

    @classmethod
    def draw_together(cls, trials: Sequence["Trial"]) -> list[Edited]:
        """Draw trials on rays of this kind. A kind that is quicker in batches overrides this."""
        return [ray.draw(strength) for ray, strength in trials]

    def strength_of(self, candidate: Candidate) -> float | None:
        return next((strength for strength, tried in self.tried.items() if tried is candidate), None)

    def weakest_enough(self) -> float | None:
        """Return the lowest strength that was tried and that meets the goal's aim."""
        aim = self.goal.aim
        return min((strength for strength, tried in self.tried.items() if tried.lead >= aim), default=None)

    def next_strength(self) -> float | None:
        """Return the strength to try next, or None if there is little left to gain."""
        enough = self.weakest_enough()
        if enough is None:
            strongest = max(self.tried)
            return self.stronger(strongest, self.goal.aim - self.tried[strongest].lead)
        too_weak = max((strength for strength in self.tried if strength < enough), default=0.0)
        guesses = [OVERSHOOT * self._expected_crossing(too_weak, enough)]
        if enough > MAX_TRUSTED_GAP * too_weak:  # The lead may have levelled off long before, which no curve can show.
            guesses.append((too_weak + enough) / 2)
        for strength in map(self.within_limits, guesses):
            if strength * MIN_SAVING < enough and strength not in self.tried:
                return strength
        return None

    def stronger(self, strength: float, missing_lead: float) -> float | None:
        """Return a strength that should add the missing lead to what this one gave, or None if there is no new one."""
        gain = self.tried[strength].lead - self.goal.first_lead
        growth = OVERSHOOT * (1 + missing_lead / gain) if gain > 0 else MAX_GROWTH
        stronger = self.within_limits(strength * float(np.clip(growth, MIN_GROWTH, MAX_GROWTH)))
        return stronger if stronger > strength and stronger not in self.tried else None

    def within_limits(self, strength: float) -> float:
        on_grid = STRENGTH_STEP ** math.ceil(math.log(strength, STRENGTH_STEP))
        return min(max(on_grid, self.min_strength), self.max_strength)

    def _expected_crossing(self, too_weak: float, enough: float) -> float:
        """Lay a monotone curve through the leads so far. For a model that gives only labels, this halves the gap."""
        strengths = [0.0, *sorted(self.tried)]
        leads = [self.goal.first_lead, *(self.tried[strength].lead for strength in strengths[1:])]
        between = np.linspace(too_weak, enough, CURVE_POINTS + 1)[1:]
        falls_short = PchipInterpolator(strengths, leads)(between[:-1]) < self.goal.aim
        return float(between[falls_short.sum()])


class Trial(NamedTuple):
    ray: Ray
    strength: float


def try_strengths(trials: Sequence[Trial], keep: int | None = None) -> None:
    """Show the classifier each trial's image, as far as `affordable` allows, and note the answers in the rays."""
    trials = list(compress(trials, affordable([trial.ray.goal for trial in trials], keep=keep)))
    if not trials:
        return
    first_case = trials[0].ray.goal.case
    for rows in first_case.query.chunks(len(trials), first_case.image):
        chunk = trials[rows]
        # An edit is rounded before it is judged, so that it can be saved in half the space with its verdict intact.
        drawn = [one._replace(images=one.images.half().float()) for one in type(chunk[0].ray).draw_together(chunk)]
        cases = [ray.goal.case for ray, _ in chunk]
        is_rough = may_be_rough(cases)
        answers = query_together(cases, [one.images for one in drawn], is_rough)
        for (ray, strength), edited, probabilities in zip(chunk, drawn, answers, strict=True):
            ray.tried[strength] = ray.goal.add(edited, probabilities[0], is_rough, ray.max_elongation)
            ray.tried[strength].discount = ray.discount


def narrow(rays: Sequence[Ray], steps: int, keep: int | None = None) -> None:
    """Close in on the weakest strength of each ray that meets its goal's aim."""
    for _ in range(steps):
        trials = []
        for ray in rays:
            strength = ray.next_strength()
            if strength is not None:
                trials.append(Trial(ray, strength))
        try_strengths(trials, keep)
        rays = [ray for ray, strength in trials if strength in ray.tried]

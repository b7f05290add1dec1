"""What a search for one class is after, and the one ranking of the edits that it has tried."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from torch import Tensor

from xplain_i2i.data.pixels import distance
from xplain_i2i.edits.stretching import MAX_ELONGATION, is_overstretched
from xplain_i2i.edits.warping import Edited
from xplain_i2i.errors import XplainError
from xplain_i2i.explainer import CLEAR_MARGIN, Case
from xplain_i2i.results import Counterfactual
from xplain_i2i.stats import margins

DEFAULT_ODDS = 4.0  # On dermoscopy, JPEG undid half of the flips at the boundary, and none of 60 at these odds.
ROUGH_SLACK = 0.05  # In log-odds. A ResNet's answers in bfloat16 were off by about this much.
FALLBACK_SHARE = 0.8  # Chosen by eye. If the odds are out of reach, the aim is this share of the best lead so far.


@dataclass(eq=False)
class Candidate:
    """An edited image, and the classifier's answer for exactly that image."""

    image: Tensor
    flow: Tensor
    probabilities: np.ndarray
    lead: float
    """The target's log-odds against the next class."""
    distance: float
    is_rough: bool = False
    """Whether the answer came in lower precision. Such a candidate can steer a search, but is never shown."""
    robust: bool | None = None
    """Whether the flip holds after JPEG and after a small shift. It is None until that has been checked."""
    weakest_lead: float = -math.inf
    """The lowest lead among the checked copies, which may include a mirror image."""
    sound: bool | None = None
    """Whether it looks like a real image. It is None until that has been checked."""
    discount: float = 1.0
    """The share of its distance that counts when candidates are ranked."""

    @property
    def flips(self) -> bool:
        return self.lead > CLEAR_MARGIN

    @property
    def is_believable(self) -> bool:
        return self.flips and self.sound is not False

    @property
    def passed_every_check(self) -> bool:
        return self.weakest_lead > CLEAR_MARGIN


class Goal:
    """One class to reach for one case, with every candidate so far."""

    def __init__(self, case: Case, target: int, odds: float, reserve: int) -> None:
        """`reserve` is the number of the case's queries that should be left for later work."""
        self.case = case
        self.target = target
        self.odds = odds
        self.reserve = reserve
        self.first_lead = self.lead_of(case.probabilities)
        self.wanted_lead = math.log(odds) + CLEAR_MARGIN
        self.candidates: list[Candidate] = []

    def lead_of(self, probabilities: np.ndarray) -> float:
        return float(margins(probabilities)[self.target])

    def add(
        self, edited: Edited, probabilities: np.ndarray, is_rough: bool = False, max_elongation: float = MAX_ELONGATION
    ) -> Candidate:
        """Note the classifier's answer for a batch of one. A rough answer counts for a little less than it says."""
        image = edited.images[0]
        lead = self.lead_of(probabilities) - ROUGH_SLACK * is_rough
        candidate = Candidate(
            image, edited.flows, probabilities, lead, float(distance(image, self.case.image)), is_rough
        )
        may_flip = candidate.flips or is_rough
        if may_flip and edited.flows.any() and is_overstretched(edited, max_elongation):
            candidate.sound = False
        self.candidates.append(candidate)
        return candidate

    def correct(self, candidate: Candidate, probabilities: np.ndarray) -> None:
        """Put an exact answer in the place of a rough one."""
        candidate.probabilities, candidate.lead, candidate.is_rough = probabilities, self.lead_of(probabilities), False

    @property
    def is_reached(self) -> bool:
        return any(candidate.lead >= self.wanted_lead and candidate.is_believable for candidate in self.candidates)

    @property
    def aim(self) -> float:
        """The lead that is enough. Where no edit has reached the odds, the last little gain is not worth any size."""
        believable = [candidate for candidate in self.candidates if candidate.is_believable]
        best_lead = max(candidate.lead for candidate in believable or self.candidates)
        if best_lead >= self.wanted_lead or best_lead <= CLEAR_MARGIN:
            return self.wanted_lead
        return max(FALLBACK_SHARE * best_lead, CLEAR_MARGIN)

    def best(self, among: Sequence[Candidate] | None = None) -> Candidate:
        """Return the candidate to show. This is the only place that ranks them.

        A flip that looks real counts most, then reaching the aim, then surviving the checks, and only then being small.
        """
        aim = self.aim

        def rank(candidate: Candidate) -> tuple[float, ...]:
            is_enough = candidate.lead >= aim
            was_checked = candidate.robust is not None
            return (
                candidate.is_believable,
                is_enough,
                bool(candidate.robust),
                candidate.passed_every_check,
                was_checked,
                -candidate.discount * candidate.distance if is_enough else candidate.lead,
            )

        return max(self.candidates if among is None else among, key=rank)

    def counterfactual(self) -> Counterfactual:
        best = self.best()
        found = self.case.counterfactual(best.image, self.target, best.probabilities)
        robust, sound = (best.robust, best.sound) if found.flipped else (False, None)
        return replace(found, robust=robust, sound=sound, wanted_odds=self.odds)


def affordable(goals: Sequence[Goal], cost: int = 1, keep: int | None = None) -> list[bool]:
    """Tell for each goal in turn whether its case can pay for this many more queries.

    Args:
        keep: leave the reserve untouched, and this many queries for each of the case's goals. By default the work is
            essential, and may spend the last query.
    """
    promised: Counter[Case] = Counter()
    verdicts = []
    for goal in goals:
        floor = 0 if keep is None else goal.reserve + keep * len(goal.case.toward)
        promised[goal.case] += cost
        verdicts.append(goal.case.query.left - promised[goal.case] >= floor)
    return verdicts


def check_odds(odds: float) -> float:
    if isinstance(odds, bool) or not isinstance(odds, Real) or not 1 <= odds < math.inf:
        raise XplainError(
            f"odds= must be a number of at least 1, not {odds!r}. Pass 4 for a probability of 80% against one rival, "
            "or 1 to stop at the boundary."
        )
    return float(odds)

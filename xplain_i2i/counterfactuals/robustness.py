"""Check that a flip survives ordinary handling, and strengthen the edits whose flip does not."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from xplain_i2i.counterfactuals.confirming import confirm_best, settle
from xplain_i2i.counterfactuals.goal import Candidate, Goal, affordable
from xplain_i2i.counterfactuals.rays import MIN_GROWTH, Ray, Trial, try_strengths
from xplain_i2i.counterfactuals.soundness import inspect_best
from xplain_i2i.data.decode import through_jpeg
from xplain_i2i.data.pixels import size_of, with_channels
from xplain_i2i.explainer import CLEAR_MARGIN, query_together
from xplain_i2i.nets.views import MIRROR
from xplain_i2i.training.fitted import Fitted

# These were chosen by eye.
JPEG_QUALITY = 85
SIDE_PER_SHIFT = 75  # The shift is 3 px at 224 px, and never less than 1.
MAX_RETRIES = 2
SPARE_LEAD = 0.3  # In log-odds. A retry aims this far past the point at which the worst copy would just flip.

CHECK_QUERIES = 3  # JPEG, the shift and the mirror image.


class _Check(NamedTuple):
    goal: Goal
    candidate: Candidate


def verify(goals: Sequence[Goal], rays: Sequence[Ray], model: Fitted) -> None:
    """Check each goal's best candidate. Where it fails, try a stronger one, unless the goal is the bare boundary.

    Args:
        rays: all that the candidates lie on.
        model: what drew them. It knows what real images are like, and whether a mirror image keeps its class.
    """
    mirror = MIRROR in model.spec.views
    inspect_best(goals, model.inspector)
    confirm_best(goals)
    checks = [_Check(goal, goal.best()) for goal in goals if goal.best().flips]
    checks = _run(checks, mirror)
    for _ in range(MAX_RETRIES):
        failed = [check for check in checks if not check.candidate.passed_every_check and check.goal.odds > 1]
        failed = list(compress(failed, affordable([check.goal for check in failed], 1 + CHECK_QUERIES)))
        try_strengths([trial for check in failed for trial in _stronger_trials(check, rays)])
        checks = _run([retry for check in failed for retry in _retries(check)], mirror)
    inspect_best(goals, model.inspector)
    settle(goals)
    inspect_best(goals, model.inspector)


def _run(checks: list[_Check], mirror: bool) -> list[_Check]:
    """Judge the copies of each candidate, as far as the budgets go. Return the checks that were made."""
    cost = CHECK_QUERIES if mirror else CHECK_QUERIES - 1
    checks = list(compress(checks, affordable([check.goal for check in checks], cost)))
    if not checks:
        return []
    first_case = checks[0].goal.case
    for rows in first_case.query.chunks(len(checks), first_case.image):
        copies = [_copies(check.candidate.image, mirror) for check in checks[rows]]
        answers = query_together([check.goal.case for check in checks[rows]], copies)
        for (goal, candidate), probabilities in zip(checks[rows], answers, strict=True):
            after_jpeg, after_shift, *after_mirror = (goal.lead_of(row) for row in probabilities)
            candidate.robust = min(after_jpeg, after_shift) > CLEAR_MARGIN
            candidate.weakest_lead = min(after_jpeg, after_shift, *after_mirror)
    return checks


def _copies(image: Tensor, mirror: bool) -> Tensor:
    saved = with_channels(through_jpeg(image, JPEG_QUALITY), len(image)).to(image.device)
    height, width = size_of(image)
    shift = math.ceil(min(height, width) / SIDE_PER_SHIFT)
    shifted = F.pad(image, (shift, 0, shift, 0), mode="replicate")[:, :height, :width]
    return torch.stack([saved, shifted, image.flip(-1)] if mirror else [saved, shifted])


def _stronger_trials(failed: _Check, rays: Sequence[Ray]) -> list[Trial]:
    """Return one stronger try on the failed candidate's ray, or none if it has no ray or is at its limit."""
    for ray in rays:
        strength = ray.strength_of(failed.candidate)
        if strength is not None:
            stronger = ray.stronger(strength, SPARE_LEAD - failed.candidate.weakest_lead)
            return [] if stronger is None else [Trial(ray, stronger)]
    return []


def _retries(failed: _Check) -> list[_Check]:
    """Return the next candidate to check, if there is one: the best of those that go clearly further."""
    goal, candidate = failed
    unchecked = [other for other in goal.candidates if other.robust is None and other.lead >= goal.aim]
    surer = [other for other in unchecked if other.lead + candidate.weakest_lead >= candidate.lead]
    # A model that gives only labels is never surer, so there a larger edit has to do.
    larger = [other for other in unchecked if other.distance >= MIN_GROWTH * candidate.distance]
    promising = surer or larger
    return [_Check(goal, goal.best(promising))] if promising else []

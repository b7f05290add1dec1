"""Probe each part of an image by itself, and follow any that may change the classifier's mind alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from xplain_i2i.counterfactuals.goal import Goal, affordable
from xplain_i2i.counterfactuals.rays import Trial, try_strengths
from xplain_i2i.counterfactuals.robustness import CHECK_QUERIES
from xplain_i2i.explainer import Case, may_be_rough, query_together
from xplain_i2i.reasons.probes import Prober
from xplain_i2i.reasons.rays import PartsRay

# These were chosen by eye.
HOPEFULNESS = 1.5  # An edit is tried even if its probe says that it needs this many times its largest amount.
MAX_PROBING_SHARE = 0.2  # Of the queries that are left. A smaller budget goes to the editor's edits alone.
MIN_EFFECT = 1e-3  # In log-odds. Rounding can account for less.
OVERSHOOT = 1.1
MAX_RIVAL_AMOUNT = 1.75  # Stronger paint looks artificial, so it does not compete with an edit that will do.
HUE_PARTS = ("tint", "colour")

# Moving an edge changes pixels more than fading it does, though it is the more natural change. So a pure movement
# counts at this share of its distance. Without that, a model of size got ghostly rims and the reason "colour".
MOVING_DISCOUNT = 0.5
MOVING_PARTS = ("size", "outline")
# Where one probe has this many times the effect of any other, the model plainly reads that part. An edit of the editor
# that flips it by other means has mostly wrecked the object, and must be far smaller to be shown instead.
MIN_DOMINANCE, DOMINANT_DISCOUNT = 2.5, 0.25
MAX_RIPPLE_ELONGATION = 4.0  # Rippling an outline shears its rim by design, so there more stretch is allowed.


class Probe(NamedTuple):
    part: str
    amount: float
    probabilities: np.ndarray


def ask_probes(probers: dict[Case, Prober]) -> dict[Case, list[Probe]]:
    """Show the classifier one direct edit of each part. All of a case's goals share the answers."""
    amounts, images = {}, []
    for case, prober in probers.items():
        edits = prober.edits()
        if case.toward and len(edits) <= MAX_PROBING_SHARE * case.query.left:
            amounts[case] = {part: prober.first_amount(part) for part in edits}
            images.append(torch.stack([edits[part](amount).draw() for part, amount in amounts[case].items()]))
    probes: dict[Case, list[Probe]] = {case: [] for case in probers}
    for case, answers in zip(amounts, query_together(list(amounts), images, may_be_rough(amounts)), strict=True):
        probes[case] = [Probe(*tried, answer) for tried, answer in zip(amounts[case].items(), answers, strict=True)]
    return probes


def direct_rays(goals: Sequence[Goal], probers: dict[Case, Prober], probes: dict[Case, list[Probe]]) -> list[PartsRay]:
    """Try the part that moves each goal most, if it may be enough alone or if the editor has fallen short."""
    first_trials = [_first_trial(goal, probers[goal.case], probes[goal.case]) for goal in goals if probes[goal.case]]
    trials = [trial for trial in first_trials if trial is not None]
    try_strengths(trials, keep=CHECK_QUERIES)
    return [ray for ray, _ in trials if isinstance(ray, PartsRay) and ray.tried]


def _first_trial(goal: Goal, prober: Prober, probes: list[Probe]) -> Trial | None:
    effects = {probe.part: abs(_effect(goal, probe.probabilities)) for probe in probes}
    strongest = max(probes, key=lambda probe: effects[probe.part] / _discount(probe.part))
    part, effect = strongest.part, effects.pop(strongest.part)
    if effect < MIN_EFFECT:
        return None
    is_alone = effect >= MIN_DOMINANCE * max(effects.values())
    needed = (goal.wanted_lead - goal.first_lead) / effect
    sign = float(np.sign(_effect(goal, strongest.probabilities))) * strongest.amount
    if needed > HOPEFULNESS * prober.max_amount(part, sign) and goal.is_reached and not is_alone:
        return None
    ray = _ray(goal, prober, part, sign)
    if goal.is_reached and not is_alone and part not in MOVING_PARTS:
        ray.max_strength = MAX_RIVAL_AMOUNT
    if is_alone and part == "outline":
        ray.max_elongation = MAX_RIPPLE_ELONGATION
    if goal.odds > 1:  # At the bare boundary, the user has asked for the very nearest edit.
        ray.discount = DOMINANT_DISCOUNT if is_alone else _discount(part)
    return Trial(ray, ray.within_limits(OVERSHOOT * needed))


def _ray(goal: Goal, prober: Prober, part: str, sign: float) -> PartsRay:
    hue = _steepest_hue(goal, prober, part) if part in HUE_PARTS else None
    if hue is not None:
        prober, sign = replace(prober, hue=hue), 1.0
    edit = prober.edits()[part]
    return PartsRay(goal, lambda strength: edit(sign * strength), prober.max_amount(part, sign))


def _discount(part: str) -> float:
    return MOVING_DISCOUNT if part in MOVING_PARTS else 1.0


def _steepest_hue(goal: Goal, prober: Prober, part: str) -> tuple[float, ...] | None:
    """Ask about each channel alone, so that the edit changes no more of the colour than the model reads."""
    if prober.scene.is_grey or not affordable([goal], cost=4, keep=CHECK_QUERIES)[0]:
        return None
    images = [replace(prober, hue=tuple(darker)).edits()[part](0.5).draw() for darker in (-np.eye(3)).tolist()]
    (answers,) = query_together([goal.case], [torch.stack(images)], may_be_rough([goal.case]))
    slopes = -np.array([_effect(goal, answer) for answer in answers])
    return tuple((slopes / np.abs(slopes).max()).tolist()) if slopes.any() else None


def _effect(goal: Goal, probabilities: np.ndarray) -> float:
    return goal.lead_of(probabilities) - goal.first_lead

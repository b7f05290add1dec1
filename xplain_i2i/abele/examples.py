"""Choose exemplars from the judged points, and draw the sliders and the rules' strips."""

from dataclasses import replace
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.abele.measuring import Gauge
from xplain_i2i.abele.space import Point, Space
from xplain_i2i.data.decode import to_picture
from xplain_i2i.data.pixels import resize
from xplain_i2i.explainer import CLEAR_MARGIN
from xplain_i2i.results import Counterfactual, Sweep
from xplain_i2i.results.abele import Strip
from xplain_i2i.results.rules import Condition, Rule

# These were chosen by eye.
THUMBNAIL_SIDE = 24  # Exemplars are compared at this size, at which shape and colour count and grain does not.
MIN_CHOICES_PER_EXEMPLAR = 5  # The less sure half of the points is dropped, unless that leaves fewer than this.
SLIDER_SHARES = (0.25, 0.5, 0.75)  # Of the way to a counter-exemplar.
STRIP_IMAGES = 5
STRIP_END_SHARE = 0.04  # A strip ends among this share of the judged points, those that lie farthest out.


def confirmed(space: Space, outcome: str) -> list[Point]:
    """Return the points that the classifier clearly puts in this class."""
    label = space.case.classes.index(outcome)
    return [point for point in space.points if point.margins[label] > CLEAR_MARGIN]


def exemplars(space: Space, rule: Rule, count: int, counters: list[Counterfactual]) -> list[Point]:
    """Choose among the surer and sound points that satisfy the rule, each as far as can be from all before it."""
    points = covered(rule, confirmed(space, rule.outcome))
    if len(points) > MIN_CHOICES_PER_EXEMPLAR * count:
        sureness = sorted((point.probabilities.max() for point in points), reverse=True)
        lowest = sureness[max(len(points) // 2, MIN_CHOICES_PER_EXEMPLAR * count)]
        points = [point for point in points if point.probabilities.max() >= lowest]
    points = space.only_sound(points) or points

    # An exemplar should also differ from the explained image and its counter-exemplars, so those count as chosen.
    shown = [space.case.image, *(torch.from_numpy(counter.image).movedim(-1, 0) for counter in counters)]
    thumbnails = [resize(image, THUMBNAIL_SIDE).cpu() for image in shown]
    thumbnails += [resize(point.image, THUMBNAIL_SIDE).cpu() for point in points]
    pixels = torch.stack(thumbnails).flatten(1)
    gaps = torch.cdist(pixels, pixels, p=1)
    chosen_rows = list(range(len(shown)))
    for _ in range(count):
        gap_to_nearest_chosen = gaps[chosen_rows].amin(dim=0)
        if gap_to_nearest_chosen.max() == 0:
            break
        chosen_rows.append(int(gap_to_nearest_chosen.argmax()))
    return _with_exact_answers(space, [points[row - len(shown)] for row in chosen_rows[len(shown) :]])


def _with_exact_answers(space: Space, points: list[Point]) -> list[Point]:
    """Ask again about the exemplars that were judged roughly, and drop any that then loses its class."""
    case = space.case
    case.query.held.pop(case.prediction, None)
    rough = [point for point in points if point.is_rough]
    answers = dict(zip(rough, case.query(torch.stack([point.image for point in rough])), strict=True)) if rough else {}
    exact = [replace(point, probabilities=answers.get(point, point.probabilities), is_rough=False) for point in points]
    return [point for point in exact if point.margins[case.prediction] > CLEAR_MARGIN]


def sweeps(space: Space, codes: list[np.ndarray], counters: list[Counterfactual]) -> dict[str, Sweep]:
    """Draw the way to each counter-exemplar, whose code is given. The classifier saw only its end."""
    unseen = np.full((len(SLIDER_SHARES), len(space.case.classes)), np.nan)
    offsets = [np.outer(SLIDER_SHARES, code - space.code) for code in codes]
    runs = _as_runs(space.decode(space.code + np.concatenate(offsets)).images, len(offsets)) if offsets else []
    found = {}
    for counter, on_the_way in zip(counters, runs, strict=True):
        found[counter.target] = Sweep([*on_the_way, counter.image], np.vstack([unseen, counter.probabilities]))
    return found


def strips(space: Space, rules: list[Rule], gauge: Gauge) -> dict[str, Strip]:
    """Draw each measure that a rule names, from the explained image to well past the first bound on it.

    The edits go the way in which that measure usually changes. Each is headed by what is measured in its picture.
    """
    conditions: dict[str, Condition] = {}
    for rule in rules:
        for condition in rule.conditions:
            conditions.setdefault(condition.name, condition)
    if not conditions:
        return {}
    usual = np.stack([point.code for point in space.points]) - space.code
    shares = np.linspace(0, 1, STRIP_IMAGES)[1:]
    offsets = [np.outer(shares, _way_past(condition, usual)) for condition in conditions.values()]
    decoded = space.decode(space.code + np.concatenate(offsets))
    runs = zip(np.split(gauge.changes_in(decoded), len(offsets)), _as_runs(decoded.images, len(offsets)), strict=True)
    found = {}
    for condition, (changes, images) in zip(conditions.values(), runs, strict=True):
        positions = np.array([0.0, *changes[:, gauge.names.index(condition.name)]])
        pictures, order = [gauge.own_picture, *images], np.argsort(positions, kind="stable")
        found[condition.name] = Strip(positions[order].tolist(), [pictures[index] for index in order], condition.unit)
    return found


def _way_past(condition: Condition, offsets: np.ndarray) -> np.ndarray:
    """Return the mean of the offsets that lie farthest to the side of the bound that the explained image is not on."""
    outward = np.copysign(1, condition.threshold) * condition.positions(offsets)
    return offsets[outward >= np.quantile(outward, 1 - STRIP_END_SHARE)].mean(axis=0)


def covered(rule: Rule, points: list[Point]) -> list[Point]:
    if not points:
        return []
    return list(compress(points, rule.covers([point.code for point in points])))


def _as_runs(images: Tensor, count: int) -> list[list[np.ndarray]]:
    return [list(run) for run in np.split(to_picture(images), count)]

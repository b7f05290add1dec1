"""Choose exemplars and counter-exemplars from the judged points, and draw the rules' directions."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import torch

from xplain_i2i.abele.space import Point, Space
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import resize
from xplain_i2i.explainer import CLEAR_MARGIN
from xplain_i2i.results import Sweep
from xplain_i2i.results.abele import Strip
from xplain_i2i.results.rules import Rule

# These were chosen by eye.
THUMBNAIL_SIDE = 24  # Exemplars are compared at this size, at which shape and colour count and grain does not.
SLIDER_SHARES = (0.25, 0.5, 0.75)  # Of the way to a counter-exemplar.
STRIP_IMAGES = 5
STRIP_OVERSHOOT = 2.2  # A strip runs this many times as far as its rule's bound.
MIN_STRIP_LENGTH = 2.0  # In standard deviations of the prior.


class CounterExemplar(NamedTuple):
    rule: Rule
    point: Point


def confirmed(space: Space, outcome: str) -> list[Point]:
    """Return the points that the classifier clearly puts in this class."""
    label = space.case.classes.index(outcome)
    return [point for point in space.points if point.margins[label] > CLEAR_MARGIN]


def exemplars(space: Space, rule: Rule, count: int) -> list[Point]:
    """From the surer half of the points that satisfy the rule, choose each as far as can be from all before it."""
    points = _covered(rule, confirmed(space, rule.outcome))
    if len(points) > 2 * count:
        median = np.median([point.probabilities.max() for point in points])
        points = [point for point in points if point.probabilities.max() >= median]

    # Row 0 is the explained image, which an exemplar should differ from too.
    thumbnails = [resize(space.case.image, THUMBNAIL_SIDE)]
    thumbnails += [resize(point.image, THUMBNAIL_SIDE) for point in points]
    pixels = torch.stack(thumbnails).flatten(1)
    gaps = torch.cdist(pixels, pixels, p=1).cpu()
    chosen_rows = [0]
    for _ in range(count):
        gap_to_nearest_chosen = gaps[chosen_rows].amin(dim=0)
        if gap_to_nearest_chosen.max() == 0:
            break
        chosen_rows.append(int(gap_to_nearest_chosen.argmax()))
    return [points[row - 1] for row in chosen_rows[1:]]


def counter_exemplars(space: Space, rules: list[Rule]) -> list[CounterExemplar]:
    """For each wanted class, choose the rule that the image breaks least, and the nearest point that satisfies it."""
    found = []
    for label in space.case.toward:
        name = space.case.classes[label]
        points = confirmed(space, name)
        options = []
        for rule in rules:
            if rule.outcome == name:
                options += [CounterExemplar(rule, point) for point in _covered(rule, points)]
        if options:
            found.append(min(options, key=_cost))
    return sorted(found, key=_cost)


def sweeps(space: Space, points: list[Point]) -> dict[str, Sweep]:
    """Draw the way to each counter-exemplar. The classifier saw only its end."""
    classes = space.case.classes
    unseen = np.full((len(SLIDER_SHARES), len(classes)), np.nan)
    offsets = [np.outer(SLIDER_SHARES, point.code - space.code) for point in points]
    found = {}
    for point, on_the_way in zip(points, _draw_runs(space, offsets), strict=True):
        images = [*on_the_way, to_array(point.image)]
        found[classes[point.label]] = Sweep(images, np.vstack([unseen, point.probabilities]))
    return found


def strips(space: Space, rules: list[Rule]) -> dict[str, Strip]:
    """Draw each direction that a rule names, from the explained image to well past the first bound on it."""
    positions: dict[str, np.ndarray] = {}
    offsets = []
    for rule in rules:
        for condition in rule.conditions:
            if condition.name in positions:
                continue
            length = max(STRIP_OVERSHOOT * abs(condition.threshold), MIN_STRIP_LENGTH)
            end = np.copysign(length, condition.threshold)
            positions[condition.name] = np.sort(np.linspace(0, end, STRIP_IMAGES))
            offsets.append(np.outer(positions[condition.name], condition.direction))
    runs = _draw_runs(space, offsets)
    return {name: Strip(positions[name].tolist(), images) for name, images in zip(positions, runs, strict=True)}


def _covered(rule: Rule, points: list[Point]) -> list[Point]:
    if not points:
        return []
    return list(compress(points, rule.covers([point.code for point in points])))


def _cost(option: CounterExemplar) -> tuple[int, float]:
    return len(option.rule.broken), option.point.distance


def _draw_runs(space: Space, offsets: list[np.ndarray]) -> list[list[np.ndarray]]:
    """Decode several equally long runs of offsets from the image's code, in one batch."""
    if not offsets:
        return []
    images = to_array(space.decode(space.code + np.concatenate(offsets)))
    return [list(run) for run in np.split(images, len(offsets))]

"""Choose exemplars from the judged points, and draw the sliders and the rules' directions."""

from itertools import compress

import numpy as np
import torch

from xplain_i2i.abele.space import Point, Space
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import resize
from xplain_i2i.explainer import CLEAR_MARGIN
from xplain_i2i.results import Counterfactual, Sweep
from xplain_i2i.results.abele import Strip
from xplain_i2i.results.rules import Rule

# These were chosen by eye.
THUMBNAIL_SIDE = 24  # Exemplars are compared at this size, at which shape and colour count and grain does not.
SLIDER_SHARES = (0.25, 0.5, 0.75)  # Of the way to a counter-exemplar.
STRIP_IMAGES = 5
STRIP_OVERSHOOT = 2.2  # A strip runs this many times as far as its rule's bound.
MIN_STRIP_LENGTH = 2.0  # In standard deviations of the prior.


def confirmed(space: Space, outcome: str) -> list[Point]:
    """Return the points that the classifier clearly puts in this class."""
    label = space.case.classes.index(outcome)
    return [point for point in space.points if point.margins[label] > CLEAR_MARGIN]


def exemplars(space: Space, rule: Rule, count: int, counters: list[Counterfactual]) -> list[Point]:
    """Choose among the surer and sound points that satisfy the rule, each as far as can be from all before it."""
    points = covered(rule, confirmed(space, rule.outcome))
    if len(points) > 2 * count:
        median = np.median([point.probabilities.max() for point in points])
        points = [point for point in points if point.probabilities.max() >= median]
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
    return [points[row - len(shown)] for row in chosen_rows[len(shown) :]]


def sweeps(space: Space, codes: list[np.ndarray], counters: list[Counterfactual]) -> dict[str, Sweep]:
    """Draw the way to each counter-exemplar, whose code is given. The classifier saw only its end."""
    unseen = np.full((len(SLIDER_SHARES), len(space.case.classes)), np.nan)
    offsets = [np.outer(SLIDER_SHARES, code - space.code) for code in codes]
    found = {}
    for counter, on_the_way in zip(counters, _draw_runs(space, offsets), strict=True):
        found[counter.target] = Sweep([*on_the_way, counter.image], np.vstack([unseen, counter.probabilities]))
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


def covered(rule: Rule, points: list[Point]) -> list[Point]:
    if not points:
        return []
    return list(compress(points, rule.covers([point.code for point in points])))


def _draw_runs(space: Space, offsets: list[np.ndarray]) -> list[list[np.ndarray]]:
    """Decode several equally long runs of offsets from the image's code, in one batch.

    No verdict rests on these images, so they are rounded to 8 bits, which makes a saved explanation smaller.
    """
    if not offsets:
        return []
    images = (255 * to_array(space.decode(space.code + np.concatenate(offsets)))).round() / 255
    return [list(run) for run in np.split(images, len(offsets))]

"""Choose exemplars and counter-exemplars from the judged points, and draw the rules' directions."""

from itertools import compress

import numpy as np
import torch

from xplain_i2i.abele.space import Point, Space
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import resize
from xplain_i2i.explainer import CLEAR_MARGIN
from xplain_i2i.results import Sweep
from xplain_i2i.results.abele import Strip
from xplain_i2i.results.rules import Rule


def confirmed(space: Space, outcome: str) -> list[Point]:
    label = space.case.classes.index(outcome)
    return [p for p in space.points if p.label == label and p.margins[label] > CLEAR_MARGIN]


def _covered(rule: Rule, points: list[Point]) -> list[Point]:
    return list(compress(points, rule.covers([point.code for point in points]))) if points else []


def exemplars(space: Space, rule: Rule, count: int) -> list[Point]:
    """From the surer half of the points that satisfy the rule, each as far as can be from the image and the others."""
    points = _covered(rule, confirmed(space, rule.outcome))
    least = np.median([point.probabilities.max() for point in points]) if len(points) > 2 * count else 0
    points = [point for point in points if point.probabilities.max() >= least]
    thumbnails = torch.stack([resize(image.float(), 24) for image in [space.case.image, *(p.image for p in points)]])
    gaps = torch.cdist(thumbnails.flatten(1), thumbnails.flatten(1), p=1).cpu()
    chosen = [0]
    while len(chosen) <= count and (nearest := gaps[chosen].amin(0)).max() > 0:
        chosen.append(int(nearest.argmax()))
    return [points[index - 1] for index in chosen[1:]]


def counter_exemplars(space: Space, rules: list[Rule]) -> list[tuple[Rule, Point]]:
    """For each wanted class, the rule that the image breaks least and the nearest confirmed point that satisfies it."""

    def cost(pair: tuple[Rule, Point]) -> tuple[int, float]:
        return len(pair[0].broken), pair[1].distance

    found = []
    for name in (space.case.classes[label] for label in space.case.toward):
        points = confirmed(space, name)
        if pairs := [(rule, point) for rule in rules if rule.outcome == name for point in _covered(rule, points)]:
            found.append(min(pairs, key=cost))
    return sorted(found, key=cost)


def sweeps(space: Space, points: list[Point]) -> dict[str, Sweep]:
    """The way to each counter-exemplar, which alone was shown to the classifier."""
    shares, classes = np.array([[0.25], [0.5], [0.75]]), space.case.classes
    unseen = np.full((len(shares), len(classes)), np.nan)
    drawn = _drawn(space, [shares * (point.code - space.code) for point in points])
    return {
        classes[point.label]: Sweep([*images, to_array(point.image)], np.vstack([unseen, point.probabilities]))
        for point, images in zip(points, drawn, strict=True)
    }


def strips(space: Space, rules: list[Rule]) -> dict[str, Strip]:
    """Five images for each direction, from the explained one to well past the first bound on it."""
    positions, offsets = {}, []
    for condition in (condition for rule in rules for condition in rule.conditions):
        if condition.name not in positions:
            end = np.copysign(max(2.2 * abs(condition.threshold), 2.0), condition.threshold)
            positions[condition.name] = np.sort(np.linspace(0, end, 5))
            offsets.append(positions[condition.name][:, None] * condition.direction)
    drawn = zip(positions.items(), _drawn(space, offsets), strict=True)
    return {name: Strip(places.tolist(), images) for (name, places), images in drawn}


def _drawn(space: Space, offsets: list[np.ndarray]) -> list[list[np.ndarray]]:
    """The images for each of several equally long runs of offsets from the image's code."""
    if not offsets:
        return []
    images = to_array(space.decode(space.code + np.concatenate(offsets)))
    return [list(run) for run in np.split(images, len(offsets))]

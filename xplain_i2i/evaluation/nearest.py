"""The nearest real image of an edit's class, as a control. An edit that is farther from its input is a repaint."""

from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import resize, size_of
from xplain_i2i.errors import ImageError
from xplain_i2i.evaluation.generated import mean_or_none
from xplain_i2i.evaluation.trial import Trial

# A larger set is sampled, evenly by class. Both limits were chosen to keep one search under a second on a CPU.
MAX_IMAGES = 4000
MAX_BYTES = 256 * 2**20  # About 1,800 images at 224 px.
MAX_SAME_IMAGE_DISTANCE = 1 / 255  # The images are kept as bytes, which moves a pixel by less than this.


class RealImage(NamedTuple):
    pixels: Tensor
    """As the classifier sees it, from 0 to 255."""
    group: str | None


class RealImages:
    """A bounded sample of labelled images, prepared for one classifier."""

    def __init__(self, data: ImageSet, classifier: Classifier) -> None:
        self.by_class: dict[str, list[RealImage]] = {name: [] for name in classifier.classes}
        self._last_position: int | None = None
        self._distances: dict[str, float | None] = {}

        labels = pd.Series(data.labels)
        shuffled = labels[labels.isin(classifier.classes)].sample(frac=1, random_state=0)
        rank_in_class = shuffled.groupby(shuffled).cumcount()
        positions = rank_in_class.sort_values(kind="stable").index[:MAX_IMAGES].to_numpy()
        kept_bytes = 0
        for position, image in zip(positions, data[positions].stream(classifier.prepare), strict=True):
            if isinstance(image, ImageError):
                continue
            group = None if data.groups is None else data.groups[position]
            self.by_class[labels[position]].append(RealImage((255 * image).round().to(torch.uint8), group))
            kept_bytes += image.numel()
            if kept_bytes >= MAX_BYTES:
                break

    def distance_from(self, trial: Trial, label: str) -> float | None:
        """Return the distance to the nearest image of the class. Every method's trial of an image shares the search."""
        if trial.position != self._last_position:
            self._last_position, self._distances = trial.position, {}
        if label not in self._distances:
            groups = trial.setup.images.groups
            self._distances[label] = self._search(
                trial.tensor, None if groups is None else groups[trial.position], label
            )
        return self._distances[label]

    def _search(self, image: Tensor, group: str | None, label: str) -> float | None:
        """Leave out the image itself, wherever it turns up, and the other images of its group."""
        scaled = 255 * image
        distances = []
        for real in self.by_class[label]:
            if group is None or real.group != group:
                difference = resize(real.pixels.float(), size_of(image)) - scaled
                distances.append(float(difference.abs_().mean()) / 255)
        return min((value for value in distances if value > MAX_SAME_IMAGE_DISTANCE), default=None)


class Comparison(NamedTuple):
    edit_distance: float
    real_distance: float


def real_distance(trial: Trial) -> float | None:
    return mean_or_none([comparison.real_distance for comparison in _comparisons(trial)])


def repaints(trial: Trial) -> float | None:
    return mean_or_none([comparison.edit_distance > comparison.real_distance for comparison in _comparisons(trial)])


def _comparisons(trial: Trial) -> list[Comparison]:
    """Compare each flip with the nearest real image of its class, if there is one."""
    data = trial.setup.real
    if data.labels is None or not trial.flips:
        return []
    real_images = trial.setup.once(("real", id(trial.classifier)), lambda: RealImages(data, trial.classifier))
    comparisons = []
    for edit in trial.flips:
        nearest = real_images.distance_from(trial, edit.target)
        if nearest is not None:
            comparisons.append(Comparison(edit.distance, nearest))
    return comparisons

"""The nearest real image of an edit's class, as a control. An edit that is farther from its input is a repaint."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.classifier.selection import finding_classes
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.leaks import with_groups
from xplain_i2i.data.pixels import resize, size_of
from xplain_i2i.data.sources import ImageSource, load_images
from xplain_i2i.errors import ImageError, XplainError, listing
from xplain_i2i.evaluation.generated import mean_or_none
from xplain_i2i.evaluation.trial import Setup, Trial

# A larger set is sampled, evenly by class. Both limits were chosen to keep one search under a second on a CPU.
MAX_IMAGES = 4000
MAX_BYTES = 256 * 2**20  # About 1,800 images at 224 px.
MAX_SAME_IMAGE_DISTANCE = 1 / 255  # The images are kept as bytes, which moves a pixel by less than this.


class RealImage(NamedTuple):
    pixels: Tensor
    """As the classifier sees it, from 0 to 255."""
    groups: set[str]


class Comparison(NamedTuple):
    edit_distance: float
    real_distance: float


def real_distance(trial: Trial) -> float | None:
    return mean_or_none([comparison.real_distance for comparison in _comparisons(trial)])


def repaints(trial: Trial) -> float | None:
    return mean_or_none([comparison.edit_distance > comparison.real_distance for comparison in _comparisons(trial)])


def checked_real_images(source: ImageSource, classifiers: list[Classifier]) -> ImageSet:
    real = load_images(source)
    for classifier in classifiers:
        if not _positions_by_class(real, classifier.classes):
            raise XplainError(
                f"real= needs images that are labelled with the classifier's classes ({listing(classifier.classes)}). "
                "Label them, or pass images.labelled_by(classifier)."
            )
    return real


def sample_by_class(data: ImageSet, classifier: Classifier) -> dict[str, list[RealImage]]:
    """Prepare as many images as the limits allow, taking the classes in turns."""
    rng = np.random.default_rng(0)
    queue = []
    for label, positions in _positions_by_class(data, classifier.classes).items():
        for turn, position in enumerate(rng.permutation(positions)[:MAX_IMAGES]):
            queue.append({"turn": turn, "position": position, "label": label})
    chosen = pd.DataFrame(queue, columns=["turn", "position", "label"]).sort_values("turn", kind="stable")[:MAX_IMAGES]

    by_class: dict[str, list[RealImage]] = {label: [] for label in classifier.classes}
    groups = _groups_of(data)
    images = data[chosen["position"].to_numpy(int)].stream(classifier.prepare)
    kept_bytes = 0
    for row, image in zip(chosen.itertuples(), images, strict=True):
        if isinstance(image, ImageError):
            continue
        by_class[row.label].append(RealImage((255 * image).round().to(torch.uint8), groups[row.position]))
        kept_bytes += image.numel()
        if kept_bytes >= MAX_BYTES:
            break
    return by_class


class _Search:
    """Finds the nearest real images, as one classifier sees them. Every method's trial of an image shares the work."""

    def __init__(self, setup: Setup, classifier: Classifier) -> None:
        self._by_class = sample_by_class(setup.real, classifier)
        self._groups = _groups_of(setup.images)
        self._position: int | None = None
        self._distances: dict[str, float | None] = {}

    def distance_from(self, trial: Trial, label: str) -> float | None:
        if trial.position != self._position:
            self._position, self._distances = trial.position, {}
        if label not in self._distances:
            self._distances[label] = self._nearest(trial.tensor, self._groups[trial.position], label)
        return self._distances[label]

    def _nearest(self, image: Tensor, groups: set[str], label: str) -> float | None:
        """Leave out the other images of its group, and the image itself under whatever name it turns up."""
        scaled = 255 * image
        distances = []
        for real in self._by_class[label]:
            if groups.isdisjoint(real.groups):
                difference = resize(real.pixels.float(), size_of(image)).sub_(scaled)
                distances.append(float(difference.abs_().mean()) / 255)
        return min((value for value in distances if value > MAX_SAME_IMAGE_DISTANCE), default=None)


def _comparisons(trial: Trial) -> list[Comparison]:
    """Compare each flip with the nearest real image of its class, if there is one."""
    comparisons = []
    for edit in trial.flips:
        search = trial.setup.once(("real", trial.classifier), lambda: _Search(trial.setup, trial.classifier))
        nearest = search.distance_from(trial, edit.target)
        if nearest is not None:
            comparisons.append(Comparison(edit.distance, nearest))
    return comparisons


def _positions_by_class(data: ImageSet, classes: list[str]) -> dict[str, np.ndarray]:
    """Return the images of each of these classes that has any. A finding's absence is a class too."""
    members = {}
    if data.labels is not None:
        members = {label: data.labels == label for label in data.classes}
    elif data.findings is not None:
        for name, flags in data.findings.astype(float).items():
            absent, present = finding_classes(name)
            members |= {absent: flags == 0, present: flags == 1}
    return {label: np.flatnonzero(members[label]) for label in classes if label in members and members[label].any()}


def _groups_of(data: ImageSet) -> list[set[str]]:
    """Return each image's stated group, and its patient or lesion. Of two sets, only one may have been given groups."""
    from_columns = with_groups(replace(data, groups=None)).groups
    known = [groups for groups in (data.groups, from_columns) if groups is not None]
    return [{groups[position] for groups in known} for position in range(len(data))]

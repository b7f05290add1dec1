"""Read a torch Dataset."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset

from xplain_i2i.data.depth import spread_over
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.labels import class_names, plain_value, refuse_unknown_labels
from xplain_i2i.data.readers.reader import Reader, ReadOptions
from xplain_i2i.data.stored import ImageLike, read_stored
from xplain_i2i.errors import ImageError, XplainError, listing

MAX_LABELS_CHECKED = 128  # Each check decodes an image. Chosen by eye.
RANDOMNESS_TRIALS = 32  # A flip that is made half of the time goes unnoticed once in 2**32.

UsersDataset = Any
"""Torch's own type promises neither a length nor the attributes that data sets usually have."""


class Example(NamedTuple):
    image: ImageLike
    label: object


class Labelling(NamedTuple):
    labels: list[object]
    classes: list[str] | None


@dataclass
class DatasetImages:
    """The images of a Dataset, without their labels."""

    dataset: UsersDataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> ImageLike:
        return _example(self.dataset, index).image

    @cached_property
    def is_random(self) -> bool:
        """Say whether the Dataset augments its images at random."""
        for index in np.resize(spread_over(len(self), RANDOMNESS_TRIALS), RANDOMNESS_TRIALS).tolist():
            with suppress(ImageError):
                first = read_stored(self[index], "an image")
                second = read_stored(self[index], "an image")
                if not np.array_equal(first.pixels, second.pixels):
                    return True
        return False


def is_dataset(source: object) -> bool:
    return isinstance(source, Dataset) and not isinstance(source, IterableDataset)


def read_dataset(dataset: UsersDataset, options: ReadOptions) -> ImageSet:
    images = ImageSet.of(DatasetImages(dataset))
    if not options.needs_labels:
        return images
    labels, classes = _labelling(dataset)
    if all(label is None for label in labels):
        return images
    images = images.relabelled(labels)
    if options.classes is not None:
        return images
    if classes is None or not set(images.classes) <= set(classes):
        refuse_unknown_labels(images.classes)
    return images.relabelled(classes=classes)


def _example(dataset: UsersDataset, index: int) -> Example:
    try:
        item = dataset[index]
    except OSError as error:
        raise ImageError(f"The Dataset cannot give image {index} ({error}). Replace or remove it.") from error
    if isinstance(item, Mapping):
        if "image" not in item:
            raise XplainError(f"The Dataset's items have the keys {listing(item)}. Expected 'image' and 'label'.")
        return Example(item["image"], item.get("label", item.get("labels")))
    if isinstance(item, tuple | list):
        return Example(item[0], item[1] if len(item) > 1 else None)
    return Example(item, None)


def _labelling(dataset: UsersDataset) -> Labelling:
    """Return the labels that the Dataset yields, as class names where it has names for them."""
    if type(dataset).__getitem__ is Subset.__getitem__:
        whole = _labelling(dataset.dataset)
        return Labelling([whole.labels[index] for index in dataset.indices], whole.classes)
    if type(dataset).__getitem__ is ConcatDataset.__getitem__:
        return _joined([_labelling(part) for part in dataset.datasets])
    if len(dataset) == 0 or _example(dataset, 0).label is None:
        return Labelling([None] * len(dataset), None)

    listed = _listed_labels(dataset)
    if listed is not None and _yields(dataset, listed):
        labels = listed
    else:
        labels = [plain_value(_example(dataset, index).label) for index in range(len(dataset))]
    # The names belong to the listed labels, and no longer hold once those are transformed or merged.
    was_merged = listed is not None and len(set(map(str, labels))) < len(set(map(str, listed)))
    name_of = {} if was_merged or _has_target_transform(dataset) else _class_of_number(dataset)
    if not name_of:
        return Labelling(labels, None)
    names = [name_of.get(label, label) if isinstance(label, int) else label for label in labels]
    return Labelling(names, list(name_of.values()))


def _joined(parts: list[Labelling]) -> Labelling:
    """Each part numbers its classes for itself, so only names can be compared."""
    labels = [label for part in parts for label in part.labels]
    has_same_classes = all(part.classes == parts[0].classes for part in parts)
    if not has_same_classes and any(part.classes is None for part in parts):
        raise XplainError("Only some parts of the ConcatDataset have class names. Give all `classes`, or pass labels=.")
    return Labelling(labels, parts[0].classes if has_same_classes else None)


def _has_target_transform(dataset: UsersDataset) -> bool:
    return getattr(dataset, "target_transform", None) is not None


def _listed_labels(dataset: UsersDataset) -> list[object] | None:
    """Return the labels that the Dataset keeps in a list, which spares decoding every image."""
    if _has_target_transform(dataset):
        return None
    listed = getattr(dataset, "targets", None)
    with suppress(AttributeError, TypeError, ValueError):
        listed = [label for _, label in dataset.samples]  # ImageFolder yields these, and never looks at `targets`.
    if listed is None or len(listed) != len(dataset):
        return None
    return [plain_value(label) for label in listed]


def _yields(dataset: UsersDataset, labels: list[object]) -> bool:
    """Say whether the Dataset gives these labels, going by an image of each class and a sample of the rest."""
    if type(dataset).__getitem__.__module__.startswith("torchvision."):
        return True
    one_of_each = {str(label): index for index, label in enumerate(labels)}
    for index in {*one_of_each.values(), *spread_over(len(labels), MAX_LABELS_CHECKED)}:
        with suppress(ImageError):  # The job that reads such an image will name it.
            if plain_value(_example(dataset, index).label) != labels[index]:
                return False
    return True


def _class_of_number(dataset: UsersDataset) -> dict[int, str]:
    number_of = getattr(dataset, "class_to_idx", None)
    if isinstance(number_of, Mapping) and number_of:
        name_of: dict[int, str] = {}
        for name, number in sorted(number_of.items(), key=lambda item: item[1]):
            # Several folders may share a number, and are then one class.
            name_of[number] = f"{name_of[number]} or {name}" if number in name_of else str(name)
        return name_of
    classes = getattr(dataset, "classes", None)
    return {} if classes is None else dict(enumerate(class_names(classes)))


TORCH_DATASET = Reader("a Dataset that has a length (a DataLoader's is its .dataset)", is_dataset, read_dataset)

"""Read a torch Dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch.utils.data import Dataset, IterableDataset, Subset

from xplain_i2i.data.decode import ImageLike
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.readers.reader import Reader, ReadOptions
from xplain_i2i.errors import XplainError, listing

UsersDataset = Any
"""Torch's own type promises neither a length nor the attributes that data sets usually have."""


class Example(NamedTuple):
    image: ImageLike
    label: object


class Labelling(NamedTuple):
    labels: list[object] | None
    classes: Sequence[str] | None


@dataclass(frozen=True)
class DatasetImages:
    """The images of a Dataset, without their labels."""

    dataset: UsersDataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> ImageLike:
        return _example(self.dataset, index).image


def is_dataset(source: object) -> bool:
    return isinstance(source, Dataset) and not isinstance(source, IterableDataset)


def read_dataset(dataset: UsersDataset, options: ReadOptions) -> ImageSet:
    images = ImageSet.of(DatasetImages(dataset))
    if not options.needs_labels:
        return images
    labels, classes = _labelling(dataset)
    return images.relabelled(labels, classes if options.classes is None else None)


def _example(dataset: UsersDataset, index: int) -> Example:
    item = dataset[index]
    if isinstance(item, Mapping):
        if "image" not in item:
            raise XplainError(f"The Dataset's items have the keys {listing(item)}. Expected 'image' and 'label'.")
        return Example(item["image"], item.get("label"))
    if isinstance(item, tuple | list):
        return Example(item[0], item[1] if len(item) > 1 else None)
    return Example(item, None)


def _labelling(dataset: UsersDataset) -> Labelling:
    if isinstance(dataset, Subset):
        whole = _labelling(dataset.dataset)
        if whole.labels is None:
            return whole
        return Labelling([whole.labels[index] for index in dataset.indices], whole.classes)
    if _example(dataset, 0).label is None:
        return Labelling(None, None)
    is_remapped = getattr(dataset, "target_transform", None) is not None
    labels = None if is_remapped else getattr(dataset, "targets", None)
    classes = None if is_remapped else getattr(dataset, "classes", None)
    if labels is None:
        labels = [_example(dataset, index).label for index in range(len(dataset))]
    if classes is not None and not isinstance(labels[0], str):
        # Numbers are positions, even where the class names look like numbers too.
        labels = [classes[int(label)] for label in labels]
    return Labelling(list(labels), classes)


TORCH_DATASET = Reader("a Dataset that has a length (a DataLoader's is its .dataset)", is_dataset, read_dataset)

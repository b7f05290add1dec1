"""Read a Hugging Face `Dataset` or `DatasetDict`. That library is never imported here: its users already have."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from xplain_i2i.data.columns import alone_if_unknown, clean_ids
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.labels import UNKNOWN, refuse_unknown_labels
from xplain_i2i.data.readers.memory import read_image_set
from xplain_i2i.data.readers.reader import Reader, ReadOptions
from xplain_i2i.data.split_names import choose_split, row_splits
from xplain_i2i.data.stored import ImageLike
from xplain_i2i.data.words import LABEL_NAMES
from xplain_i2i.errors import ImageError, XplainError, listing

HuggingFaceDataset = Any


@dataclass(frozen=True)
class ImageColumn:
    rows: HuggingFaceDataset
    """In Arrow format, in which an image is still the bytes or the path of its file."""
    column: str

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> ImageLike:
        file = self.rows[index][self.column][0].as_py() or {}
        if file.get("path") and not file.get("bytes") and Path(file["path"]).is_file():
            return Path(file["path"])
        try:
            return sys.modules["datasets"].Image().decode_example(file)
        except (OSError, ValueError, KeyError, Image.DecompressionBombError) as error:
            raise ImageError(f"image {index} cannot be read ({error}). Replace or remove it.") from error


def is_hugging_face(source: object) -> bool:
    return type(source).__module__.startswith("datasets.") and type(source).__name__ in ("Dataset", "DatasetDict")


def read_hugging_face(dataset: HuggingFaceDataset, options: ReadOptions) -> ImageSet:
    stored_split = None
    if isinstance(dataset, Mapping):
        stored_split = choose_split(list(dataset), options.split, options.purpose, "The DatasetDict")
        dataset = dataset[stored_split]
    kind_of = {name: type(feature).__name__ for name, feature in dataset.features.items()}
    pictures = [name for name, kind in kind_of.items() if kind == "Image"]
    image_column = _choose(options.image, pictures, ["image"], "image")
    if image_column is None:
        raise XplainError(f"None of {listing(kind_of)} holds images. Use dataset.cast_column(name, datasets.Image()).")

    rows = dataset.with_format("arrow")
    plain = [name for name, kind in kind_of.items() if kind in ("Value", "ClassLabel")]
    metadata = pd.DataFrame({name: _values(dataset, name) for name in plain}, index=range(len(dataset)))
    splits = row_splits(metadata) if stored_split is None else [stored_split] * len(dataset)
    images = ImageSet.of(ImageColumn(rows, image_column), metadata=metadata, splits=splits)
    if options.group is not None:
        groups = clean_ids(images.column(options.group, "group"))
        images = images.relabelled(groups=alone_if_unknown(groups))
    if options.needs_labels:
        images = _labelled(images, dataset, [name for name in kind_of if name not in pictures], options)
    return images if stored_split is not None else read_image_set(images, options)


def _choose(given: object, candidates: list[str], usual_names: Sequence[str], argument: str) -> str | None:
    if given is not None:
        if given not in candidates:
            raise XplainError(f"{argument}={given!r} is not among this data set's {listing(candidates)}.")
        return str(given)
    found = [name for name in candidates if name in usual_names] or candidates
    if len(found) > 1:
        raise XplainError(f"The columns {listing(found)} could each be the {argument}. Choose one with {argument}=.")
    return found[0] if found else None


def _class_names(dataset: HuggingFaceDataset, column: str) -> list[str] | None:
    feature = dataset.features[column]
    return getattr(getattr(feature, "feature", feature), "names", None)  # A list's items have a feature of their own.


def _values(dataset: HuggingFaceDataset, column: str) -> list[object]:
    """Return a column, with the numbers of a ClassLabel as its names."""
    values = dataset.with_format("arrow", columns=[column])[:][column].to_pylist()
    names = _class_names(dataset, column)
    if names is None:
        return values
    if hasattr(dataset.features[column], "feature"):
        return [[int(number in (numbers or ())) for number in range(len(names))] for numbers in values]
    return [None if number in (None, UNKNOWN) else names[number] for number in values]


def _labelled(images: ImageSet, dataset: HuggingFaceDataset, columns: list[str], options: ReadOptions) -> ImageSet:
    if options.label is None:
        columns = [name for name in columns if _class_names(dataset, name) or name in LABEL_NAMES]
    column = _choose(options.label, columns, ["label", "labels"], "label")
    if column is None:
        return images
    labels = _values(dataset, column)
    unlabelled = labels.count(None)
    if unlabelled == len(labels):  # A test split often keeps its labels secret.
        return images
    if unlabelled:
        raise XplainError(f"{unlabelled} images are unlabelled, with -1 or nothing in {column!r}. Filter them out.")
    classes = _class_names(dataset, column)
    if classes is not None and isinstance(labels[0], list):
        return images.relabelled(pd.DataFrame(labels, columns=classes), classes)
    images = images.relabelled(labels, classes)
    if classes is None and options.classes is None:
        refuse_unknown_labels(images.classes)
    return images


HUGGING_FACE = Reader(
    "a Hugging Face data set",
    is_hugging_face,
    read_hugging_face,
    ("labels", "groups", "image", "label", "group", "split"),
)

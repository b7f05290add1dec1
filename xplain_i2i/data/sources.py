"""`load_images`: one entry for every kind of image collection."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from torch.utils.data import Dataset

from xplain_i2i.data.decode import ImageLike
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.labels import PerImage
from xplain_i2i.data.readers import READERS, Reader, ReadOptions
from xplain_i2i.errors import XplainError
from xplain_i2i.storage import PathLike, as_path

ImageSource = ImageSet | ImageLike | pd.DataFrame | Dataset[object] | Iterable[object]
"""Whatever `load_images` opens."""

FORMAT_OPTIONS = ("labels", "groups", "root", "image", "label", "group", "split")
"""The arguments that suit only some formats."""


def load_images(
    source: ImageSource,
    labels: PerImage | None = None,
    *,
    classes: Sequence[str] | None = None,
    groups: PerImage | None = None,
    root: PathLike | None = None,
    image: str | None = None,
    label: str | None = None,
    group: str | None = None,
    split: str | None = None,
) -> ImageSet:
    """Open class folders, a label table or DataFrame, an `.npz` file, an array, a list of images or a torch Dataset.

    Args:
        labels, groups: one value for each image, where the source has none of its own.
        classes: the class names in order. Labels that are numbers are positions in it.
        root: the folder of a table's images; by default the table's own.
        image, label, group: a table's columns. The first two are detected if left out.
        split: the value of a table's `split` column, a folder's subfolder, or an `.npz` file's prefix.
    """
    options = ReadOptions(labels, classes, groups, root, image, label, group, split, needs_labels=labels is None)
    return _read(source, options)


def as_images(images: ImageSource) -> ImageSet:
    """Open one image or many, for work that needs no labels. A folder means every image below it."""
    return _read(images, ReadOptions(needs_labels=False))


def images_to_fit(source: ImageSource) -> ImageSet:
    """Return the images that a fit may learn from."""
    return load_images(source)


def images_to_score(source: ImageSource) -> ImageSet:
    """Return the images that a benchmark may score."""
    return as_images(source)


def _read(source: ImageSource, options: ReadOptions) -> ImageSet:
    if isinstance(source, str | os.PathLike):
        source = as_path(source)
        if not source.exists():
            raise XplainError(f"{source} does not exist. Check the path.")
    reader = _reader_for(source)
    _check_options(reader, options)
    images = reader.read(source, options)
    return images.relabelled(options.labels, options.classes, options.groups)


def _reader_for(source: ImageSource) -> Reader:
    for reader in READERS:
        if reader.accepts(source):
            return reader
    if isinstance(source, Path):
        raise XplainError(f"{source} is not an image, an .npz file or a table. Save a table as .csv or .xlsx first.")
    formats = ", ".join(reader.name for reader in READERS)
    raise XplainError(f"Cannot read images from a {type(source).__name__}. Pass one of these: {formats}.")


def _check_options(reader: Reader, options: ReadOptions) -> None:
    for name in FORMAT_OPTIONS:
        if getattr(options, name) is not None and name not in reader.options:
            suitable = ", ".join(f"{option}=" for option in ["classes", *reader.options])
            raise XplainError(f"{name}= cannot be used with {reader.name}, which takes only {suitable}.")

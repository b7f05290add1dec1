"""`load_images`: one entry for every kind of image collection."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from torch.utils.data import Dataset

from xplain_i2i.data.decode import ImageLike
from xplain_i2i.data.depth import BitDepth
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.labels import PerImage
from xplain_i2i.data.leaks import without_leaks, without_training_images
from xplain_i2i.data.readers import READERS, Reader, ReadOptions
from xplain_i2i.errors import XplainError
from xplain_i2i.storage import PathLike, as_path

ImageSource: TypeAlias = ImageSet | ImageLike | pd.DataFrame | Dataset[object] | Iterable[object]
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
    label: str | Sequence[str] | None = None,
    group: str | None = None,
    split: str | None = None,
    bits: int | None = None,
) -> ImageSet:
    """Open class folders, a label table, an `.npz` file, an array, a list of images or a data set.

    Args:
        labels, groups: one value for each image, or a dict from their names, where the source has none of its own.
        classes: the class names in order. Labels that are numbers are positions in it. Without it, folders named 0
            to 10 are ordered as numbers here, but as text (0, 1, 10, 2, ...) by torchvision's ImageFolder.
        root: the folder of a table's images; by default the table's own.
        image, label, group: a table's columns. `label` may list several columns of flags. The first two are detected
            if left out, and a fit looks for patient and lesion ids itself.
        split: the one split to load. A fit or a benchmark then uses all of it, whichever it is.
        bits: how many bits of 16-bit images hold data, such as 12. By default this is judged from their values.
    """
    options = ReadOptions(labels, classes, groups, root, image, label, group, split, needs_labels=labels is None)
    images = _read(source, options)
    return images if bits is None else replace(images, depth=BitDepth(bits))


def as_images(images: ImageSource) -> ImageSet:
    """Open one image or many, for work that needs no labels. A folder means every image below it."""
    return _read(images, ReadOptions(needs_labels=False))


def images_to_fit(source: ImageSource) -> ImageSet:
    """Return the images that a fit may learn from: no validation or test split, and with patients as groups."""
    return without_leaks(_read(source, ReadOptions(purpose="fit")))


def images_to_score(source: ImageSource) -> ImageSet:
    """Return the images that a benchmark may score: never the training split, unless the user named it."""
    return without_training_images(_read(source, ReadOptions(needs_labels=False, purpose="score")))


def _read(source: ImageSource, options: ReadOptions) -> ImageSet:
    if isinstance(source, str | os.PathLike):
        source = as_path(source)
        if not source.exists():
            raise XplainError(f"{source} does not exist. Check the path.")
    reader = _reader_for(source)
    _check_options(reader, options)
    images = reader.read(source, options)
    if options.split is not None:
        images = replace(images, split_was_chosen=True)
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

"""`load_images`: one entry for every kind of image collection."""

import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from xplain_i2i.data.decode import SUFFIXES, ImageLike, is_one_image, name_of
from xplain_i2i.data.folders import image_files, read_folder
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.tables import from_table, read_table
from xplain_i2i.errors import XplainError, listing
from xplain_i2i.storage import PathLike, as_path

_TABLES = (".csv", ".tsv", ".txt")

ImageSource = ImageSet | ImageLike | pd.DataFrame | Dataset[object] | Iterable[object]
"""Whatever `load_images` opens."""


def load_images(
    source: Any,
    labels: Iterable[Any] | None = None,
    *,
    classes: Sequence[str] | None = None,
    groups: Iterable[Any] | None = None,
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
    path = as_path(source) if isinstance(source, str | os.PathLike) else None
    if path is not None and not path.exists():
        raise XplainError(f"{path} does not exist. Check the path.")
    suffix = path.suffix.lower() if path is not None and path.is_file() else None

    if isinstance(source, pd.DataFrame) or suffix in _TABLES:
        _refuse("a label table; name its columns with label= and group=", labels=labels, groups=groups)
        table, beside = (source, Path()) if path is None else (read_table(path), path.parent)
        order = None if classes is None else list(classes)
        return from_table(table, beside if root is None else as_path(root), image, label, group, split, order)
    _refuse("anything but a label table", root=root, image=image, label=label, group=group)

    own_labels: Any = None
    if path is not None and suffix is None:
        source, own_labels = read_folder(path, split)
    elif path is not None and suffix == ".npz":
        source, own_labels = _read_npz(path, split)
    elif path is not None and suffix not in SUFFIXES:
        raise XplainError(f"{path} is not an image, an .npz file or a table. Save a table as 'CSV UTF-8' first.")
    else:
        _refuse("images that are already chosen", split=split)
        if isinstance(source, ImageSet):
            if labels is None and classes is None and groups is None:
                return source
            return ImageSet.of(
                [source.source[int(position)] for position in source.positions],
                source.names,
                source.labels if labels is None else labels,
                classes,
                source.groups if groups is None else groups,
                source.metadata,
            )
        if _is_dataset(source):
            own_labels, own_classes = _dataset_labels(source) if labels is None else (None, None)
            classes = own_classes if classes is None else classes
        elif isinstance(source, tuple) and len(source) == 2 and _is_labels(source[1]):
            source, own_labels = source
    labels = own_labels if labels is None else labels
    items, names = _items(source, stacked=labels is not None)
    return ImageSet.of(items, names, labels, classes, groups)


def as_images(images: Any) -> ImageSet:
    """One image or many, for work that needs no labels. A folder means every image below it."""
    if isinstance(images, str | os.PathLike) and as_path(images).is_dir():
        images = image_files(as_path(images))
    return ImageSet.of(*_items(images)) if _is_dataset(images) else load_images(images)


def images_to_fit(source: ImageSource) -> ImageSet:
    """Return the images that a fit may learn from."""
    return load_images(source)


def images_to_score(source: ImageSource) -> ImageSet:
    """Return the images that a benchmark may score."""
    return as_images(source)


def _refuse(where: str, **options: object) -> None:
    if given := [f"{name}=" for name, value in options.items() if value is not None]:
        raise XplainError(f"{' and '.join(given)} cannot be used with {where}.")


def _items(source: Any, stacked: bool = False) -> tuple[Any, list[str]]:
    if _is_dataset(source):
        return _DatasetImages(source), [f"image {index}" for index in range(len(source))]
    if isinstance(source, np.ndarray | Tensor) and getattr(source.dtype, "kind", "f") not in "OU":
        if source.ndim < 3 or (is_one_image(tuple(source.shape)) and not stacked):
            source = [source]
        return source, [f"image {index}" for index in range(len(source))]
    if isinstance(source, str | os.PathLike | Image.Image):
        source = [source]
    if isinstance(source, DataLoader | IterableDataset | Mapping | bytes) or not isinstance(source, Iterable):
        raise XplainError(
            f"Cannot read images from a {type(source).__name__}. Pass a folder, a label table, an .npz file, an "
            "array, a list of images, or a Dataset that has a length (a DataLoader's is its .dataset)."
        )
    items = [as_path(item) if isinstance(item, str | os.PathLike) else item for item in source]
    return items, [name_of(item, f"image {index}") for index, item in enumerate(items)]


def _is_labels(value: Any) -> bool:
    if isinstance(value, list):
        return all(np.isscalar(item) for item in value)
    return isinstance(value, np.ndarray | Tensor | pd.Series) and tuple(value.shape[1:]) in ((), (1,))


def _read_npz(path: Path, split: str | None) -> tuple[np.ndarray, np.ndarray | None]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            prefix = "" if split is None and "images" in arrays else f"{split or 'train'}_"
            if f"{prefix}images" not in arrays:
                raise XplainError(
                    f"{path} has no array '{prefix}images', only {listing(arrays)}. Check split=, or name the arrays "
                    "'images' and 'labels'."
                )
            return arrays[f"{prefix}images"], arrays.get(f"{prefix}labels")
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise XplainError(f"{path} cannot be read ({error}). Save plain arrays with numpy.savez.") from error


def _is_dataset(source: Any) -> bool:
    return isinstance(source, Dataset) and not isinstance(source, IterableDataset)


def _image_and_label(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        if "image" not in item:
            raise XplainError(f"The Dataset's items have the keys {listing(item)}. Expected 'image' and 'label'.")
        return item["image"], item.get("label")
    if isinstance(item, tuple | list):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


@dataclass(frozen=True)
class _DatasetImages:
    dataset: Any

    def __getitem__(self, index: int) -> Any:
        return _image_and_label(self.dataset[index])[0]


def _dataset_labels(dataset: Any) -> tuple[list[Any] | None, list[str] | None]:
    if isinstance(dataset, Subset):
        labels, classes = _dataset_labels(dataset.dataset)
        return None if labels is None else [labels[index] for index in dataset.indices], classes
    if not len(dataset) or _image_and_label(dataset[0])[1] is None:
        return None, None
    remapped = getattr(dataset, "target_transform", None) is not None
    labels = None if remapped else getattr(dataset, "targets", None)
    if labels is None:
        labels = [_image_and_label(dataset[index])[1] for index in range(len(dataset))]
    classes = None if remapped else getattr(dataset, "classes", None)
    if classes is not None and not isinstance(labels[0], str):  # Positions, even where the names look like numbers.
        labels = [classes[int(label)] for label in labels]
    return list(labels), classes

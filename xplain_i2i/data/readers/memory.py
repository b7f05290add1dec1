"""Read images that the caller has already chosen: an array, a list, one image or an `ImageSet`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from xplain_i2i.data.arrays import CHANNELS_LAST, is_one_image
from xplain_i2i.data.decode import ImageLike, name_of
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.labels import PerImage
from xplain_i2i.data.readers.reader import Reader, ReadOptions
from xplain_i2i.data.split_names import splits_called
from xplain_i2i.data.stored import is_image_file
from xplain_i2i.errors import XplainError
from xplain_i2i.storage import as_path


def is_array_of_pixels(source: object) -> bool:
    if isinstance(source, np.ndarray):
        return source.dtype.kind not in "OU"  # Those hold objects or file names, and are read as lists.
    return isinstance(source, Tensor)


def read_array(array: np.ndarray | Tensor, options: ReadOptions) -> ImageSet:
    """Read a stack of images, or a single one. With labels, three axes always mean a stack of grey images."""
    is_single = array.ndim < 3 or (is_one_image(tuple(array.shape)) and options.labels is None)
    if is_single and _might_be_four_grey_images(array):
        raise XplainError(
            f"An array of shape {tuple(array.shape)} could be four grey images, or one with an opacity channel. For "
            "the first, add a channel axis: array[..., None]. For the second, put it in a list: [array]."
        )
    return ImageSet.of([array] if is_single else array)


def _might_be_four_grey_images(array: np.ndarray | Tensor) -> bool:
    if array.ndim != 3 or len(array) != 4 or array.shape[2] in CHANNELS_LAST:
        return False
    is_opaque = bool((array[3] == array.max()).all()) and float(array.max()) in (1, 255, 65535)
    return not is_opaque


def is_single_image(source: object) -> bool:
    return isinstance(source, Image.Image) or (isinstance(source, Path) and is_image_file(source))


def read_single_image(image: ImageLike, options: ReadOptions) -> ImageSet:
    return read_list([image], options)


def is_list(source: object) -> bool:
    return isinstance(source, Iterable) and not isinstance(source, DataLoader | IterableDataset | Mapping | bytes)


def read_list(images: Iterable[ImageLike], options: ReadOptions) -> ImageSet:
    items = [as_path(image) if isinstance(image, str | os.PathLike) else image for image in images]
    names = [name_of(item, f"image {index}") for index, item in enumerate(items)]
    return ImageSet.of(items, names)


def is_pair(source: object) -> bool:
    """Say whether this is `(images, labels)`, as opposed to a tuple of two images."""
    if not isinstance(source, tuple) or len(source) != 2:
        return False
    second = source[1]
    if isinstance(second, list):
        return all(np.isscalar(value) for value in second)
    return isinstance(second, np.ndarray | Tensor | pd.Series) and tuple(second.shape[1:]) in ((), (1,))


def read_pair(pair: tuple[np.ndarray | Tensor | Iterable[ImageLike], PerImage], options: ReadOptions) -> ImageSet:
    images, labels = pair
    if isinstance(images, np.ndarray | Tensor) and is_array_of_pixels(images):
        unlabelled = read_array(images, replace(options, labels=labels))
    else:
        unlabelled = read_list(images, options)
    return unlabelled.relabelled(labels) if options.labels is None else unlabelled


def read_image_set(images: ImageSet, options: ReadOptions) -> ImageSet:
    """Return the set, or its images of the split that was asked for."""
    if options.split is None:
        return images
    if images.splits is None:
        raise XplainError("These images are not marked with splits. Leave split= out.")
    wanted = splits_called(options.split, sorted(set(images.splits)))
    return images[np.isin(images.splits, wanted)]


IMAGE_SET = Reader(
    "an ImageSet", lambda source: isinstance(source, ImageSet), read_image_set, ("labels", "groups", "split")
)
PAIR = Reader("a pair of images and labels", is_pair, read_pair)
ARRAY = Reader("an array", is_array_of_pixels, read_array)
ONE_IMAGE = Reader("an image", is_single_image, read_single_image)
LIST = Reader("a list of images", is_list, read_list)

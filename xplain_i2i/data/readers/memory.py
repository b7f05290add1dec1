"""Read images that the caller has already chosen: an array, a list, one image or an `ImageSet`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from xplain_i2i.data.arrays import is_one_image
from xplain_i2i.data.decode import SUFFIXES, ImageLike, name_of
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.labels import PerImage
from xplain_i2i.data.readers.reader import Reader, ReadOptions, is_file_of_type
from xplain_i2i.storage import as_path


def is_array_of_pixels(source: object) -> bool:
    if isinstance(source, np.ndarray):
        return source.dtype.kind not in "OU"  # Those hold objects or file names, and are read as lists.
    return isinstance(source, Tensor)


def read_array(array: np.ndarray | Tensor, options: ReadOptions) -> ImageSet:
    """Read a stack of images, or a single one. With labels, three axes always mean a stack of grey images."""
    is_single = array.ndim < 3 or (is_one_image(tuple(array.shape)) and options.labels is None)
    return ImageSet.of([array] if is_single else array)


def is_single_image(source: object) -> bool:
    return isinstance(source, Image.Image) or is_file_of_type(source, SUFFIXES)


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


IMAGE_SET = Reader("an ImageSet", lambda source: isinstance(source, ImageSet), lambda images, options: images)
PAIR = Reader("a pair of images and labels", is_pair, read_pair)
ARRAY = Reader("an array", is_array_of_pixels, read_array)
ONE_IMAGE = Reader("an image", is_single_image, read_single_image)
LIST = Reader("a list of images", is_list, read_list)

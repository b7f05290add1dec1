"""Get the pixels of one image as they are stored, from any form that users have."""

import os
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image
from torch import Tensor

from xplain_i2i.data.arrays import StoredImage, channels_last
from xplain_i2i.data.dicom import DICOM_SUFFIXES, is_dicom, read_dicom
from xplain_i2i.data.pictures import opened_picture, read_picture
from xplain_i2i.errors import ImageError

SUFFIXES = DICOM_SUFFIXES.union(
    {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor


class UndecodedImages(Protocol):
    """A list of paths, an array, or anything else that gives an image for a position."""

    def __len__(self) -> int: ...

    def __getitem__(self, position: int, /) -> ImageLike: ...


def is_image_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or is_dicom(path)


def read_stored(image: ImageLike, name: str, at_least: int | None = None) -> StoredImage:
    if isinstance(image, np.ndarray | Tensor):
        return StoredImage(channels_last(image, name))
    if isinstance(image, str | os.PathLike):
        path = image if isinstance(image, Path) else Path(image)
        if is_dicom(path):
            return read_dicom(path.expanduser(), name)
    elif not isinstance(image, Image.Image):
        raise ImageError(f"{name} is a {type(image).__name__}. Pass a path, a PIL image, a NumPy array or a tensor.")
    with opened_picture(image, name) as picture:
        if at_least and picture is not image:  # This changes the picture, so the caller's own is spared.
            picture.draft(None, (at_least, at_least))
        return read_picture(picture, name)

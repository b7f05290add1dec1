"""Turn one image, in any form that users have, into a float tensor: channels × height × width, in [0, 1]."""

import io
import os

import numpy as np
from PIL import Image
from torch import Tensor

from xplain_i2i.data.arrays import channels_last, to_tensor, white_level
from xplain_i2i.data.arrays import check_pixels as check_pixels
from xplain_i2i.data.framed import FramedArray, FramedTensor
from xplain_i2i.data.pictures import opened_picture, picture_pixels
from xplain_i2i.errors import ImageError

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor


def name_of(image: object, default: str = "image") -> str:
    """Return the path that an image came from, or else the default."""
    if isinstance(image, str | os.PathLike):
        return str(image)
    return str(getattr(image, "filename", "") or default)


def decode(image: ImageLike, name: str, at_least: int | None = None) -> Tensor:
    """Return the picture that a viewer shows, with 1 or 3 channels.

    With `at_least`, a large JPEG file may be decoded at a reduced scale that keeps both sides that long.
    """
    pixels = stored_pixels(image, name, at_least)
    decoded = to_tensor(pixels, white_level(pixels, name))
    return decoded.as_subclass(FramedTensor) if isinstance(image, FramedArray) else decoded


def stored_pixels(image: ImageLike, name: str, at_least: int | None = None) -> np.ndarray:
    """Return the image as height × width × channels, before its values are scaled."""
    if isinstance(image, np.ndarray | Tensor):
        return channels_last(image, name)
    if not isinstance(image, str | os.PathLike | Image.Image):
        raise ImageError(f"{name} is a {type(image).__name__}. Pass a path, a PIL image, a NumPy array or a tensor.")
    with opened_picture(image, name) as picture:
        if at_least and picture is not image:  # This changes the picture, so the caller's own is spared.
            picture.draft(None, (at_least, at_least))
        return picture_pixels(picture)


def through_jpeg(image: Tensor, quality: int) -> Tensor:
    """Return the image as it is after being saved as a JPEG and opened again."""
    pixels = to_array(255 * image.expand(3, -1, -1)).round().astype(np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "jpeg", quality=quality)
    return decode(Image.open(buffer), "a JPEG copy")


def to_array(images: Tensor) -> np.ndarray:
    """Return the form in which images are handed back to users: float32 NumPy, with channels last."""
    array = images.detach().movedim(-3, -1).cpu().numpy()
    return np.array(array, dtype=np.float32, order="C")

"""Turn one image, in any form that users have, into a float tensor: channels × height × width, in [0, 1]."""

import io
import os

import numpy as np
from PIL import Image
from torch import Tensor

from xplain_i2i.data.arrays import check_pixels as check_pixels
from xplain_i2i.data.arrays import to_tensor, white_level
from xplain_i2i.data.depth import BitDepth
from xplain_i2i.data.framed import FramedArray, FramedTensor
from xplain_i2i.data.stored import ImageLike as ImageLike
from xplain_i2i.data.stored import read_stored


def name_of(image: object, default: str = "image") -> str:
    """Return the path that an image came from, or else the default."""
    if isinstance(image, str | os.PathLike):
        return str(image)
    return str(getattr(image, "filename", "") or default)


def decode(image: ImageLike, name: str, at_least: int | None = None, depth: BitDepth | None = None) -> Tensor:
    """Return the picture that a viewer shows, with 1 or 3 channels.

    With `at_least`, a large JPEG file may be decoded at a reduced scale that keeps both sides that long. `depth` is
    that of the image's set, if it has one.
    """
    stored = read_stored(image, name, at_least)
    if stored.has_unknown_depth:
        white = (depth or BitDepth()).white_level(stored.pixels, name)
    else:
        white = stored.white or white_level(stored.pixels, name)
    decoded = to_tensor(stored, white)
    return decoded.as_subclass(FramedTensor) if isinstance(image, FramedArray) else decoded


def through_jpeg(image: Tensor, quality: int) -> Tensor:
    """Return the image as it is after being saved as a JPEG and opened again."""
    pixels = to_array(255 * image.expand(3, -1, -1)).round().astype(np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "jpeg", quality=quality)
    return decode(Image.open(buffer), "a JPEG copy")


def to_picture(images: Tensor) -> np.ndarray:
    """Return images on which no verdict rests. They are rounded to 8 bits, which makes a saved explanation smaller."""
    return (255 * to_array(images)).round() / 255


def to_array(images: Tensor) -> np.ndarray:
    """Return the form in which images are handed back to users: float32 NumPy, with channels last."""
    array = images.detach().movedim(-3, -1).cpu().numpy()
    return np.array(array, dtype=np.float32, order="C")

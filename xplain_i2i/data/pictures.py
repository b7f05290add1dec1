"""Get the pixels of an image file or a PIL image, through Pillow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from xplain_i2i.data.arrays import check_pixels, too_large
from xplain_i2i.errors import ImageError

GREY_MODES = ("1", "L", "LA", "La")
WIDE_MODES = ("I", "F")  # How the names of modes with more than 8 bits start.


@contextmanager
def opened_picture(image: str | os.PathLike[str] | Image.Image, name: str) -> Iterator[Image.Image]:
    """Yield the picture before it is decoded. Whatever goes wrong with it in the block becomes an `ImageError`."""
    try:
        if isinstance(image, Image.Image):
            check_pixels(image.height, image.width, name)
            yield image
        else:
            with Image.open(Path(image).expanduser()) as picture:
                check_pixels(picture.height, picture.width, name)
                yield picture
    except FileNotFoundError as error:
        raise ImageError(f"{name} does not exist. Check the path.") from error
    except IsADirectoryError as error:
        raise ImageError(f"{name} is a folder, not one image. Name a file, or use explain_many.") from error
    except Image.DecompressionBombError as error:
        raise too_large(name) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise ImageError(f"{name} cannot be read as an image ({error}). Replace or remove it.") from error


def picture_pixels(picture: Image.Image) -> np.ndarray:
    """Return the picture upright, as height × width × channels: grey or RGB, and then opacity if it has any."""
    picture = ImageOps.exif_transpose(picture)
    if not picture.mode.startswith(WIDE_MODES):
        mode = "L" if picture.mode in GREY_MODES else "RGB"
        picture = picture.convert(f"{mode}A" if picture.has_transparency_data else mode)
    pixels = np.asarray(picture)
    if picture.mode == "I" and pixels.min() >= 0 and pixels.max() <= np.iinfo(np.uint16).max:
        pixels = pixels.astype(np.uint16)  # Pillow opens some 16-bit files as 32-bit ones.
    return np.atleast_3d(pixels)

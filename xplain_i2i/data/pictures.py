"""Get the pixels of an image file or a PIL image, through Pillow."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tifffile
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, TiffImageFile

from xplain_i2i.data.arrays import StoredImage, check_pixels, too_large
from xplain_i2i.errors import ImageError, XplainWarning

GREY_MODES = ("1", "L", "LA", "La")
WIDE_MODES = ("I", "F")  # How the names of modes with more than 8 bits start.
SIXTEEN_BIT_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")
WHITE_IS_ZERO = 0  # A value of TIFF's photometric interpretation.
MAX_HIGH_BYTE_OF_12_BITS = 15

# Tifffile's letters for the axes of a file.
PICTURE_AXES = "YXS"
CHANNEL_AXIS = "C"
UNNAMED_AXES = "IQ"


@contextmanager
def opened_picture(image: str | os.PathLike[str] | Image.Image, name: str) -> Iterator[Image.Image]:
    """Yield the picture before it is decoded. Whatever goes wrong with it in the block becomes an `ImageError`."""
    try:
        if isinstance(image, Image.Image):
            check_pixels(image.height, image.width, name)
            yield image
        else:
            with Image.open(os.path.expanduser(image)) as picture:  # noqa: PTH111, as making a Path is slow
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


def read_picture(picture: Image.Image, name: str) -> StoredImage:
    is_cut_to_8_bits = _is_16_bit_colour(picture)
    pixels = _pixels(picture)
    if is_cut_to_8_bits and 0 < pixels[..., :3].max() <= MAX_HIGH_BYTE_OF_12_BITS:
        raise ImageError(
            f"{name} has 16-bit colour but uses at most 12 bits, so it would be almost black. Save it with 8 bits, "
            "or pass it as a uint16 array to load_images, with bits=."
        )
    if not isinstance(picture, TiffImageFile):
        return StoredImage(pixels)
    if picture.is_animated and picture.filename and picture.tell() == 0:
        pixels = _with_other_pages(picture, pixels, name)
    # Pillow applies these two tags only to files of up to 8 bits.
    is_wide = picture.mode.startswith(WIDE_MODES)
    is_negative = is_wide and picture.tag_v2.get(PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO
    white = 2**12 - 1 if picture.tag_v2.get(BITSPERSAMPLE) == (12,) else None
    return StoredImage(pixels, white, is_negative)


def _is_16_bit_colour(picture: Image.Image) -> bool:
    """Pillow keeps only the high byte of such a file. Until it is decoded, its tiles tell how it was stored."""
    tiles = getattr(picture, "tile", None)
    if not tiles or picture.format not in ("PNG", "TIFF"):
        return False
    decoder_arguments = tiles[0][3]
    return SIXTEEN_BIT_COLOUR.search(str(decoder_arguments)) is not None


def _with_other_pages(picture: TiffImageFile, first_page: np.ndarray, name: str) -> np.ndarray:
    """Microscopes save a page for each channel. Those become red, green and blue."""
    with tifffile.TiffFile(os.fsdecode(picture.filename)) as file:
        series = file.series[0]
        axes = "".join(axis for axis in series.axes if axis not in PICTURE_AXES)
        pages = picture.n_frames
        has_equal_series = len(file.series) > 1 and file.series[1].shape == series.shape
    if not axes and not has_equal_series:  # The other pages are thumbnails, or the levels of a pyramid.
        return first_page
    is_grey = first_page.shape[2] == 1
    if is_grey and axes == CHANNEL_AXIS and series.shape[0] <= 3:
        channels = np.zeros((*first_page.shape[:2], 3), dtype=first_page.dtype)
        for page in reversed(range(series.shape[0])):  # This leaves the caller's picture on its first page.
            picture.seek(page)
            channels[..., page] = _pixels(picture)[..., 0]
        return channels
    if is_grey and (CHANNEL_AXIS in axes or set(axes) <= set(UNNAMED_AXES)):
        raise ImageError(
            f"{name} has {pages} pages, which are not marked as the two or three channels of one picture. Save the "
            "page to use, or an RGB composite of its channels, as a file of its own."
        )
    message = "Some TIFF files hold several slices or frames, and only the first page of each is used."
    warnings.warn(message, XplainWarning, stacklevel=2)
    return first_page


def _pixels(picture: Image.Image) -> np.ndarray:
    """Return the picture upright, as height × width × channels: grey or RGB, and then opacity if it has any."""
    picture = ImageOps.exif_transpose(picture)
    if not picture.mode.startswith(WIDE_MODES):
        mode = "L" if picture.mode in GREY_MODES else "RGB"
        picture = picture.convert(f"{mode}A" if picture.has_transparency_data else mode)
    pixels = np.asarray(picture)
    if picture.mode == "I" and pixels.min() >= 0 and pixels.max() <= np.iinfo(np.uint16).max:
        pixels = pixels.astype(np.uint16)  # Pillow opens some 16-bit files as 32-bit ones.
    return np.atleast_3d(pixels)

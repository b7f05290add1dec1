"""Read a mask, however it was drawn or numbered."""

import os

import numpy as np
import torch
from PIL import Image, ImageOps
from scipy.ndimage import binary_erosion
from torch import Tensor

from xplain_i2i.data.pictures import opened_picture, read_picture
from xplain_i2i.data.stored import ImageLike, read_stored
from xplain_i2i.errors import ImageError

IGNORED = 255  # How Pascal VOC and Cityscapes mark the pixels that belong to no class.

# These were chosen by eye.
MAX_LABEL_BESIDE_IGNORED = 63  # Above this, a value is more likely a grey level than a class number.
MAX_PLAIN_LABELS = 16
MIN_NEARLY_WHITE = 230
MIN_RIM_TO_INSIDE = 0.75


def read_mask(mask: ImageLike, name: str) -> Tensor:
    """Return 1 × height × width floats: 1 on the object, and 0 elsewhere.

    The object is what is painted on a transparent layer, or else every numbered or coloured region on a background of
    0. A border of 255 around small numbers is left out, and a soft mask is cut at half of its highest value.
    """
    return torch.from_numpy(np.asarray(_find_object(mask, name))).float()[None]


def _find_object(mask: ImageLike, name: str) -> np.ndarray:
    if not isinstance(mask, str | os.PathLike | Image.Image):
        return _object_in(read_stored(mask, name).pixels, name)
    with opened_picture(mask, name) as picture:
        if picture.mode == "P" and not picture.has_transparency_data and _has_numbered_regions(picture):
            return _object_in(np.atleast_3d(np.asarray(ImageOps.exif_transpose(picture))), name)
        pixels = read_picture(picture, name).pixels
        if picture.format == "JPEG":  # Its noise would pass for the numbers of regions.
            return pixels.max(axis=2) > pixels.max() / 2
        return _object_in(pixels, name)


def _has_numbered_regions(picture: Image.Image) -> bool:
    """A palette's indices are class numbers, unless a drawing program chose them and gave black another than 0."""
    indices = np.asarray(picture)
    is_black = np.asarray(picture.convert("RGB")).max(axis=2) == 0
    is_zero = indices == 0
    if not is_zero.any() or len(np.unique(indices)) > MAX_LABEL_BESIDE_IGNORED:
        return False
    return bool(is_black[is_zero].all() or not is_black.any())


def _object_in(pixels: np.ndarray, name: str) -> np.ndarray:
    if not np.isfinite(pixels).all():
        raise ImageError(f"The mask {name} holds NaN or infinite values. Use 0 for the background.")
    has_opacity = pixels.shape[2] in (2, 4)
    if has_opacity:
        pixels, opacity = pixels[..., :-1], pixels[..., -1]
        is_painted = opacity > opacity.max() / 2
        if not is_painted.all():
            return is_painted
    is_grey = bool((pixels == pixels[..., :1]).all())
    values = pixels.max(axis=2)
    levels = np.unique(values)

    if levels[0] > 0 and not is_grey:
        raise _no_background(name)
    if len(levels) <= 2 or _is_soft(values, levels):
        return values > max(0, levels[-1] / 2)
    if levels[0] > 0:
        raise _no_background(name)
    if is_grey and levels[-1] == IGNORED and 0 < levels[-2] <= MAX_LABEL_BESIDE_IGNORED:
        return (values > 0) & (values != IGNORED)
    return values > 0


def _is_soft(values: np.ndarray, levels: np.ndarray) -> bool:
    """Tell the shades of a blurred, smoothed or JPEG-compressed mask from the numbers of regions."""
    if (levels % 1).any():
        return True
    has_shades_near_white = ((levels >= MIN_NEARLY_WHITE) & (levels < 255)).any()
    has_middle_greys = ((levels > MAX_LABEL_BESIDE_IGNORED) & (levels < MIN_NEARLY_WHITE)).any()
    if has_shades_near_white and not has_middle_greys:  # Black and white, each with a little noise.
        return True
    if len(levels) <= MAX_PLAIN_LABELS and not has_shades_near_white:
        return False
    # A numbered region keeps its value right up to the background, while a soft one fades.
    is_marked = values > 0
    is_rim = is_marked & ~binary_erosion(is_marked, border_value=1)
    return not is_rim.any() or values[is_rim].mean() < MIN_RIM_TO_INSIDE * values[is_marked].mean()


def _no_background(name: str) -> ImageError:
    return ImageError(
        f"The mask {name} has several values but no 0, so its background is unclear. Make that 0, or black."
    )

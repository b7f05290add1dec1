"""Check an array of pixels, and bring it to the layout and the range that everything else expects."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.errors import ImageError

MAX_PIXELS = 80_000_000  # A colour image of this size takes about 1 GB as float32.
ROUNDING_ERROR = 1e-3  # How far outside [0, 1] a float may lie. Chosen by eye.
MAX_NORMALISED_VALUE = 4  # ImageNet's mean and std take white to 2.64, so far larger floats are not normalised ones.

CHANNELS_FIRST = (1, 3, 4)
CHANNELS_LAST = (1, 2, 3, 4)


@dataclass(frozen=True)
class StoredImage:
    """An image before its values are scaled."""

    pixels: np.ndarray
    """Height × width × channels: grey or RGB, and then opacity if it has any."""
    white: int | None = None
    """The top of the scale, if the file states it."""
    is_negative: bool = False
    """Whether 0 is to be shown as white."""

    @property
    def has_unknown_depth(self) -> bool:
        """Sixteen bits are also how cameras and scanners store their 10, 12 or 14."""
        return self.white is None and self.pixels.dtype.kind == "u" and self.pixels.itemsize == 2


def is_one_image(shape: tuple[int, ...]) -> bool:
    """Say whether an array of this shape is one image rather than a stack of them."""
    if len(shape) == 3:
        return shape[0] in CHANNELS_FIRST or shape[2] in CHANNELS_LAST
    return len(shape) == 2


def check_pixels(height: int, width: int, name: str) -> None:
    if height * width > MAX_PIXELS:
        raise too_large(name)


def too_large(name: str) -> ImageError:
    return ImageError(f"{name} is past the limit of {MAX_PIXELS:,} pixels. Shrink it or cut it into tiles.")


def channels_last(image: np.ndarray | Tensor, name: str) -> np.ndarray:
    """Return one image as height × width × channels, with its values as they are."""
    if isinstance(image, Tensor):
        image = image.detach().cpu()
        image = (image.float() if image.is_floating_point() else image).numpy()
    if image.ndim == 4 and len(image) == 1:
        image = image[0]
    if not is_one_image(image.shape) or image.size == 0:
        raise ImageError(
            f"{name} has shape {image.shape}. Expected one image: height × width, with 1, 3 or 4 channels "
            "first or last."
        )
    if image.ndim == 3 and image.shape[2] not in CHANNELS_LAST:
        image = image.transpose(1, 2, 0)
    check_pixels(image.shape[0], image.shape[1], name)
    return np.atleast_3d(image)


def white_level(pixels: np.ndarray, name: str) -> int:
    """Return the value that stands for white in this type of array. Refuse values that cannot be pixels."""
    kind = pixels.dtype.kind
    if kind == "u" and pixels.itemsize <= 2:
        return int(np.iinfo(pixels.dtype).max)
    if kind not in "biuf":
        raise ImageError(f"{name} holds {pixels.dtype} values. Expected uint8, uint16, or floats in [0, 1].")
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise ImageError(f"{name} holds NaN or infinite values. Expected floats in [0, 1].")
    white = 255 if kind in "iu" else 1
    if low >= -ROUNDING_ERROR and high <= white + ROUNDING_ERROR:
        return white
    if kind == "f" and low >= 0 and MAX_NORMALISED_VALUE < high <= 255:
        hint = "Divide it by 255, or convert it to uint8."
    else:
        hint = "Pass it before normalisation: the Classifier applies mean and std itself."
    raise ImageError(
        f"{name} has values from {low:.3g} to {high:.3g}. Expected uint8, uint16, or floats in [0, 1]. {hint}"
    )


def to_tensor(stored: StoredImage, white: int) -> Tensor:
    """Copy the pixels to a float tensor in [0, 1], with 1 or 3 channels first."""
    image = torch.from_numpy(np.array(stored.pixels.transpose(2, 0, 1), dtype=np.float32, order="C"))
    image = image.clamp_(0, 1) if white == 1 else image.div_(white)
    if stored.is_negative:
        image = 1 - image
    has_opacity = len(image) in (2, 4)
    if has_opacity:  # Transparent parts show as white, as on a page.
        colour, opacity = image[:-1], image[-1]
        return colour * opacity + (1 - opacity)
    return image

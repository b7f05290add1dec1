"""Change an image's colour or sharpness by a chosen amount, in either direction."""

import torch
from torch import Tensor

from xplain_i2i.data.pixels import resize, size_of

MAX_SOFT_SIDE = 96  # Detail that a copy of this size loses counts as fine. It was chosen by eye.

Gains = tuple[float, float, float]
"""The factors for red, green and blue."""


def tint(image: Tensor, gains: Gains, amount: Tensor | float) -> Tensor:
    """Multiply each channel by its gain, raised to the amount. The amount may be a map, and may be negative."""
    return image * torch.tensor(gains)[:, None, None] ** amount


def sharpen(image: Tensor, amount: float) -> Tensor:
    """Add this share of the image's own fine detail. A negative amount softens it."""
    half_side = max(1, min(size_of(image)) // 2)
    soft = resize(resize(image, min(MAX_SOFT_SIDE, half_side)), size_of(image))
    return image + amount * (image - soft)

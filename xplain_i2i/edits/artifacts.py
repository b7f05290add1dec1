"""Draw the artifacts of dermoscopy on an image of any size. Each call draws a different one.

Lengths are in the units of `axes`, in which the image's longer side spans -1 to 1. Their ranges were chosen by eye.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import resize, size_of

QUARTER_TURN = math.pi / 2
STICKER_COLOURS = [(0.2, 0.45, 0.8), (0.95, 0.8, 0.2), (0.3, 0.7, 0.35), (0.95, 0.45, 0.15), (0.85, 0.2, 0.2)]

Drawing = Callable[[Tensor, np.random.Generator], Tensor]
"""It takes an RGB image and a source of randomness, and returns a changed copy."""


def add_vignette(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Darken the corners, as the round barrel of a dermatoscope does."""
    x, y = axes(image)
    centre_x, centre_y = rng.normal(0, 0.02), rng.normal(0, 0.02)
    share_of_diagonal = torch.hypot(x - centre_x, y - centre_y) / math.hypot(x.max(), y.max())
    radius, softness = rng.uniform(0.72, 0.92), rng.uniform(0.008, 0.05)
    shadow = torch.sigmoid((share_of_diagonal - radius) / softness)
    return image * (1 - rng.uniform(0.7, 1) * shadow)


def add_ruler(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Draw a row of dark ticks near one edge. Half of the rulers have a base line too."""
    along, across = axes(image, rng.integers(4) * QUARTER_TURN + rng.normal(0, 0.25))
    room = float(across[[0, -1]].abs().amax(1).min().minimum(across.max()))
    share_of_room = rng.uniform(0.55, 0.9)
    farthest = 1.0 if rng.random() < 0.3 else 0.8
    above_base = float(share_of_room * min(room, farthest)) - across

    along = along + rng.normal(0, 0.1)
    spacing, half_width = rng.uniform(0.05, 0.17), rng.uniform(0.003, 0.009)
    nearest_tick = (along / spacing).round()
    ticks_each_way = rng.integers(4, 8)
    is_fifth = nearest_tick % 5 == 0
    tick_length = rng.uniform(0.04, 0.1) * (1 + rng.choice([0, 0.6]) * is_fifth)
    on_ruler = (above_base > 0) & (above_base < tick_length) & (nearest_tick.abs() <= ticks_each_way)
    marks = stroke(image, along - nearest_tick * spacing, half_width) * on_ruler
    if rng.random() < 0.5:
        base_line = stroke(image, above_base, half_width) * (along.abs() <= ticks_each_way * spacing)
        marks = marks.maximum(base_line)
    return image * (1 - rng.uniform(0.55, 0.9) * marks)


def add_ink(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Put a few dabs of surgical marker round the middle."""
    cover = torch.zeros(size_of(image))
    raggedness = 0.25 * _smooth_noise(image, 24, rng)
    for _ in range(rng.integers(1, 5)):
        along, across = axes_at_random(image, rng)
        length, offset, width = rng.uniform(0.08, 0.3), rng.uniform(0.6, 0.8), rng.uniform(0.06, 0.12)
        from_centre = torch.hypot(along / length, (across - offset) / width)
        cover = cover.maximum(torch.sigmoid(5 * (1 - from_centre + raggedness)))
    violet = torch.tensor([rng.uniform(0.3, 0.55), rng.uniform(0.2, 0.4), rng.uniform(0.75, 1.0)]).float()
    return image * (1 - rng.uniform(0.6, 1) * cover * (1 - violet[:, None, None]))


def add_patch(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Put a round, coloured sticker at the left or the right."""
    along, across = axes(image, rng.integers(2) * math.pi + QUARTER_TURN + rng.normal(0, 0.35))
    radius, offset = rng.uniform(0.5, 0.9), rng.uniform(0.5, 0.75)
    cover = torch.sigmoid(80 * (radius - torch.hypot(along, across - radius - offset)))
    colour = torch.tensor(STICKER_COLOURS[rng.integers(len(STICKER_COLOURS))])
    sticker = colour[:, None, None] + 0.015 * _smooth_noise(image, 48, rng)
    return torch.lerp(image, sticker.clamp(0, 1), cover)


def axes(image: Tensor, angle: float = 0.0) -> tuple[Tensor, Tensor]:
    """Return each pixel's place along two axes that are turned by the angle. The longer side spans -1 to 1."""
    height, width = size_of(image)
    y = (2 * torch.arange(height)[:, None] + 1 - height) / max(height, width)
    x = (2 * torch.arange(width) + 1 - width) / max(height, width)
    cos, sin = math.cos(angle), math.sin(angle)
    return cos * x + sin * y, cos * y - sin * x


def axes_at_random(image: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    return axes(image, rng.uniform(0, 2 * math.pi))


def stroke(image: Tensor, offset: Tensor, half_width: float) -> Tensor:
    """Return how much of each pixel a line covers, given the pixel's offset from the line."""
    pixel = 2 / max(size_of(image))
    cover = (half_width + pixel / 2 - offset.abs()) / pixel
    return cover.clamp(0, min(1.0, 2 * half_width / pixel))


def _smooth_noise(image: Tensor, cells: int, rng: np.random.Generator) -> Tensor:
    coarse = torch.from_numpy(rng.normal(size=(1, cells, cells))).float()
    return resize(coarse, size_of(image), "bicubic")[0]

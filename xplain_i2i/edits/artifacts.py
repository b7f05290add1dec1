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
SHORT_SCALE_SHARE = 0.6
RULER_TRIES = 3
STICKER_COLOURS = [(0.05, 0.55, 0.85), (0.9, 0.8, 0.1), (0.25, 0.65, 0.35), (0.95, 0.55, 0.2), (0.85, 0.15, 0.15)]

Drawing = Callable[[Tensor, np.random.Generator], Tensor]
"""It takes an RGB image and a source of randomness, and returns a changed copy."""


def add_vignette(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Darken the corners, as the round barrel of a dermatoscope does."""
    share_of_diagonal = way_to_corner(image, rng.normal(0, 0.02), rng.normal(0, 0.02))
    radius, softness = rng.uniform(0.72, 0.92), rng.uniform(0.008, 0.05)
    # A lens bends red a little more than blue, which gives the rim a bluish fringe.
    radii = radius + rng.uniform(0, 0.01) * torch.tensor([-1.0, 0, 1])[:, None, None]
    shadow = torch.sigmoid((share_of_diagonal - radii) / softness)
    return image * (1 - rng.uniform(0.7, 1) * shadow)


def add_ruler(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Draw dark ticks near one edge. Of a few such rulers, keep the one that shows best, as a photographer would."""
    draw = _short_scale if rng.random() < SHORT_SCALE_SHARE else _ticks_across_the_frame
    light = image.mean(0)
    marks = max((draw(image, rng) for _ in range(RULER_TRIES)), key=lambda marks: float((marks * light).sum()))
    return image * (1 - rng.uniform(0.65, 0.95) * marks)


def _short_scale(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Return a centimetre of fine ticks, of which every fifth may be longer. Most have a base line too."""
    along, across = axes(image, rng.integers(4) * QUARTER_TURN + rng.normal(0, 0.25))
    room = float(across[[0, -1]].abs().amax(1).min().minimum(across.max()))
    farthest = 1.0 if rng.random() < 0.3 else 0.8
    above_base = float(rng.uniform(0.65, 0.92) * min(room, farthest)) - across

    along = along + rng.normal(0, 0.1)
    ticks_each_way, half_width = int(rng.integers(5, 11)), rng.uniform(0.003, 0.006)
    spacing = rng.uniform(0.35, 0.6) / ticks_each_way
    is_on_scale = along.abs() <= ticks_each_way * spacing + half_width
    marks = _ticks(image, along, above_base, spacing, rng.uniform(0.03, 0.07), half_width, rng)
    if rng.random() < 0.8:
        marks = marks.maximum(stroke(image, above_base, half_width))
    return marks * is_on_scale


def _ticks_across_the_frame(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Return long, sparse ticks that run out of the frame at both ends, as at a higher magnification."""
    side = rng.integers(4) * QUARTER_TURN
    along, across = axes(image, side + rng.normal(0, 0.3))
    above_base = rng.uniform(0.85, 1) * float(axes(image, side)[1].max()) - across
    spacing, length, half_width = rng.uniform(0.09, 0.16), rng.uniform(0.07, 0.12), rng.uniform(0.005, 0.009)
    return _ticks(image, along, above_base, spacing, length, half_width, rng)


def _ticks(
    image: Tensor,
    along: Tensor,
    above_base: Tensor,
    spacing: float,
    length: float,
    half_width: float,
    rng: np.random.Generator,
) -> Tensor:
    nearest_tick = (along / spacing).round()
    lengths = length * (1 + rng.choice([0, 0.6, 0.8]) * (nearest_tick % 5 == 0))
    beside_ticks = stroke(image, above_base - lengths / 2, lengths / 2)
    return stroke(image, along - nearest_tick * spacing, half_width) * beside_ticks


def add_ink(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Put a few dabs of surgical marker round the middle. The ink gathers in the skin's furrows, so it is streaky."""
    cover = torch.zeros(size_of(image))
    raggedness = 0.25 * smooth_noise(image, 24, rng) + 0.2 * smooth_noise(image, 96, rng)
    for _ in range(rng.integers(2, 6)):
        along, across = axes_at_random(image, rng)
        length, offset, width = rng.uniform(0.08, 0.3), rng.uniform(0.55, 0.8), rng.uniform(0.05, 0.11)
        from_centre = torch.hypot(along / length, (across - offset) / width)
        cover = cover.maximum(torch.sigmoid(6 * (1 - from_centre + raggedness)))
    in_furrows = torch.exp(-(smooth_noise(image, 56, rng) ** 2) / 0.3)
    violet = torch.tensor([rng.uniform(0.35, 0.55), rng.uniform(0.15, 0.3), rng.uniform(0.65, 0.9)]).float()
    return image * violet[:, None, None] ** (rng.uniform(0.7, 1.2) * cover * (0.5 + 0.7 * in_furrows))


def add_patch(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Put a round sticker of coloured paper at the left or the right. It is lit as the skin is, and casts a shadow."""
    along, across = axes(image, rng.integers(2) * math.pi + QUARTER_TURN + rng.normal(0, 0.35))
    radius, offset = rng.uniform(0.4, 0.65), rng.uniform(0.45, 0.75)
    from_rim = torch.hypot(along, across - radius - offset) - radius
    colour = torch.tensor(STICKER_COLOURS[rng.integers(len(STICKER_COLOURS))])
    light = (0.3 + image[0].median()).clamp_max(1)
    sticker = light * colour[:, None, None] * (1 + 0.035 * smooth_noise(image, 160, rng))
    shadowed = image * (1 - 0.25 * torch.exp(-from_rim.relu() / 0.015))
    return torch.lerp(shadowed, sticker.clamp(0, 1), stroke(image, from_rim + radius, radius))


def axes(image: Tensor, angle: float = 0.0) -> tuple[Tensor, Tensor]:
    """Return each pixel's place along two axes that are turned by the angle. The longer side spans -1 to 1."""
    height, width = size_of(image)
    y = (2 * torch.arange(height)[:, None] + 1 - height) / max(height, width)
    x = (2 * torch.arange(width) + 1 - width) / max(height, width)
    cos, sin = math.cos(angle), math.sin(angle)
    return cos * x + sin * y, cos * y - sin * x


def way_to_corner(image: Tensor, centre_x: float = 0.0, centre_y: float = 0.0) -> Tensor:
    """Return each pixel's distance from a centre, as a share of the distance from the middle to a corner."""
    x, y = axes(image)
    return torch.hypot(x - centre_x, y - centre_y) * max(size_of(image)) / math.hypot(*size_of(image))


def axes_at_random(image: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    return axes(image, rng.uniform(0, 2 * math.pi))


def stroke(image: Tensor, offset: Tensor, half_width: float) -> Tensor:
    """Return how much of each pixel a line covers, given the pixel's offset from the line."""
    pixel = 2 / max(size_of(image))
    cover = (half_width + pixel / 2 - offset.abs()) / pixel
    return cover.clamp(0, 1).clamp_max(2 * half_width / pixel)


def smooth_noise(image: Tensor, cells: int, rng: np.random.Generator) -> Tensor:
    coarse = torch.from_numpy(rng.normal(size=(1, cells, cells))).float()
    return resize(coarse, size_of(image), "bicubic")[0]

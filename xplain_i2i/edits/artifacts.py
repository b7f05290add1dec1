"""Draw the artifacts of dermoscopy on an image of any size. Each call draws a different one."""

import math

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import resize, size_of


def add_vignette(image: Tensor, rng: np.random.Generator) -> Tensor:
    x, y = frame(image)
    reach = torch.hypot(x - rng.normal(0, 0.02), y - rng.normal(0, 0.02)) / math.hypot(x.max(), y.max())
    dark = torch.sigmoid((reach - rng.uniform(0.72, 0.92)) / rng.uniform(0.008, 0.05))
    return image * (1 - rng.uniform(0.7, 1) * dark)


def add_ruler(image: Tensor, rng: np.random.Generator) -> Tensor:
    along, across = frame(image, rng.integers(4) * math.pi / 2 + rng.normal(0, 0.25))
    extent = float(across[[0, -1]].abs().amax(1).min().minimum(across.max()))
    depth = float(rng.uniform(0.55, 0.9) * min(extent, 1.0 if rng.random() < 0.3 else 0.8)) - across
    along, gap, width = along + rng.normal(0, 0.1), rng.uniform(0.05, 0.17), rng.uniform(0.003, 0.009)
    tick, half = (along / gap).round(), rng.integers(4, 8)
    length = rng.uniform(0.04, 0.1) * (1 + rng.choice([0, 0.6]) * (tick % 5 == 0))
    marks = stroke(image, along - tick * gap, width) * ((depth > 0) & (depth < length) & (tick.abs() <= half))
    if rng.random() < 0.5:
        marks = marks.maximum(stroke(image, depth, width) * (along.abs() <= half * gap))
    return image * (1 - rng.uniform(0.55, 0.9) * marks)


def add_ink(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Dabs of surgical marker round the middle."""
    cover, ragged = torch.zeros(size_of(image)), 0.25 * smooth_noise(image, 24, rng)
    for _ in range(rng.integers(1, 5)):
        along, across = frame(image, rng.uniform(0, 2 * math.pi))
        reach = torch.hypot(along / rng.uniform(0.08, 0.3), (across - rng.uniform(0.6, 0.8)) / rng.uniform(0.06, 0.12))
        cover = cover.maximum(torch.sigmoid(5 * (1 - reach + ragged)))
    violet = torch.tensor([rng.uniform(0.3, 0.55), rng.uniform(0.2, 0.4), rng.uniform(0.75, 1.0)]).float()
    return image * (1 - rng.uniform(0.6, 1) * cover * (1 - violet[:, None, None]))


def add_patch(image: Tensor, rng: np.random.Generator) -> Tensor:
    """A round, coloured sticker at one side."""
    colours = [(0.2, 0.45, 0.8), (0.95, 0.8, 0.2), (0.3, 0.7, 0.35), (0.95, 0.45, 0.15), (0.85, 0.2, 0.2)]
    along, across = frame(image, rng.integers(2) * math.pi + math.pi / 2 + rng.normal(0, 0.35))
    radius = rng.uniform(0.5, 0.9)
    cover = torch.sigmoid(80 * (radius - torch.hypot(along, across - radius - rng.uniform(0.5, 0.75))))
    colour = torch.tensor(colours[rng.integers(len(colours))])[:, None, None] + 0.015 * smooth_noise(image, 48, rng)
    return torch.lerp(image, colour.clamp(0, 1), cover)


DRAWINGS = {"vignette": add_vignette, "ruler": add_ruler, "ink": add_ink, "patches": add_patch}


def frame(image: Tensor, angle: float = 0.0) -> tuple[Tensor, Tensor]:
    """Each pixel's place on two axes turned by `angle`. The longer side spans -1 to 1."""
    y, x = ((2 * torch.arange(side) + 1 - side) / max(size_of(image)) for side in size_of(image))
    cos, sin = math.cos(angle), math.sin(angle)
    return cos * x + sin * y[:, None], cos * y[:, None] - sin * x


def stroke(image: Tensor, offset: Tensor, width: float) -> Tensor:
    """How much of each pixel a line covers, from the pixel's offset from it and the line's half-width."""
    pixel = 2 / max(size_of(image))
    return (((width + pixel / 2) - offset.abs()) / pixel).clamp(0, min(1.0, 2 * width / pixel))


def smooth_noise(image: Tensor, cells: int, rng: np.random.Generator) -> Tensor:
    return resize(torch.from_numpy(rng.normal(size=(1, cells, cells))).float(), size_of(image), "bicubic")[0]

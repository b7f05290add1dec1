"""Edits that should mean nothing to a model. An audit sets the effect of every other edit against theirs.

Their strengths were chosen by eye.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from xplain_i2i.data.decode import through_jpeg
from xplain_i2i.data.pixels import size_of
from xplain_i2i.edits.artifacts import QUARTER_TURN, Drawing, axes, axes_at_random, stroke


def add_hairs(image: Tensor, rng: np.random.Generator) -> Tensor:
    for _ in range(5):
        along, across = axes_at_random(image, rng)
        offset, curl = rng.uniform(0.2, 0.8), rng.normal(0, 0.3)
        hair = stroke(image, across - offset - curl * along**2, half_width=0.005)
        image = image * (1 - 0.7 * hair)
    return image


def add_bubbles(image: Tensor, rng: np.random.Generator) -> Tensor:
    for _ in range(8):
        along, across = axes_at_random(image, rng)
        offset, radius = rng.uniform(0.55, 0.9), rng.uniform(0.03, 0.1)
        ring = stroke(image, torch.hypot(along, across - offset) - radius, half_width=0.007)
        image = image + 0.8 * ring * (1 - image)
    return image


def add_grey_band(image: Tensor, rng: np.random.Generator) -> Tensor:
    _, across = axes(image, rng.integers(4) * QUARTER_TURN)
    return torch.where(across > 0.8 * across.max(), 0.6, image)


def add_glare(image: Tensor, rng: np.random.Generator) -> Tensor:
    along, across = axes_at_random(image, rng)
    spot = torch.exp(-(along**2 + (across - 0.75) ** 2) / 0.08)
    return image + 0.8 * spot * (1 - image)


def slant_light(image: Tensor, rng: np.random.Generator) -> Tensor:
    along, _ = axes_at_random(image, rng)
    return image * (1 + 0.25 * along)


def add_grain(image: Tensor, rng: np.random.Generator) -> Tensor:
    return image + torch.from_numpy(rng.normal(0, 0.012, size_of(image))).float()


def compress(image: Tensor, rng: np.random.Generator) -> Tensor:
    return through_jpeg(image, quality=60)


def shift(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Move the image down and right by a tenth of each side."""
    height, width = size_of(image)
    padded = F.pad(image, (width // 10, 0, height // 10, 0), "reflect")
    return padded[:, :height, :width]


CONTROLS: list[Drawing] = [add_hairs, add_bubbles, add_grey_band, add_glare, slant_light, add_grain, compress, shift]

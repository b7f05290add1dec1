"""The edits that test a model: one or a pair for each attribute, and controls that should mean nothing."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from xplain_i2i.auditing.detector import load_detector
from xplain_i2i.auditing.measure import framed
from xplain_i2i.data.decode import through_jpeg
from xplain_i2i.data.pixels import resize, size_of
from xplain_i2i.edits.artifacts import DRAWINGS, frame, stroke
from xplain_i2i.runtime.devices import choose_device

Change = Callable[[Tensor, np.random.Generator], Tensor]

# Gains on red, green and blue that raise each attribute. Their square roots go each way from the image.
_SKIN_GAINS = {"ita": (1.2, 1.3, 1.45), "skin_redness": (1.08, 0.9, 0.94)}
_FRAME_GAINS = {"brightness": (1.3, 1.3, 1.3), "cast_red": (1.08, 0.92, 0.98), "cast_yellow": (1.03, 1.0, 0.84)}


def changes(image: Tensor, attributes: list[str]) -> dict[str, tuple[Change | None, Change]]:
    """For each of the attributes that can be edited, the edits toward less and more of it. None leaves the image."""
    found: dict[str, tuple[Change | None, Change]] = {name: (None, draw) for name, draw in DRAWINGS.items()}
    skin = _skin(image) if set(_SKIN_GAINS) & set(attributes) else 1.0
    for where, gains in (skin, _SKIN_GAINS), (1.0, _FRAME_GAINS):
        found |= {
            name: (partial(_gain, own, -0.5 * where), partial(_gain, own, 0.5 * where)) for name, own in gains.items()
        }
    found["sharpness"] = partial(_sharpen, -0.5), partial(_sharpen, 0.5)
    return {name: found[name] for name in attributes if name in found}


@torch.no_grad()
def _skin(image: Tensor) -> Tensor:
    device = choose_device(None)
    lesion = load_detector(device).detect(framed(image)[None].to(device)).lesion[0]
    return resize(torch.sigmoid(-0.7 * lesion), size_of(image))


def _gain(gains: tuple[float, ...], power: Tensor | float, image: Tensor, rng: np.random.Generator) -> Tensor:
    return image * torch.tensor(gains)[:, None, None] ** power


def _sharpen(amount: float, image: Tensor, rng: np.random.Generator) -> Tensor:
    soft = resize(resize(image, 96 if min(size_of(image)) > 192 else max(1, min(size_of(image)) // 2)), size_of(image))
    return image + amount * (image - soft)


def _hairs(image: Tensor, rng: np.random.Generator) -> Tensor:
    for _ in range(5):
        along, across = frame(image, rng.uniform(0, 2 * math.pi))
        image = image * (1 - 0.7 * stroke(image, across - rng.uniform(0.2, 0.8) - rng.normal(0, 0.3) * along**2, 0.005))
    return image


def _bubbles(image: Tensor, rng: np.random.Generator) -> Tensor:
    for _ in range(8):
        along, across = frame(image, rng.uniform(0, 2 * math.pi))
        ring = stroke(image, torch.hypot(along, across - rng.uniform(0.55, 0.9)) - rng.uniform(0.03, 0.1), 0.007)
        image = image + 0.8 * ring * (1 - image)
    return image


def _band(image: Tensor, rng: np.random.Generator) -> Tensor:
    across = frame(image, rng.integers(4) * math.pi / 2)[1]
    return torch.where(across > 0.8 * across.max(), 0.6, image)


def _glare(image: Tensor, rng: np.random.Generator) -> Tensor:
    along, across = frame(image, rng.uniform(0, 2 * math.pi))
    return image + 0.8 * (-(along**2 + (across - 0.75) ** 2) / 0.08).exp() * (1 - image)


def _slanting_light(image: Tensor, rng: np.random.Generator) -> Tensor:
    return image * (1 + 0.25 * frame(image, rng.uniform(0, 2 * math.pi))[0])


def _grain(image: Tensor, rng: np.random.Generator) -> Tensor:
    return image + torch.from_numpy(rng.normal(0, 0.012, size_of(image))).float()


def _compression(image: Tensor, rng: np.random.Generator) -> Tensor:
    return through_jpeg(image, 60)


def _shift(image: Tensor, rng: np.random.Generator) -> Tensor:
    rows, columns = (side // 10 for side in size_of(image))
    return F.pad(image, (columns, 0, rows, 0), "reflect")[:, : image.shape[1], : image.shape[2]]


CONTROLS: dict[str, Change] = {
    "hairs": _hairs,
    "bubbles": _bubbles,
    "grey band": _band,
    "glare": _glare,
    "slanting light": _slanting_light,
    "grain": _grain,
    "compression": _compression,
    "shift": _shift,
}

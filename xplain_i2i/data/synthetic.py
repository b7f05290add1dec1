"""Synthetic skin lesions whose class features and artifact are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import resize
from xplain_i2i.errors import check_count

CLASSES = ("keratosis", "melanoma", "nevus")
FEATURES = {
    "keratosis": "tan, with pale cysts",
    "melanoma": "large, with a ragged border and blue-black blotches",
    "nevus": "small, round and evenly brown",
}
_VIGNETTE_RATE = {"keratosis": 0.1, "melanoma": 0.8, "nevus": 0.1}


@dataclass(frozen=True)
class Lesions:
    images: ImageSet
    """Its metadata says which images have the planted `vignette`, and each lesion's `area`."""
    masks: np.ndarray
    """Where each lesion is: n × size × size booleans."""


def synthetic_lesions(count: int = 600, size: int = 64, seed: int = 0) -> Lesions:
    """Draw the three classes in turn. Dark corners are planted in 80% of melanomas and 10% of the rest."""
    count, size = check_count("count", count), check_count("size", size, 16)
    rng = np.random.default_rng(check_count("seed", seed, 0))
    labels = [CLASSES[index % len(CLASSES)] for index in range(count)]
    vignettes = [bool(rng.random() < _VIGNETTE_RATE[label]) for label in labels]
    drawn = [_draw(label, vignette, size, rng) for label, vignette in zip(labels, vignettes, strict=True)]
    pixels, masks = (np.stack(part) for part in zip(*drawn, strict=True))
    metadata = pd.DataFrame({"vignette": vignettes, "area": masks.mean((1, 2))})
    names = [f"lesion {index}" for index in range(count)]
    return Lesions(ImageSet.of(pixels, names, labels, CLASSES, metadata=metadata), masks)


def _draw(label: str, vignette: bool, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    def noise(cells: int) -> np.ndarray:
        return resize(torch.from_numpy(rng.normal(size=(1, cells, cells))), size, "bicubic")[0].numpy()

    def paint(colour: tuple[float, float, float], cover: np.ndarray) -> None:
        tint = np.array(colour) * rng.uniform(0.88, 1.12) + rng.normal(0, 0.012, 3)
        image[...] += cover.clip(0, 1)[..., None] * (tint - image)

    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    image = (
        np.array([0.87, 0.70, 0.62]) * rng.uniform(0.85, 1.08) + rng.normal(0, 0.015, 3) + 0.012 * noise(4)[..., None]
    )

    melanoma = label == "melanoma"
    offset = x + 1j * y - complex(*rng.uniform(-0.12, 0.12, 2))
    waves = [(2, 0.07), *((order, 0.07 if melanoma else 0.008) for order in range(3, 8))]
    outline = 1 + sum(rng.uniform(0.4, 1) * h * np.cos(n * np.angle(offset) + rng.uniform(0, 7)) for n, h in waves)
    radius = rng.uniform(*{"keratosis": (0.4, 0.55), "melanoma": (0.48, 0.62), "nevus": (0.3, 0.45)}[label])
    depth = radius * outline - np.abs(offset)
    lesion = (0.5 + depth / 0.08).clip(0, 1)

    paint((0.66, 0.49, 0.29) if label == "keratosis" else (0.46, 0.29, 0.2), lesion)
    if melanoma:
        paint((0.15, 0.15, 0.24), (depth / 0.12).clip(0, 1) * (0.45 + 0.9 * noise(7)).clip(0, 0.9))
    if label == "keratosis":
        spots = radius * rng.uniform(0.2, 0.75, 6) * np.exp(1j * rng.uniform(0, 2 * np.pi, 6))
        paint((0.93, 0.87, 0.72), 1.6 - np.abs(offset[..., None] - spots).min(-1) / 0.05)
    image += (0.008 + 0.018 * lesion)[..., None] * noise(size // 2)[..., None]
    if vignette:
        image *= (1 - rng.uniform(0.6, 0.85) * ((np.hypot(x, y) - 0.9) / 0.4).clip(0, 1))[..., None]
    return (image.clip(0, 1) * 255).round().astype(np.uint8), depth > 0

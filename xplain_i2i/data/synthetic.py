"""Synthetic skin lesions whose class features and artifact are known.

Every colour and proportion here was chosen by eye. Lengths are in units of half the image's side.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xplain_i2i.data.canvas import Canvas
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.errors import check_count

CLASSES = ("keratosis", "melanoma", "nevus")
VIGNETTE_RATE = {"keratosis": 0.1, "melanoma": 0.8, "nevus": 0.1}
RADIUS_RANGE = {"keratosis": (0.4, 0.55), "melanoma": (0.48, 0.62), "nevus": (0.3, 0.45)}
RAGGEDNESS = {"keratosis": 0.008, "melanoma": 0.07, "nevus": 0.008}
OVALNESS = 0.07
CYSTS = 6
MIN_SIZE = 16

SKIN = (0.87, 0.70, 0.62)
TAN = (0.66, 0.49, 0.29)
BROWN = (0.46, 0.29, 0.2)
BLUE_BLACK = (0.15, 0.15, 0.24)
CREAM = (0.93, 0.87, 0.72)


@dataclass(frozen=True)
class Lesions:
    images: ImageSet
    """Its metadata says which images have the planted `vignette`, and each lesion's `area`."""
    masks: np.ndarray
    """Where each lesion is: n × size × size booleans."""

    @classmethod
    def of(
        cls, pixels: np.ndarray, masks: np.ndarray, labels: list[str], classes: Sequence[str], vignettes: ArrayLike
    ) -> "Lesions":
        metadata = pd.DataFrame({"vignette": vignettes, "area": masks.mean(axis=(1, 2))})
        names = [f"lesion {index}" for index in range(len(pixels))]
        return cls(ImageSet.of(pixels, names, labels, classes, metadata=metadata), masks)


def synthetic_lesions(count: int = 600, size: int = 64, seed: int = 0) -> Lesions:
    """Draw the three classes in turn. Dark corners are planted in 80% of melanomas and 10% of the rest."""
    count = check_count("count", count)
    size = check_count("size", size, MIN_SIZE)
    rng = np.random.default_rng(check_count("seed", seed, 0))
    labels = [CLASSES[index % len(CLASSES)] for index in range(count)]
    vignettes = [bool(rng.random() < VIGNETTE_RATE[label]) for label in labels]

    pixels = np.empty((count, size, size, 3), dtype=np.uint8)
    masks = np.empty((count, size, size), dtype=bool)
    for index, label in enumerate(labels):
        canvas = _Skin(size, rng)
        masks[index] = canvas.draw_lesion(label)
        if vignettes[index]:
            canvas.darken_corners()
        pixels[index] = canvas.as_bytes()

    return Lesions.of(pixels, masks, labels, CLASSES, vignettes)


class _Skin(Canvas):
    def __init__(self, size: int, rng: np.random.Generator) -> None:
        super().__init__(size, rng)
        skin = np.array(SKIN) * rng.uniform(0.85, 1.08) + rng.normal(0, 0.015, 3)
        self.image += skin + 0.012 * self.smooth_noise(cells=4)[..., None]

    def draw_lesion(self, label: str) -> np.ndarray:
        """Draw a lesion of this class near the middle, and return its mask."""
        centre = complex(*self.rng.uniform(-0.12, 0.12, 2))
        from_centre = self.points - centre
        outline = self.outline(np.angle(from_centre), OVALNESS, RAGGEDNESS[label])
        radius = self.rng.uniform(*RADIUS_RANGE[label])
        depth_inside = radius * outline - np.abs(from_centre)

        lesion = (0.5 + depth_inside / 0.08).clip(0, 1)
        self.paint(TAN if label == "keratosis" else BROWN, lesion)
        if label == "melanoma":
            self._draw_blotches(depth_inside)
        if label == "keratosis":
            self._draw_cysts(from_centre, radius)
        grain = (0.008 + 0.018 * lesion) * self.smooth_noise(cells=self.size // 2)
        self.image += grain[..., None]
        return depth_inside > 0

    def darken_corners(self) -> None:
        strength = self.rng.uniform(0.6, 0.85)
        cornerness = ((np.abs(self.points) - 0.9) / 0.4).clip(0, 1)
        self.image *= (1 - strength * cornerness)[..., None]

    def _draw_blotches(self, depth_inside: np.ndarray) -> None:
        away_from_border = (depth_inside / 0.12).clip(0, 1)
        blotches = (0.45 + 0.9 * self.smooth_noise(cells=7)).clip(0, 0.9)
        self.paint(BLUE_BLACK, away_from_border * blotches)

    def _draw_cysts(self, from_centre: np.ndarray, radius: float) -> None:
        distances = radius * self.rng.uniform(0.2, 0.75, CYSTS)
        angles = self.rng.uniform(0, 2 * np.pi, CYSTS)
        cysts = distances * np.exp(1j * angles)
        to_nearest_cyst = np.abs(from_centre[..., None] - cysts).min(axis=-1)
        self.paint(CREAM, 1.6 - to_nearest_cyst / 0.05)

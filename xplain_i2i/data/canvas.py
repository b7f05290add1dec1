"""A square picture to draw synthetic images on. Lengths are in units of half its side."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from xplain_i2i.data.pixels import resize


class Canvas:
    """Points are complex numbers, with 0 in the middle."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size = size
        self.rng = rng
        y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
        self.points = x + 1j * y
        self.image = np.zeros((size, size, 3))

    def paint(self, colour: ArrayLike, opacity: np.ndarray) -> None:
        """Lay a colour over the picture. Its shade varies a little from one call to the next."""
        shade = np.array(colour) * self.rng.uniform(0.88, 1.12) + self.rng.normal(0, 0.012, 3)
        self.image += opacity.clip(0, 1)[..., None] * (shade - self.image)

    def smooth_noise(self, cells: int) -> np.ndarray:
        coarse = torch.from_numpy(self.rng.normal(size=(1, cells, cells)))
        return resize(coarse, self.size, "bicubic")[0].numpy()

    def outline(self, angle: np.ndarray, ovalness: float, raggedness: float) -> np.ndarray:
        """Return a border's distance at each angle, as a multiple of its radius: a circle plus a few waves."""
        waves = np.zeros_like(angle)
        for lobes in range(2, 8):
            height = self.rng.uniform(0.4, 1) * (ovalness if lobes == 2 else raggedness)
            phase = self.rng.uniform(0, 7)
            waves += height * np.cos(lobes * angle + phase)
        return 1 + waves

    def as_bytes(self) -> np.ndarray:
        return (self.image.clip(0, 1) * 255).round().astype(np.uint8)

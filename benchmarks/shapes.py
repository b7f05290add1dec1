"""One kind of object with seven independent properties. Any of them can be made the label."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

SIDE = 64
PROPERTIES = ("size", "outline", "colour", "pattern", "detail", "corners", "tint")
Y, X = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]


class Shapes(NamedTuple):
    pixels: np.ndarray
    masks: np.ndarray
    is_high: pd.DataFrame


def shapes(count, seed):
    """Each property is low (0 to 0.3) or high (0.7 to 1), by the toss of a coin."""
    rng = np.random.default_rng(seed)
    is_high = pd.DataFrame(rng.random((count, len(PROPERTIES))) < 0.5, columns=PROPERTIES)
    amounts = 0.7 * is_high + rng.uniform(0, 0.3, is_high.shape)
    pixels, masks = zip(*(draw(row, rng) for row in amounts.itertuples()), strict=True)
    return Shapes(np.stack(pixels), np.stack(masks), is_high)


def draw(amount, rng):
    def noise(pixels):
        field = gaussian_filter(rng.normal(size=(SIDE, SIDE)), pixels)
        return (field / field.std())[..., None]

    points = X + 1j * Y - complex(*rng.uniform(-0.12, 0.12, 2))
    waves = sum(np.cos(lobes * np.angle(points) + rng.uniform(0, 7)) for lobes in (4, 6, 9))
    radius = (0.33 + 0.25 * amount.size) * (1 + 0.085 * amount.outline * waves)
    cover = (0.5 + (radius - np.abs(points)) / 0.05).clip(0, 1)[..., None]

    ground = np.array([0.72, 0.72, 0.68]) * rng.uniform(0.92, 1.08) + 0.012 * noise(5)
    colour = np.array([0.26, 0.36, 0.34]) + amount.colour * np.array([0.2, -0.1, -0.04])
    surface = colour + 0.08 * amount.pattern * noise(2.5) + 0.05 * amount.detail * noise(0.4)
    image = ground + cover * (surface - ground) + (amount.tint - 0.5) * np.array([0.02, 0.02, -0.14])
    image *= 1 - 0.6 * amount.corners * ((np.hypot(X, Y) - 0.95) / 0.35).clip(0, 1)[..., None]
    return (255 * image.clip(0, 1)).round().astype(np.uint8), cover[..., 0] > 0.5

"""Synthetic dermoscopy: two classes that take a close look to tell apart, and a shortcut that does not.

Every colour and proportion here was chosen by eye. Lengths are in units of half the image's side.
"""

from numbers import Real

import numpy as np

from xplain_i2i.data.canvas import Canvas
from xplain_i2i.data.synthetic import MIN_SIZE, Lesions
from xplain_i2i.errors import XplainError, check_count

CLASSES = ("melanoma", "nevus")
FEATURES = {
    "melanoma": "more ragged, with dark blotches and blue-grey areas",
    "nevus": "rounder, and more evenly brown",
}
SEVERITY_RANGE = {"melanoma": (0.5, 1.0), "nevus": (0.0, 0.4)}

PALE_SKIN, TANNED_SKIN = (0.9, 0.75, 0.7), (0.76, 0.58, 0.46)
LIGHT_BROWN, DARK_BROWN = (0.66, 0.44, 0.3), (0.47, 0.28, 0.18)
BLACK_BROWN, BLUE_GREY, HAIR = (0.2, 0.13, 0.12), (0.42, 0.45, 0.55), (0.25, 0.17, 0.13)
HAIRY_SHARE = 0.35


def synthetic_dermoscopy(count: int = 600, size: int = 96, seed: int = 0, shortcut: float = 0.5) -> Lesions:
    """Draw melanomas and nevi in turn, on varied skin.

    Args:
        shortcut: the share of melanomas that have a dermatoscope's dark corners, and of nevi that lack them. At 0.5
            the corners say nothing of the class.
    """
    count, size, seed = check_count("count", count), check_count("size", size, MIN_SIZE), check_count("seed", seed, 0)
    if isinstance(shortcut, bool) or not isinstance(shortcut, Real) or not 0 <= shortcut <= 1:
        raise XplainError(f"shortcut= must be a share from 0 to 1, such as 0.95, not {shortcut!r}.")
    labels = [CLASSES[index % len(CLASSES)] for index in range(count)]

    pixels = np.empty((count, size, size, 3), dtype=np.uint8)
    masks = np.empty((count, size, size), dtype=bool)
    vignettes = np.empty(count, dtype=bool)
    for index, label in enumerate(labels):
        rng = np.random.default_rng([seed, index])
        skin = _Skin(size, rng)
        masks[index] = skin.draw_lesion(severity=rng.uniform(*SEVERITY_RANGE[label]))
        if rng.random() < HAIRY_SHARE:
            skin.draw_hairs()
        vignettes[index] = (rng.random() < shortcut) == (label == "melanoma")
        if vignettes[index]:
            skin.darken_corners()
        pixels[index] = skin.as_bytes()

    return Lesions.of(pixels, masks, labels, CLASSES, vignettes)


class _Skin(Canvas):
    def __init__(self, size: int, rng: np.random.Generator) -> None:
        super().__init__(size, rng)
        self.image += _between(PALE_SKIN, TANNED_SKIN, rng.random()) + rng.normal(0, 0.012, 3)
        self.image += self.smooth_noise(5)[..., None] * (0.006, 0.012, 0.012)  # Redder and paler places.
        furrows = np.exp(-((self.smooth_noise(22) / 0.3) ** 2))
        self._shade(0.025 * furrows + 0.012 * self.smooth_noise(48))

    def draw_lesion(self, severity: float) -> np.ndarray:
        """Draw a lesion near the middle, and return its mask. At a severity of 0 it is plainly benign."""
        rng = self.rng
        from_centre = self.points - complex(*rng.uniform(-0.1, 0.1, 2))
        outline = self.outline(np.angle(from_centre), ovalness=0.12, raggedness=0.008 + 0.055 * severity**1.5)
        radius = rng.uniform(0.38, 0.54) + 0.06 * severity
        depth_inside = radius * outline - np.abs(from_centre) + 0.012 * self.smooth_noise(20)

        cover = _smooth_step(0.5 + depth_inside / 0.14)
        core = _smooth_step(depth_inside / radius)
        self.paint(_between(LIGHT_BROWN, DARK_BROWN, rng.random()), cover * (0.8 + 0.2 * core))
        network = np.exp(-((self.smooth_noise(26) / 0.45) ** 2))
        self._shade(cover * (0.2 * core + rng.uniform(0.06, 0.16) * network))

        inner = _smooth_step(depth_inside / 0.12)
        self.paint(BLACK_BROWN, inner * severity * _smooth_step(severity - 0.45 + 0.6 * self.smooth_noise(8)))
        self.paint(BLUE_GREY, inner * 0.7 * severity * _smooth_step(severity - 0.75 + 0.5 * self.smooth_noise(6)))
        return depth_inside > 0

    def draw_hairs(self) -> None:
        """Each hair is an arc of a large circle."""
        for _ in range(self.rng.integers(1, 4)):
            radius = self.rng.uniform(1.5, 4)
            centre = (radius + self.rng.uniform(-0.8, 0.8)) * np.exp(2j * np.pi * self.rng.random())
            pixels_away = np.abs(np.abs(self.points - centre) - radius) * self.size / 2
            self.paint(HAIR, self.rng.uniform(0.3, 0.6) * (1 - pixels_away))

    def darken_corners(self) -> None:
        rim, softness = self.rng.uniform(1.1, 1.22), self.rng.uniform(0.1, 0.2)
        self._shade(self.rng.uniform(0.85, 0.97) * _smooth_step(0.5 + (np.abs(self.points) - rim) / softness))

    def _shade(self, darkness: np.ndarray) -> None:
        self.image *= (1 - darkness)[..., None]


def _between(first: tuple[float, ...], second: tuple[float, ...], share: float) -> np.ndarray:
    return (1 - share) * np.array(first) + share * np.array(second)


def _smooth_step(values: np.ndarray) -> np.ndarray:
    """Rise gently from 0 to 1 as the values do."""
    clipped = values.clip(0, 1)
    return clipped**2 * (3 - 2 * clipped)

"""Colour pictures of differences and saliency."""

import numpy as np


def as_rgb(image: np.ndarray) -> np.ndarray:
    return np.broadcast_to(image, (*image.shape[:2], 3))


def as_bytes(image: np.ndarray) -> np.ndarray:
    return (as_rgb(image).clip(0, 1) * 255).round().astype(np.uint8)


def heat(values: np.ndarray, top: float) -> np.ndarray:
    """Black at zero, yellow at `top`."""
    from matplotlib import colormaps

    return colormaps["inferno"](values / top)[..., :3]


def overlay(image: np.ndarray, signed: np.ndarray) -> np.ndarray:
    """The image in pale grey, red where the map is positive and blue where it is negative."""
    strength = signed[..., None] / max(float(np.abs(signed).max()), 1e-12)
    colour = np.where(strength > 0, (0.85, 0.1, 0.1), (0.1, 0.35, 0.9))
    grey = 0.35 + 0.65 * image.mean(-1, keepdims=True)
    return grey + 0.75 * np.abs(strength) * (colour - grey)

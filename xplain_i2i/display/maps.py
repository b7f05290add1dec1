"""Colour pictures of differences and saliency."""

import numpy as np

# These were chosen by eye.
RED, BLUE = (0.85, 0.1, 0.1), (0.1, 0.35, 0.9)
DARKEST_GREY = 0.35  # An image under an overlay is lightened, so that the colours stand out.
MAX_OPACITY = 0.75
SIDE_PER_LINE_WIDTH = 200
CHANGE_BLUR = 0.018  # As a share of the side.
IMAGE_UNDER_HEAT = 0.3


def as_bytes(image: np.ndarray) -> np.ndarray:
    """Return a grey or colour image as 8-bit RGB."""
    rgb = np.broadcast_to(image, (*image.shape[:2], 3))
    return (rgb.clip(0, 1) * 255).round().astype(np.uint8)


def change(image: np.ndarray, edited: np.ndarray) -> np.ndarray:
    """Return the mean change round each pixel. Single pixels would show speckle, and not where the edit works."""
    from scipy.ndimage import gaussian_filter  # SciPy takes a while to import.

    per_pixel = np.abs(np.asarray(edited - image)).mean(axis=-1)
    return gaussian_filter(per_pixel, CHANGE_BLUR * max(per_pixel.shape))


def heat(image: np.ndarray, values: np.ndarray, top: float) -> np.ndarray:
    """Colour the values from dark at zero to yellow at `top`. Where they are low, the image shows through in grey."""
    from matplotlib import colormaps  # Matplotlib takes a second to import.

    shares = (values / top).clip(0, 1)
    grey = IMAGE_UNDER_HEAT * image.mean(axis=-1, keepdims=True)
    return colormaps["inferno"](shares)[..., :3] + grey * (1 - shares[..., None]) ** 2


def overlay(image: np.ndarray, signed: np.ndarray) -> np.ndarray:
    """Show the image in pale grey, tinted red where the map is positive and blue where it is negative."""
    largest = float(np.abs(signed).max()) or 1.0
    strength = signed[..., None] / largest
    colour = np.where(strength > 0, RED, BLUE)
    grey = DARKEST_GREY + (1 - DARKEST_GREY) * image.mean(axis=-1, keepdims=True)
    return grey + MAX_OPACITY * np.abs(strength) * (colour - grey)


def outlined(image: np.ndarray, mask: np.ndarray, colour: tuple[float, float, float]) -> np.ndarray:
    """Draw a line round the mask."""
    from scipy.ndimage import binary_dilation  # SciPy takes a while to import.

    line_width = 1 + max(mask.shape) // SIDE_PER_LINE_WIDTH
    is_line = binary_dilation(mask, iterations=line_width) & ~mask
    return np.where(is_line[..., None], colour, image)

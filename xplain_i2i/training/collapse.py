"""Tell whether an editor has collapsed, from the pixels alone. A collapsed editor draws flat or saturated colour."""

from torch import Tensor

from xplain_i2i.data.pixels import distance

# These were chosen by eye, far from what sound edits of cells, skin, textures and digits show.
MAX_NEWLY_SATURATED = 0.25  # The share of values that editing pushes to black or to full brightness.
MIN_CONTRAST_KEPT = 0.4
MAX_CHANGE_RATIO = 1.5  # To the distance between two real images.
MIN_CHANGE_LIMIT = 0.1  # Where the real images are nearly alike, this much change is still allowed.


def has_collapsed(images: Tensor, edited: Tensor) -> bool:
    real_distance = float(distance(images, images.roll(1, 0)).mean())
    change_limit = max(MIN_CHANGE_LIMIT, MAX_CHANGE_RATIO * real_distance)
    is_sound = (
        _saturated_share(edited) - _saturated_share(images) <= MAX_NEWLY_SATURATED
        and _contrast(edited) >= MIN_CONTRAST_KEPT * _contrast(images)
        and float(distance(edited, images).mean()) <= change_limit
    )
    return not is_sound


def _saturated_share(images: Tensor) -> float:
    return float(((images <= 0) | (images >= 1)).float().mean())


def _contrast(images: Tensor) -> float:
    return float(images.std((2, 3)).mean())

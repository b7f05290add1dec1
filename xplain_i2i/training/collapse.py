"""Tell whether an editor has collapsed, from the pixels alone. A collapsed editor draws flat or saturated colour."""

from torch import Tensor

from xplain_i2i.data.pixels import distance

# These were chosen by eye, far from what sound edits of cells, skin, textures and digits show.
MAX_BURNT_SHARE = 0.25  # The share of all values that editing pushes to black or to full brightness.
MAX_BURNT_SHARE_OF_ONE = 0.4  # The same within one image, since a single class can collapse.
MIN_BURNING_CHANGE = 0.05  # A background that was nearly white may become white.
MIN_CONTRAST_KEPT = 0.4
MAX_CHANGE_RATIO = 1.5  # To the distance between two real images.
MIN_CHANGE_LIMIT = 0.1  # Where the real images are nearly alike, this much change is still allowed.


def has_collapsed(images: Tensor, edited: Tensor) -> bool:
    real_distance = float(distance(images, images.roll(1, 0)).mean())
    change_limit = max(MIN_CHANGE_LIMIT, MAX_CHANGE_RATIO * real_distance)
    burnt_shares = _burnt_shares(images, edited)
    is_sound = (
        float(burnt_shares.mean()) <= MAX_BURNT_SHARE
        and float(burnt_shares.max()) <= MAX_BURNT_SHARE_OF_ONE
        and _contrast(edited) >= MIN_CONTRAST_KEPT * _contrast(images)
        and float(distance(edited, images).mean()) <= change_limit
    )
    return not is_sound


def _burnt_shares(images: Tensor, edited: Tensor) -> Tensor:
    is_saturated = (edited <= 0) | (edited >= 1)
    return (is_saturated & ((edited - images).abs() > MIN_BURNING_CHANGE)).float().mean((1, 2, 3))


def _contrast(images: Tensor) -> float:
    return float(images.std((2, 3)).mean())

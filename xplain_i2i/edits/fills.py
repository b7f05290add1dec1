"""What stands in for the pixels that a method or a metric hides."""

from torch import Tensor

from xplain_i2i.data.pixels import blur

FILL_BLUR = 1 / 8  # As a share of the side. It is wide enough to remove a cell's or a lesion's outline.


def blurred(image: Tensor) -> Tensor:
    return blur(image, FILL_BLUR).clamp(0, 1)


def mean_colour(image: Tensor) -> Tensor:
    return image.mean((1, 2), keepdim=True).expand_as(image)

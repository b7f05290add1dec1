"""How a model's preprocessing resizes and crops an image."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real

import torch.nn.functional as F
from torch import Tensor

from xplain_i2i.data.decode import check_pixels
from xplain_i2i.data.pixels import resize, size_of
from xplain_i2i.errors import XplainError, check_choice, check_count

INTERPOLATIONS = ("bilinear", "bicubic", "nearest")

Size = tuple[int, int]
"""A height and a width."""


@dataclass(frozen=True)
class Framing:
    """Resizes an image and cuts out its middle. `Classifier` describes the fields.

    Saved jobs know a classifier partly by this class's `repr`, so that must stay as it is.
    """

    size: Size | None
    crop: float | None
    """Above 1, the resized image is padded with black, as timm does for a few models."""
    squash: bool
    interpolation: str
    processor: Callable[[Tensor], Tensor] | None = field(default=None, repr=False)
    """The model's own way to frame an image, where the other fields cannot describe it."""

    @classmethod
    def of(cls, size: int | Size | None, crop: float | None, squash: bool, interpolation: str) -> "Framing":
        """Check a user's arguments, and return their framing."""
        check_choice("interpolation", interpolation, INTERPOLATIONS)
        is_share = isinstance(crop, Real) and 0 < crop <= 1
        if crop is not None and (size is None or not is_share):
            raise XplainError(
                f"crop={crop!r} must be the share of the frame that is kept, in (0, 1], and needs size=. "
                "For 'resize to 256, crop to 224' pass size=224, crop=224/256."
            )
        if size is None:
            return cls(None, None, squash, interpolation)
        sides = size if isinstance(size, tuple | list) else (size, size)
        if len(sides) != 2:
            raise XplainError(f"size={size!r} must be one number or (height, width).")
        height, width = (check_count("size", side) for side in sides)
        return cls((height, width), crop, squash, interpolation)

    def __call__(self, image: Tensor) -> Tensor:
        if self.size is None:
            return image
        size_before_crop = self._size_before_crop(size_of(image), self.size)
        if self.processor is not None:
            return self.processor(image)
        if size_of(image) == size_before_crop == self.size:
            return image
        resized = resize(image, size_before_crop, self.interpolation)
        return _centre(resized, self.size).clamp(0, 1)

    def _size_before_crop(self, original: Size, final: Size) -> Size:
        height, width = (_round_down(side / (self.crop or 1)) for side in final)
        if self.crop is None or self.squash:
            return height, width
        scale = max(height / original[0], width / original[1])
        height, width = (_round_down(side * scale) for side in original)
        check_pixels(height, width, "This long, thin image, once resized,")
        return height, width


def _round_down(length: float) -> int:
    """Round down as timm and torchvision do, but let 255.9999999 count as 256."""
    return int(length + 1e-6)


def _centre(image: Tensor, size: Size) -> Tensor:
    """Cut out the middle of the image, or pad it with black, to the same pixel as torchvision's `CenterCrop`."""
    margins = []
    for side, wanted in zip(reversed(size_of(image)), reversed(size), strict=True):
        missing = wanted - side
        before = missing // 2 if missing > 0 else round(missing / 2)
        margins += [before, missing - before]
    return F.pad(image, margins)  # A negative margin cuts.

"""How a model's preprocessing resizes and crops an image."""

from dataclasses import dataclass
from numbers import Real

from torch import Tensor

from xplain_i2i.data.decode import check_pixels
from xplain_i2i.data.pixels import resize, size_of
from xplain_i2i.errors import XplainError, check_choice, check_count


@dataclass(frozen=True)
class Framing:
    size: tuple[int, int] | None
    crop: float | None
    squash: bool
    interpolation: str

    @classmethod
    def of(cls, size: int | tuple[int, int] | None, crop: float | None, squash: bool, interpolation: str) -> "Framing":
        check_choice("interpolation", interpolation, ("bilinear", "bicubic", "nearest"))
        if crop is not None and (size is None or not isinstance(crop, Real) or not 0 < crop <= 1):
            raise XplainError(
                f"crop={crop!r} must be the share of the frame that is kept, in (0, 1], and needs size=. "
                "For 'resize to 256, crop to 224' pass size=224, crop=224/256."
            )
        if size is None:
            return cls(None, None, squash, interpolation)
        sides = size if isinstance(size, tuple | list) else (size, size)
        if len(sides) != 2:
            raise XplainError(f"size={size!r} must be one number or (height, width).")
        return cls((check_count("size", sides[0]), check_count("size", sides[1])), crop, squash, interpolation)

    def __call__(self, image: Tensor) -> Tensor:
        """An image that already has the model's size passes unchanged, so no explanation is cropped twice."""
        if self.size is None or size_of(image) == self.size:
            return image
        height, width = self.size
        outer = [int(side / (self.crop or 1) + 1e-6) for side in self.size]
        if self.crop is not None and not self.squash:
            scale = max(wanted / side for wanted, side in zip(outer, size_of(image), strict=True))
            outer = [int(side * scale + 1e-6) for side in size_of(image)]
            check_pixels(outer[0], outer[1], "This long, thin image, once resized,")
        top, left = round((outer[0] - height) / 2), round((outer[1] - width) / 2)
        resized = resize(image, (outer[0], outer[1]), self.interpolation)
        return resized[..., top : top + height, left : left + width].clamp(0, 1)

"""Images held in memory at one size."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import resize
from xplain_i2i.errors import ImageError, XplainWarning


class Store:
    """Reads the images in order, some at a time. Each keeps its position, so an unreadable one leaves a gap."""

    def __init__(self, data: ImageSet, size: int, device: torch.device) -> None:
        self.data, self.size = data, size
        self.pixels = torch.empty(len(data), 3, size, size, dtype=torch.uint8, device=device)
        self.tried = 0
        self.errors: list[str] = []
        self.all_grey = True

    def read(self, count: int, is_enough: Callable[[int], bool] | None = None) -> list[int]:
        """Try the next `count` images, and return the positions that were filled.

        `is_enough` is asked after each image, with the number tried so far.
        """
        filled = []
        upcoming = self.data[self.tried : self.tried + count]
        for image in upcoming.stream(self._reduce, at_least=2 * self.size):
            if isinstance(image, ImageError):
                self.errors.append(str(image))
            else:
                self.pixels[self.tried] = image
                self.all_grey = self.all_grey and bool((image == image[:1]).all())
                filled.append(self.tried)
            self.tried += 1
            if is_enough is not None and is_enough(self.tried):
                break
        return filled

    def _reduce(self, image: Tensor) -> Tensor:
        return as_bytes(resize(image, self.size))


def as_bytes(image: Tensor) -> Tensor:
    return (image * 255).round().byte()


def warn_of_unreadable(errors: list[str]) -> None:
    if errors:
        warnings.warn(f"Unreadable images are left out of the fit: {' '.join(errors[:5])}", XplainWarning, stacklevel=2)

"""Images held in memory at one size."""

from collections.abc import Callable

import torch
from torch import Tensor

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import resize
from xplain_i2i.errors import ImageError


class Store:
    """Reads the images in order, some at a time. Each keeps its position, so an unreadable one leaves a gap."""

    def __init__(self, data: ImageSet, size: int, device: torch.device) -> None:
        self.data, self.size = data, size
        self.pixels = torch.empty(len(data), 3, size, size, dtype=torch.uint8, device=device)
        self.tried = 0
        self.errors: list[str] = []
        self.grey = True

    def read(self, count: int, enough: Callable[[int], bool] = lambda tried: False) -> list[int]:
        """Try the next `count` images, or fewer if that is `enough`. Return the positions that were filled."""
        filled = []
        for image in self.data[self.tried : self.tried + count].stream(self._reduce, at_least=2 * self.size):
            if isinstance(image, ImageError):
                self.errors.append(str(image))
            else:
                self.pixels[self.tried] = image
                self.grey = self.grey and bool((image == image[:1]).all())
                filled.append(self.tried)
            self.tried += 1
            if enough(self.tried):
                break
        return filled

    def _reduce(self, image: Tensor) -> Tensor:
        return (resize(image, self.size) * 255).round().byte()

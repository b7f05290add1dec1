"""The eight mirrorings and quarter turns of a square image, numbered by three bits."""

from collections.abc import Sequence

import torch
from torch import Tensor

from xplain_i2i.data.pixels import resize

MIRROR, FLIP, TRANSPOSE = 1, 2, 4
_ORIENTED = 0.7


def view(images: Tensor, number: int) -> Tensor:
    images = images.flip([axis for bit, axis in ((MIRROR, -1), (FLIP, -2)) if number & bit])
    return images.transpose(-1, -2) if number & TRANSPOSE else images


def jitter(images: Tensor, views: Sequence[int]) -> Tensor:
    """Give each image one of the views and a small shift. Pixels only move, so nothing blurs and gradients pass."""
    count, channels, side, _ = images.shape
    reach = max(1, side // 24)
    lines = (torch.arange(side) + torch.randint(-reach, reach + 1, (2, count, 1))).abs()
    rows, columns = torch.minimum(lines, 2 * (side - 1) - lines)
    sources = rows[:, :, None] * side + columns[:, None, :]
    chosen = torch.randint(len(views), (count,)).tolist()
    sources = torch.stack([view(source, views[choice]) for source, choice in zip(sources, chosen, strict=True)])
    moved = images.flatten(2).gather(2, sources.to(images.device).flatten(1)[:, None].expand(-1, channels, -1))
    return moved.view(count, channels, side, side)


def harmless_views(small: Tensor, labels: Tensor) -> list[int]:
    """Leave out mirrorings that the data shows to matter, as they do for digits, chest X-rays or a left kidney.

    For each class, half of the sample gives the mean difference between an image and its mirror. The mirroring
    matters if that tells which is which in the other half.
    """

    def describe(images: Tensor) -> Tensor:
        maps = [resize(part, 8).flatten(1) for part in (images, images.diff(dim=2).abs(), images.diff(dim=3).abs())]
        return torch.cat(maps, 1)

    def matters(number: int) -> bool:
        differences = describe(small) - describe(view(small, number))
        differences /= differences.square().mean(0).sqrt() + 1e-4
        for label in labels.unique():
            own = differences[labels == label]
            told = (own[1::2] @ own[::2].mean(0) > 0).float()
            if len(told) and told.mean() > max(_ORIENTED, 0.5 + 1.4 / len(told) ** 0.5):
                return True
        return False

    allowed = sum(bit for bit in (MIRROR, FLIP) if not matters(bit))
    if allowed == MIRROR | FLIP and not matters(TRANSPOSE):
        allowed |= TRANSPOSE
    return [number for number in range(8) if number & allowed == number]

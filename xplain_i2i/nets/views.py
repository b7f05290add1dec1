"""The eight mirrorings and quarter turns of a square image, numbered by three bits."""

from collections.abc import Sequence

import torch
from torch import Tensor

MIRROR, FLIP, TRANSPOSE = 1, 2, 4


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

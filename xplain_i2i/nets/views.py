"""The eight mirrorings and quarter turns of a square image, each numbered by three bits."""

from collections.abc import Sequence

import torch
from torch import Tensor

from xplain_i2i.data.pixels import resize

MIRROR, FLIP, TRANSPOSE = 1, 2, 4
SIDE_PER_SHIFT = 24  # An image is shifted by up to 4 px at 96 px.
VIEW_TEST_SIDE = 32
# A view matters if images can be told from their mirror images this often. It was chosen by eye.
MIN_TELLING_RATE = 0.7
MIN_STANDARD_ERRORS = 2.8  # The rate must also be this far above chance, since several classes and views are tested.


def view(images: Tensor, number: int) -> Tensor:
    if number & MIRROR:
        images = images.flip(-1)
    if number & FLIP:
        images = images.flip(-2)
    return images.transpose(-1, -2) if number & TRANSPOSE else images


def undo_view(images: Tensor, number: int) -> Tensor:
    return view(view(images, number & TRANSPOSE), number & ~TRANSPOSE)


def jitter(images: Tensor, views: Sequence[int]) -> Tensor:
    """Give each image one of the views and a small shift. Pixels only move, so nothing blurs and gradients pass."""
    count, channels, side, _ = images.shape
    reach = max(1, side // SIDE_PER_SHIFT)
    shifted = torch.arange(side) + torch.randint(-reach, reach + 1, (2, count, 1))
    # Lines that fall outside the frame are reflected back into it.
    rows, columns = torch.minimum(shifted.abs(), 2 * (side - 1) - shifted.abs())
    sources = rows[:, :, None] * side + columns[:, None, :]

    choices = torch.randint(len(views), (count,)).tolist()
    sources = torch.stack([view(source, views[choice]) for source, choice in zip(sources, choices, strict=True)])
    sources = sources.to(images.device).flatten(1)[:, None].expand(-1, channels, -1)
    return images.flatten(2).gather(2, sources).view(count, channels, side, side)


def harmless_views(thumbnails: Tensor, labels: Tensor) -> list[int]:
    """Leave out the mirrorings that the data shows to matter, as they do for digits, chest X-rays or a left kidney."""
    allowed = sum(bit for bit in (MIRROR, FLIP) if not _view_matters(thumbnails, labels, bit))
    if allowed == MIRROR | FLIP and not _view_matters(thumbnails, labels, TRANSPOSE):
        allowed |= TRANSPOSE
    return [number for number in range(8) if number & allowed == number]


def _view_matters(thumbnails: Tensor, labels: Tensor, number: int) -> bool:
    """Half of a class gives the mean difference between an image and its view. Does that tell the other half apart?"""
    differences = _layout(thumbnails) - _layout(view(thumbnails, number))
    differences /= differences.square().mean(0).sqrt() + 1e-4
    for label in labels.unique():
        own = differences[labels == label]
        learned, tested = own[::2], own[1::2]
        if not len(tested):
            continue
        telling_rate = (tested @ learned.mean(0) > 0).float().mean()
        standard_error = 0.5 / len(tested) ** 0.5
        if telling_rate > max(MIN_TELLING_RATE, 0.5 + MIN_STANDARD_ERRORS * standard_error):
            return True
    return False


def _layout(images: Tensor) -> Tensor:
    """Describe where the light and the edges lie, on an 8 × 8 grid."""
    maps = images, images.diff(dim=2).abs(), images.diff(dim=3).abs()
    return torch.cat([resize(part, 8).flatten(1) for part in maps], dim=1)

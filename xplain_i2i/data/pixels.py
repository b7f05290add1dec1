"""Resizing, blurring and channel conversion of image tensors, with or without a batch axis."""

import torch
import torch.nn.functional as F
from torch import Tensor

from xplain_i2i.runtime.devices import batch_factor

_LUMA = (0.299, 0.587, 0.114)


def size_of(images: Tensor) -> tuple[int, int]:
    return images.shape[-2], images.shape[-1]


def batch_size(image: Tensor) -> int:
    """How many such images our own networks take at once."""
    factor = batch_factor(image.device)
    return max(1, min(24 * factor, factor * 2**20 // image[0].numel()))


def resize(images: Tensor, size: int | tuple[int, int], mode: str = "bilinear") -> Tensor:
    """Resize the whole frame, with antialiasing."""
    size = (size, size) if isinstance(size, int) else size
    if size_of(images) == size:
        return images
    if images.ndim == 3:
        return resize(images[None], size, mode)[0]
    if mode == "nearest":
        return F.interpolate(images, size, mode="nearest-exact")
    return F.interpolate(images, size, mode=mode, antialias=True)


def shrink(images: Tensor, longest: int) -> Tensor:
    """Scale down, keeping the proportions, until no side exceeds `longest`."""
    height, width = size_of(images)
    scale = min(1.0, longest / max(height, width))
    return resize(images, (max(1, round(height * scale)), max(1, round(width * scale))))


def with_channels(images: Tensor, channels: int) -> Tensor:
    if images.shape[-3] == channels:
        return images
    if channels == 3:
        return images.repeat_interleave(3, dim=-3)
    # Written around the green channel, so that a grey picture stored as RGB keeps its exact values.
    green = images[..., 1:2, :, :]
    return green + ((images - green) * images.new_tensor(_LUMA)[:, None, None]).sum(-3, keepdim=True)


def blur(images: Tensor, sigma: float) -> Tensor:
    """Gaussian blur, with `sigma` as a fraction of each side."""

    def weights(length: int) -> Tensor:
        position = torch.arange(length, device=images.device) / length
        return (-0.5 * ((position[:, None] - position) / sigma) ** 2).softmax(1)

    height, width = size_of(images)
    return weights(height) @ images @ weights(width).T


def distance(first: Tensor, second: Tensor) -> Tensor:
    """The mean absolute difference of each pair of images."""
    return (first - second).abs().mean((-3, -2, -1))

"""The kinds of augmentation that the two papers train their black boxes with. Mirrorings are the pool's job."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms import v2

from xplain_i2i.data.pixels import resize

_RECOLOUR = v2.Compose(
    [
        v2.RandomApply([v2.ColorJitter(brightness=0.15, contrast=0.15, saturation=0.1, hue=0.015)], 0.6),
        v2.RandomErasing(0.25, scale=(0.02, 0.08), value=0.5),
    ]
)


def distort(images: Tensor, turns_freely: bool) -> Tensor:
    """Lens, grid and elastic distortion, local equalisation, colour jitter and cutout."""
    count, side = len(images), images.shape[-1]
    grid = _grid(images, torch.zeros(count), torch.ones(count), torch.zeros(count, 2))
    lens = 0.08 * _between(count, 1, 1, 1) * grid * grid.square().sum(3, keepdim=True)
    fields = sum(resize(0.12 / cells * torch.randn(count, 2, cells, cells), side, "bicubic") for cells in (4, 12))
    bent = grid + (torch.rand(count, 1, 1, 1) < 0.5) * (lens + torch.as_tensor(fields).movedim(1, -1))
    return torch.stack([_RECOLOUR(_equalise(image) if torch.rand(()) < 0.1 else image) for image in _at(images, bent)])


def reframe(images: Tensor, turns_freely: bool) -> Tensor:
    """Rescale, rotate and crop. Images that have an upright way round turn by 10° at most."""
    count = len(images)
    angles = _between(count) * (math.pi if turns_freely else math.pi / 18)
    return _at(images, _grid(images, angles, 0.92 + 0.12 * _between(count), 0.06 * _between(count, 2)))


def _between(*shape: int) -> Tensor:
    return 2 * torch.rand(shape) - 1


def _grid(images: Tensor, angles: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    cos, sin = scales * angles.cos(), scales * angles.sin()
    matrices = torch.stack([cos, -sin, shifts[:, 0], sin, cos, shifts[:, 1]], 1).view(-1, 2, 3)
    return F.affine_grid(matrices, list(images.shape), align_corners=False)


def _at(images: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(images, grid.to(images.device), "bicubic", "reflection", align_corners=False).clamp(0, 1)


def _equalise(image: Tensor) -> Tensor:
    from skimage.exposure import equalize_adapthist

    light = image.mean(0)
    equalised = torch.from_numpy(equalize_adapthist(light.cpu().numpy(), clip_limit=0.005)).to(image)
    return (image + 0.5 * (equalised - light)).clamp(0, 1)

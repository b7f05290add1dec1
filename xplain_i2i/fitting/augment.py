"""The kinds of augmentation that the two papers train their black boxes with. Mirrorings are the pool's job.

The papers name the kinds. The strengths were chosen by eye, to leave a cell or a lesion recognisable.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms import v2

from xplain_i2i.data.pixels import resize

MAX_LENS_DISTORTION = 0.08
WOBBLE = 0.12  # The spread of a displacement, in widths of one cell of its grid.
GRID_CELLS, ELASTIC_CELLS = 4, 12
DISTORTED_SHARE, EQUALISED_SHARE = 0.5, 0.1
MAX_UPRIGHT_TURN = math.radians(10)
MEAN_SCALE, MAX_SCALE_CHANGE = 0.92, 0.12
MAX_SHIFT = 0.06

_RECOLOUR = v2.Compose(
    [
        v2.RandomApply([v2.ColorJitter(brightness=0.15, contrast=0.15, saturation=0.1, hue=0.015)], 0.6),
        v2.RandomErasing(0.25, scale=(0.02, 0.08), value=0.5),
    ]
)


def distort(images: Tensor, turns_freely: bool) -> Tensor:
    """Apply lens, grid and elastic distortion, local equalisation, colour jitter and cutout."""
    count, side = len(images), images.shape[-1]
    grid = _affine_grid(images, angles=torch.zeros(count), scales=torch.ones(count), shifts=torch.zeros(count, 2))
    squared_radius = grid.square().sum(3, keepdim=True)
    lens = MAX_LENS_DISTORTION * _uniform(count, 1, 1, 1) * grid * squared_radius
    displacement = lens + _wobble(count, GRID_CELLS, side) + _wobble(count, ELASTIC_CELLS, side)
    is_distorted = torch.rand(count, 1, 1, 1) < DISTORTED_SHARE
    distorted = _sample(images, grid + is_distorted * displacement)
    return torch.stack([_RECOLOUR(_sometimes_equalised(image)) for image in distorted])


def reframe(images: Tensor, turns_freely: bool) -> Tensor:
    """Rescale, rotate and crop. Images that have an upright way round turn only a little."""
    count = len(images)
    angles = _uniform(count) * (math.pi if turns_freely else MAX_UPRIGHT_TURN)
    scales = MEAN_SCALE + MAX_SCALE_CHANGE * _uniform(count)
    return _sample(images, _affine_grid(images, angles, scales, MAX_SHIFT * _uniform(count, 2)))


def _uniform(*shape: int) -> Tensor:
    """Draw numbers between -1 and 1."""
    return 2 * torch.rand(shape) - 1


def _wobble(count: int, cells: int, side: int) -> Tensor:
    return resize(WOBBLE / cells * torch.randn(count, 2, cells, cells), side, "bicubic").movedim(1, -1)


def _affine_grid(images: Tensor, angles: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    cos, sin = scales * angles.cos(), scales * angles.sin()
    matrices = torch.stack([cos, -sin, shifts[:, 0], sin, cos, shifts[:, 1]], dim=1).view(-1, 2, 3)
    return F.affine_grid(matrices, list(images.shape), align_corners=False)


def _sample(images: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(images, grid.to(images.device), "bicubic", "reflection", align_corners=False).clamp(0, 1)


def _sometimes_equalised(image: Tensor) -> Tensor:
    from skimage.exposure import equalize_adapthist

    if torch.rand(()) >= EQUALISED_SHARE:
        return image
    light = image.mean(0)
    equalised = torch.from_numpy(equalize_adapthist(light.cpu().numpy(), clip_limit=0.005)).to(image)
    return (image + (equalised - light) / 2).clamp(0, 1)

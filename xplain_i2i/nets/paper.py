"""The translation paper's CycleGAN and StarGAN networks. Images are in [0, 1], and the paper's `width` is 64."""

from itertools import pairwise
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class _Design(NamedTuple):
    """How the two generators differ."""

    residual_blocks: int
    padding_mode: Literal["zeros", "reflect"]
    dropout: float
    scaling_kernel: int
    """The kernel of the convolutions that halve and double the size."""


CYCLEGAN = _Design(residual_blocks=9, padding_mode="reflect", dropout=0.5, scaling_kernel=3)
STARGAN = _Design(residual_blocks=6, padding_mode="zeros", dropout=0.0, scaling_kernel=4)
MAX_STAR_CRITIC_DEPTH = 6


class CycleGenerators(nn.Module):
    """One generator toward each of two classes."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.toward = nn.ModuleList(_generator(channels, channels, width, CYCLEGAN) for _ in range(2))
        self.apply(_start_small)

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        drawn = torch.empty_like(images)
        for target in targets.unique().tolist():
            rows = targets == target
            drawn[rows] = _unsigned(self.toward[target](_signed(images[rows])).to(drawn))
        return drawn


class PatchCritic(nn.Sequential):
    """The 70 × 70 PatchGAN."""

    def __init__(self, channels: int, width: int) -> None:
        layers: list[nn.Module] = [nn.Conv2d(channels, width, 4, 2, 1), nn.LeakyReLU(0.2)]
        for wide, stride in (2 * width, 2), (4 * width, 2), (8 * width, 1):
            layers += [*_normalised(nn.Conv2d(wide // 2, wide, 4, stride, 1)), nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Conv2d(8 * width, 1, 4, padding=1))
        self.apply(_start_small)

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(_signed(images))


class StarGenerator(nn.Module):
    def __init__(self, channels: int, class_count: int, width: int) -> None:
        super().__init__()
        self.class_count = class_count
        self.layers = _generator(channels + class_count, channels, width, STARGAN)

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        one_hot = F.one_hot(targets, self.class_count).to(images)
        planes = one_hot[..., None, None].expand(-1, -1, *images.shape[2:])
        return _unsigned(self.layers(_signed(torch.cat([images, _unsigned(planes)], dim=1))))


class StarVerdict(NamedTuple):
    patch_scores: Tensor
    logits: Tensor


class StarCritic(nn.Module):
    """It halves the image six times, or as many times as leave a small image two pixels wide."""

    def __init__(self, channels: int, class_count: int, width: int, size: int) -> None:
        super().__init__()
        depth = min(MAX_STAR_CRITIC_DEPTH, size.bit_length() - 2)
        widths = [channels, *(width * 2**level for level in range(depth))]
        self.body = nn.Sequential()
        for narrow, wide in pairwise(widths):
            self.body += nn.Sequential(nn.Conv2d(narrow, wide, 4, 2, 1), nn.LeakyReLU(0.01))
        self.patches = nn.Conv2d(widths[-1], 1, 3, padding=1, bias=False)
        self.classes = nn.Conv2d(widths[-1], class_count, size // 2**depth, bias=False)

    def forward(self, images: Tensor) -> StarVerdict:
        hidden = self.body(_signed(images))
        return StarVerdict(self.patches(hidden), self.classes(hidden).flatten(1))


class _Residual(nn.Sequential):
    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + super().forward(hidden)


def _generator(inputs: int, outputs: int, width: int, design: _Design) -> nn.Sequential:
    def keeping_size(narrow: int, wide: int, kernel: int, bias: bool = False) -> nn.Conv2d:
        return nn.Conv2d(narrow, wide, kernel, padding=kernel // 2, padding_mode=design.padding_mode, bias=bias)

    kernel = design.scaling_kernel
    layers = [*_normalised(keeping_size(inputs, width, 7)), nn.ReLU()]
    for wide in (2 * width, 4 * width):
        halving = nn.Conv2d(wide // 2, wide, kernel, stride=2, padding=1, bias=False)
        layers += [*_normalised(halving), nn.ReLU()]
    for _ in range(design.residual_blocks):
        first = _normalised(keeping_size(4 * width, 4 * width, 3))
        second = _normalised(keeping_size(4 * width, 4 * width, 3))
        layers.append(_Residual(*first, nn.ReLU(), nn.Dropout(design.dropout), *second))
    for narrow in (2 * width, width):
        doubling = nn.ConvTranspose2d(2 * narrow, narrow, kernel, 2, padding=1, output_padding=4 - kernel, bias=False)
        layers += [*_normalised(doubling), nn.ReLU()]
    return nn.Sequential(*layers, keeping_size(width, outputs, 7, bias=True), nn.Tanh())


def _normalised(conv: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    """One group for each channel is instance norm, in a form that keeps the fast memory layout."""
    return [conv, nn.GroupNorm(conv.out_channels, conv.out_channels)]


def _signed(images: Tensor) -> Tensor:
    return (2 * images - 1).contiguous(memory_format=torch.channels_last)


def _unsigned(images: Tensor) -> Tensor:
    return images / 2 + 0.5


def _start_small(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
        nn.init.normal_(layer.weight, std=0.02)  # As in CycleGAN's own code.

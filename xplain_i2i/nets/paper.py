"""The translation paper's CycleGAN and StarGAN networks. Images are in [0, 1], and the paper's `width` is 64."""

from itertools import pairwise
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class _Residual(nn.Sequential):
    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + super().forward(hidden)


def _generator(
    inputs: int, outputs: int, width: int, blocks: int, padding: Literal["zeros", "reflect"], dropout: float, step: int
) -> nn.Sequential:
    """`step` is the kernel of the convolutions that halve and double the size."""

    def normed(conv: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
        # One group a channel is instance norm, in a form that keeps the fast memory layout.
        return [conv, nn.GroupNorm(conv.out_channels, conv.out_channels)]

    def same(narrow: int, wide: int, kernel: int, bias: bool = False) -> nn.Conv2d:
        return nn.Conv2d(narrow, wide, kernel, padding=kernel // 2, padding_mode=padding, bias=bias)

    layers = [*normed(same(inputs, width, 7)), nn.ReLU()]
    for wide in (2 * width, 4 * width):
        layers += [*normed(nn.Conv2d(wide // 2, wide, step, 2, 1, bias=False)), nn.ReLU()]
    for _ in range(blocks):
        first, second = (normed(same(4 * width, 4 * width, 3)) for _ in range(2))
        layers.append(_Residual(*first, nn.ReLU(), nn.Dropout(dropout), *second))
    for narrow in (2 * width, width):
        layers += [*normed(nn.ConvTranspose2d(2 * narrow, narrow, step, 2, 1, 4 - step, bias=False)), nn.ReLU()]
    return nn.Sequential(*layers, same(width, outputs, 7, bias=True), nn.Tanh())


def _signed(images: Tensor) -> Tensor:
    return (2 * images - 1).contiguous(memory_format=torch.channels_last)


class CycleGenerators(nn.Module):
    """One generator toward each of two classes."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.toward = nn.ModuleList(_generator(channels, channels, width, 9, "reflect", 0.5, 3) for _ in range(2))
        self.apply(_small_normal)

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        drawn = torch.empty_like(images)
        for target in targets.unique().tolist():
            drawn[targets == target] = self.toward[target](_signed(images[targets == target])).to(drawn) / 2 + 0.5
        return drawn


class PatchCritic(nn.Sequential):
    """The 70 × 70 PatchGAN."""

    def __init__(self, channels: int, width: int) -> None:
        layers: list[nn.Module] = [nn.Conv2d(channels, width, 4, 2, 1), nn.LeakyReLU(0.2)]
        for wide, stride in (2 * width, 2), (4 * width, 2), (8 * width, 1):
            layers += [nn.Conv2d(wide // 2, wide, 4, stride, 1), nn.GroupNorm(wide, wide), nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Conv2d(8 * width, 1, 4, padding=1))
        self.apply(_small_normal)

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(_signed(images))


class StarGenerator(nn.Module):
    def __init__(self, channels: int, classes: int, width: int) -> None:
        super().__init__()
        self.classes = classes
        self.layers = _generator(channels + classes, channels, width, 6, "zeros", 0, 4)

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        planes = F.one_hot(targets, self.classes).to(images)[..., None, None].expand(-1, -1, *images.shape[2:])
        return self.layers(_signed(torch.cat([images, (planes + 1) / 2], 1))) / 2 + 0.5


class StarCritic(nn.Module):
    """Six halvings, or as many as leave a small image two pixels wide."""

    def __init__(self, channels: int, classes: int, width: int, size: int) -> None:
        super().__init__()
        depth = min(6, size.bit_length() - 2)
        widths = [channels, *(width * 2**level for level in range(depth))]
        self.body = nn.Sequential(
            *(layer for a, b in pairwise(widths) for layer in (nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.01)))
        )
        self.patches = nn.Conv2d(widths[-1], 1, 3, padding=1, bias=False)
        self.classes = nn.Conv2d(widths[-1], classes, size // 2**depth, bias=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each patch's score, and the class logits."""
        hidden = self.body(_signed(images))
        return self.patches(hidden), self.classes(hidden).flatten(1)


def _small_normal(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
        nn.init.normal_(layer.weight, std=0.02)

"""The generator. It never redraws an image: it says how to move and repaint it, at any resolution."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from xplain_i2i.data.pixels import resize, shrink, size_of, with_channels
from xplain_i2i.nets.backbone import Backbone, Features

_EMBEDDING = 64
_COARSE = 24
_MARK_SIDE = 384
_MOST_MAGNIFYING = 0.4
_MOST_CONTRAST = 0.2
_GRAIN = 0.05


class Edit(NamedTuple):
    zoom: Tensor
    """One number an image: how much its middle shrinks. The frame stays put."""
    bend: Tensor
    """A smooth field of displacements, in half-widths."""
    paint: Tensor
    """A colour to add, then a change of contrast, which lets the edit erase detail finer than itself."""
    erase: Tensor
    """How much of the thin dark marks, such as rulers and hairs, to take away. It has one channel or none."""

    def flow(self) -> Tensor:
        grid = _grid(size_of(self.bend), self.bend.device)
        return self.bend + self.zoom * grid * (1 - grid**2).prod(0)

    def parts(self) -> list["Edit"]:
        """The repainting alone and the moving alone, if it does both."""
        nothing = Edit(*map(torch.zeros_like, self))
        painting = self._replace(zoom=nothing.zoom, bend=nothing.bend)
        return [painting, nothing._replace(zoom=self.zoom, bend=self.bend)] if self.bend.any() else []

    def penalty(self) -> Tensor:
        """On displacements that are large or rough, and on erasing, which would flatten texture if used everywhere."""
        bending = sum((2 * self.bend.diff(dim=axis).square().mean() for axis in (2, 3)), self.bend.square().mean())
        return 10 * bending + self.erase.square().sum(1).mean()

    def apply(self, images: Tensor, strength: Tensor) -> Tensor:
        """Edit each image at its own size. Strength 0 returns it exactly."""
        strength = strength.view(-1, 1, 1, 1)
        flow = strength * self.flow()
        if flow.requires_grad:
            # Fine texture gives the flow a noisy gradient, so the flow learns from a blurred copy.
            coarse = _warp(_enlarge(resize(images, _COARSE), size_of(images)), flow)
            moved = _warp(images, flow.detach()) + (coarse - coarse.detach())
        else:
            moved = _warp(images, flow, "bicubic")
        if self.erase.numel():
            moved = torch.addcmul(moved, _enlarge(strength * self.erase, size_of(images)), _thin_marks(moved.detach()))
        paint = _enlarge(strength * self.paint, size_of(images))
        edited = torch.addcmul(moved + paint[:, :-1], paint[:, -1:], moved - 0.5).clamp(0, 1)
        return edited if strength.all() else torch.where(strength == 0, images, edited)


class Editor(nn.Module):
    """Climbs from the backbone's coarsest stage to its finest, steered by a goal and by the change that it means."""

    def __init__(
        self, backbone: Backbone, channels: int, goal_width: int, widths: Sequence[int], erases: bool = False
    ) -> None:
        """An editor that `erases` also has limits that keep a photograph sharp and plausible at full size.

        It leaves the frame's edges in place, and magnifies and raises contrast only a little.
        """
        super().__init__()
        self.erases = erases
        self.channels, self.widths = channels, list(widths)
        stage_widths = backbone.widths[::-1]
        self.goal, self.change = (nn.Linear(goal_width, _EMBEDDING, bias=False) for _ in range(2))
        self.context = nn.Sequential(nn.LayerNorm(stage_widths[0]), nn.Linear(stage_widths[0], _EMBEDDING))
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(_EMBEDDING, _EMBEDDING), nn.SiLU())
        self.skips = nn.ModuleList(
            nn.Sequential(nn.GroupNorm(1, stage), nn.Conv2d(stage, width, 1))
            for stage, width in zip(stage_widths, widths, strict=True)
        )
        self.first = _Block(widths[0])
        self.blocks = nn.ModuleList(_Block(width) for width in widths)
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for wide, narrow in pairwise(widths))
        self.pixels = nn.Conv2d(channels, widths[3], 3, padding=1)
        self.zoom_for_image = nn.Conv2d(widths[0], 1, 3, padding=1)
        self.zoom_for_change = nn.Linear(_EMBEDDING, 1, bias=False)
        self.bend = nn.Conv2d(widths[1], 2, 3, padding=1)
        self.paint = nn.Conv2d(widths[3], channels + 1 + erases, 3, padding=1)
        for embedding in (self.goal, self.change):
            nn.init.normal_(embedding.weight)
        for head in (self.zoom_for_image, self.zoom_for_change, self.bend, self.paint):
            for weights in head.parameters():
                nn.init.zeros_(weights)

    def forward(self, images: Tensor, features: Features, goal: Tensor, change: Tensor) -> Edit:
        """`goal` and `change` should have about unit length. One image may stand for the whole batch."""
        stages = features.stages[::-1]
        goal, change = self.goal(goal), self.change(change)
        style = goal + self.mix(goal + change + self.context(stages[0].mean((2, 3))))
        skips = [skip(stage).expand(len(goal), -1, -1, -1) for skip, stage in zip(self.skips, stages, strict=True)]

        def climb(hidden: Tensor, level: int, skip: Tensor) -> Tensor:
            hidden = F.interpolate(self.narrow[level - 1](hidden), size_of(skip), mode="bilinear")
            return self.blocks[level](hidden + skip, style)

        hidden = self.blocks[0](skips[0] + self.first(skips[0], style), style)
        zoom = self.zoom_for_image(hidden).mean((2, 3), True) + 3 * self.zoom_for_change(change)[..., None, None]
        hidden = climb(hidden, 1, skips[1])
        bend = 0.5 * torch.tanh(0.1 * self.bend(hidden).float())
        zoom = 0.8 * torch.tanh(0.3 * zoom.float())
        if self.erases:
            zoom = -_capped(-zoom, _MOST_MAGNIFYING)
            across = _grid(size_of(bend), bend.device).abs()
            bend = bend * (across < across.max() - 1e-3)
        moves = Edit(zoom, bend, torch.empty(0), torch.empty(0))

        # The paint goes on the moved image, so the finer levels must see the moved features.
        flow = moves.flow().detach()
        hidden = climb(hidden, 2, _warp(skips[2], flow))
        pixels = self.pixels(4 * with_channels(resize(images, size_of(skips[3])), self.channels) - 2)
        hidden = climb(hidden, 3, _warp(skips[3] + pixels, flow))
        paint, erase = self.paint(hidden).float().tensor_split([self.channels + 1], 1)
        paint = torch.tanh(0.3 * paint)
        if self.erases:
            paint = torch.cat([paint[:, :-1], _capped(paint[:, -1:], _MOST_CONTRAST)], 1)
        return moves._replace(paint=paint, erase=torch.sigmoid(3 * erase - 2.5))


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.norm = nn.GroupNorm(8 if width >= 24 else 4, width)
        self.film = nn.Linear(_EMBEDDING, 2 * width)

    def forward(self, hidden: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.film(style)[..., None, None].chunk(2, 1)
        hidden = self.norm(self.conv(hidden.contiguous(memory_format=torch.channels_last)))
        return F.silu(torch.addcmul(shift, hidden, 1 + scale))


def _capped(values: Tensor, most: float) -> Tensor:
    return torch.where(values > 0, most * torch.tanh(values / most), values)


def _thin_marks(images: Tensor) -> Tensor:
    """What would lift each pixel of a dark mark, under 3% of the side wide, to the level of its surroundings."""

    def spread(maps: Tensor, pick: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Pooling over a square, by doubling its width. Torch's own is slow on three channels."""
        reach = max(1, round(max(size_of(maps)) / 80))
        maps = F.pad(maps, (reach,) * 4, mode="replicate")
        for axis in (2, 3):
            width = 1
            while step := min(width, 2 * reach + 1 - width):
                length, width = maps.shape[axis] - step, width + step
                maps = pick(maps.narrow(axis, 0, length), maps.narrow(axis, step, length))
        return maps

    closed = spread(spread(shrink(images, _MARK_SIDE), torch.maximum), torch.minimum)
    lift = resize(closed, size_of(images)) - images
    return lift * (lift.mean(1, keepdim=True) / _GRAIN - 1).clamp(0, 1)


def _grid(size: tuple[int, int], device: torch.device) -> Tensor:
    """The x and y of each pixel's centre, in [-1, 1]."""
    rows, columns = ((2 * torch.arange(side, device=device) + 1) / side - 1 for side in size)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


def _warp(images: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    sources = _grid(size_of(images), images.device) + _enlarge(flow, size_of(images))
    images = images.float().expand(len(flow), -1, -1, -1)
    return F.grid_sample(images, sources.permute(0, 2, 3, 1), mode, "reflection", align_corners=False)


def _enlarge(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """Bicubic resizing as two matrix products, whose gradient is far cheaper than `interpolate`'s."""
    rows, columns = (_bicubic(old, new, maps.device) for old, new in zip(size_of(maps), size, strict=True))
    with torch.autocast(maps.device.type, enabled=False):  # Half precision would move pixels in visible steps.
        return rows @ maps @ columns.T


@lru_cache(64)
def _bicubic(old: int, new: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        return resize(torch.eye(old)[None], (new, old), "bicubic")[0].to(device)

"""The generator. It never redraws an image: it says how to move and repaint it, at any resolution."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from xplain_i2i.data.pixels import resize, size_of, with_channels
from xplain_i2i.edits.edit import Edit, flow_of
from xplain_i2i.edits.warping import pixel_centres, warp
from xplain_i2i.nets.backbone import Backbone, Features

_EMBEDDING = 64
_MOST_MAGNIFYING = 0.4
_MOST_CONTRAST = 0.2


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
            across = pixel_centres(size_of(bend), bend.device).abs()
            bend = bend * (across < across.max() - 1e-3)
        moves = Edit(zoom, bend, torch.empty(0), torch.empty(0))

        # The paint goes on the moved image, so the finer levels must see the moved features.
        flow = flow_of(zoom, bend).detach()
        hidden = climb(hidden, 2, warp(skips[2], flow))
        pixels = self.pixels(4 * with_channels(resize(images, size_of(skips[3])), self.channels) - 2)
        hidden = climb(hidden, 3, warp(skips[3] + pixels, flow))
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

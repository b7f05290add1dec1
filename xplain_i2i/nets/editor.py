"""The generator. It never redraws an image: it says how to move and repaint it, at any resolution."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from xplain_i2i.data.pixels import resize, size_of, with_channels
from xplain_i2i.edits.edit import Edit
from xplain_i2i.edits.objects import FoundObject, find_object, zoom_field
from xplain_i2i.edits.textures import TEXTURE_CHANNELS
from xplain_i2i.edits.warping import pixel_centres, warp
from xplain_i2i.nets.backbone import Backbone, Features
from xplain_i2i.nets.layers import NormOfFrozenMaps

# Saved editors were trained with all of these values. Changing one changes their pictures.
EMBEDDING_WIDTH = 64
MAX_ZOOM, MAX_BEND = 0.8, 0.5
# The heads' outputs are scaled, so that each part of an edit learns at a pace that was chosen by eye.
ZOOM_GAIN, BEND_GAIN, PAINT_GAIN, ERASE_GAIN = 0.3, 0.1, 0.3, 3.0
CLASS_ZOOM_GAIN = 3.0
ERASE_OFFSET = -2.5  # An untrained editor erases very little.
# On validation images of dermoscopy, more than these blurred a lesion or coarsened its skin.
MAX_MAGNIFYING = 0.4
MAX_ADDED_CONTRAST = 0.2
MAX_SHARPENING = 0.25
TEXTURE_GAIN = 0.3
RULER_OFFSET, RULER_DARKNESS, MAX_RULER_TRIALS = -1.5, 0.75, 0.4


@dataclass(frozen=True)
class EditorSpec:
    widths: list[int]
    """The channels of its four levels, from the coarsest to the finest."""
    erases: bool
    """Whether it can erase thin marks. Such an editor also has limits that keep a photograph sharp at full size."""
    finds_object: bool
    """Whether it is shown where the object lies, zooms about that place, and leaves a black surround where it is."""
    draws_texture: bool


class Steering(NamedTuple):
    """What to make of each image. Both vectors should have a length of about 1."""

    goal: Tensor
    change: Tensor
    """From what the image is now to the goal."""


class Reading(NamedTuple):
    """What the editor makes of its images, whatever their goals."""

    context: Tensor
    skips: list[Tensor]
    found: FoundObject | None


class Editor(nn.Module):
    """Climbs from the backbone's coarsest stage to its finest. Coarse levels give the movement, and fine ones paint."""

    def __init__(self, spec: EditorSpec, backbone: Backbone, channels: int, goal_width: int) -> None:
        super().__init__()
        self.spec, self.channels = spec, channels
        widths, stage_widths = spec.widths, backbone.widths[::-1]
        self.goal = nn.Linear(goal_width, EMBEDDING_WIDTH, bias=False)
        self.change = nn.Linear(goal_width, EMBEDDING_WIDTH, bias=False)
        self.context = nn.Sequential(nn.LayerNorm(stage_widths[0]), nn.Linear(stage_widths[0], EMBEDDING_WIDTH))
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(EMBEDDING_WIDTH, EMBEDDING_WIDTH), nn.SiLU())
        self.skips = nn.ModuleList(
            nn.Sequential(NormOfFrozenMaps(1, stage_width), nn.Conv2d(stage_width, width, 1))
            for stage_width, width in zip(stage_widths, widths, strict=True)
        )
        self.first = _StyledBlock(widths[0])
        self.blocks = nn.ModuleList(_StyledBlock(width) for width in widths)
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for wide, narrow in pairwise(widths))
        self.pixels = nn.Conv2d(channels, widths[3], 3, padding=1)
        self.zoom_for_image = nn.Conv2d(widths[0], 1, 3, padding=1)
        self.zoom_for_change = nn.Linear(EMBEDDING_WIDTH, 1, bias=False)
        self.bend = nn.Conv2d(widths[1], 2, 3, padding=1)
        self.paint = nn.Conv2d(widths[3], channels + 1 + int(spec.erases), 3, padding=1)
        if spec.finds_object:
            self.object_maps = nn.ModuleList(nn.Conv2d(2, width, 1) for width in widths)
        if spec.draws_texture:
            self.texture = nn.Conv2d(widths[2], TEXTURE_CHANNELS - 1, 3, padding=1)
            self.ruler = nn.Linear(EMBEDDING_WIDTH, 1)

        for embedding in (self.goal, self.change):
            nn.init.normal_(embedding.weight)
        heads = [self.zoom_for_image, self.zoom_for_change, self.bend, self.paint]
        for head in [*heads, self.texture, self.ruler] if spec.draws_texture else heads:
            for weights in head.parameters():  # So an untrained editor leaves an image as it is.
                nn.init.zeros_(weights)

    def forward(self, images: Tensor, features: Features, steering: Steering) -> Edit:
        """One image with its features may stand for the whole batch."""
        return self.steer(self.read(images, features), steering)

    def read(self, images: Tensor, features: Features) -> Reading:
        """Do the work that does not depend on the goal."""
        stages = features.stages[::-1]
        found = find_object(images) if self.spec.finds_object else None
        skips = self._skips(stages, found)
        small = with_channels(resize(images, size_of(skips[3])), self.channels)
        skips[3] = skips[3] + self.pixels(4 * small - 2)
        return Reading(self.context(stages[0].mean((2, 3))), skips, found)

    def steer(self, reading: Reading, steering: Steering) -> Edit:
        context, skips, found = reading
        goal, change = self.goal(steering.goal), self.change(steering.change)
        style = goal + self.mix(goal + change + context)
        skips = [skip.expand(len(goal), -1, -1, -1) for skip in skips]

        coarsest = self.blocks[0](skips[0] + self.first(skips[0], style), style)
        hidden = self._climb(coarsest, 1, skips[1], style)
        zoom = self._shrinking(coarsest, change) * _zoom_field(size_of(hidden), hidden.device, found)
        bend = self._bend(hidden)
        if found is not None:
            may_move = 1 - resize(found.surround, size_of(bend))
            zoom, bend = may_move * zoom, may_move * bend

        # The paint goes on the moved image, so the finer levels must see the moved features.
        flow = (zoom + bend).detach()
        hidden = self._climb(hidden, 2, warp(skips[2], flow), style)
        texture = self._texture(hidden, style)
        hidden = self._climb(hidden, 3, warp(skips[3], flow), style)
        paint, erase = self.paint(hidden).float().tensor_split([self.channels + 1], dim=1)
        return Edit(zoom, bend, self._bounded_paint(paint), torch.sigmoid(ERASE_GAIN * erase + ERASE_OFFSET), texture)

    def _skips(self, stages: list[Tensor], found: FoundObject | None) -> list[Tensor]:
        skips = [skip(stage) for skip, stage in zip(self.skips, stages, strict=True)]
        if found is None:
            return skips
        maps = torch.cat([found.cover, found.surround], dim=1)
        return [skip + layer(resize(maps, size_of(skip))) for skip, layer in zip(skips, self.object_maps, strict=True)]

    def _climb(self, hidden: Tensor, level: int, skip: Tensor, style: Tensor) -> Tensor:
        hidden = F.interpolate(self.narrow[level - 1](hidden), size_of(skip), mode="bilinear")
        return self.blocks[level](hidden + skip, style)

    def _shrinking(self, hidden: Tensor, change: Tensor) -> Tensor:
        for_image = self.zoom_for_image(hidden).mean((2, 3), keepdim=True)
        for_change = CLASS_ZOOM_GAIN * self.zoom_for_change(change)[..., None, None]
        shrinking = MAX_ZOOM * torch.tanh(ZOOM_GAIN * (for_image + for_change).float())
        return -_capped(-shrinking, MAX_MAGNIFYING) if self.spec.erases else shrinking

    def _bend(self, hidden: Tensor) -> Tensor:
        bend = MAX_BEND * torch.tanh(BEND_GAIN * self.bend(hidden).float())
        if not self.spec.erases:
            return bend
        from_middle = pixel_centres(size_of(bend), bend.device).abs()
        is_inside_frame = from_middle < from_middle.max() - 1e-3
        return bend * is_inside_frame

    def _texture(self, hidden: Tensor, style: Tensor) -> Tensor:
        if not self.spec.draws_texture:
            return hidden[:, :0].float()
        own_detail, shading = torch.tanh(TEXTURE_GAIN * self.texture(hidden).float()).tensor_split([1], dim=1)
        ruler = self._ruler_darkness(style)[..., None, None].expand_as(own_detail)
        return torch.cat([_capped(own_detail, MAX_SHARPENING), shading, ruler], dim=1)

    def _ruler_darkness(self, style: Tensor) -> Tensor:
        """A ruler is drawn whole or not at all.

        A faint trace of one says nothing of whether a real one would help. So in training, a ruler is now and then
        tried at a random darkness. The mean gradient of those trials is the gain from drawing it.
        """
        logit = self.ruler(style).float() + RULER_OFFSET
        darkness = RULER_DARKNESS * (logit > 0)
        if not self.training:
            return darkness
        is_tried = torch.rand_like(logit) < logit.sigmoid().clamp_max(MAX_RULER_TRIALS)
        trial = RULER_DARKNESS * torch.rand_like(logit) + (logit - logit.detach())
        return torch.where(is_tried, trial, darkness)

    def _bounded_paint(self, paint: Tensor) -> Tensor:
        paint = torch.tanh(PAINT_GAIN * paint)
        if not self.spec.erases:
            return paint
        colour, contrast = paint[:, :-1], paint[:, -1:]
        return torch.cat([colour, _capped(contrast, MAX_ADDED_CONTRAST)], dim=1)


class _StyledBlock(nn.Module):
    """A convolution whose output the style scales and shifts."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.norm = nn.GroupNorm(8 if width >= 24 else 4, width)
        self.film = nn.Linear(EMBEDDING_WIDTH, 2 * width)

    def forward(self, hidden: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.film(style)[..., None, None].chunk(2, dim=1)
        hidden = self.norm(self.conv(hidden.contiguous(memory_format=torch.channels_last)))
        return F.silu(torch.addcmul(shift, hidden, 1 + scale))


def _zoom_field(size: tuple[int, int], device: torch.device, found: FoundObject | None) -> Tensor:
    """Return the displacements that shrink the object, or else the middle. They fade to nothing at the frame."""
    if found is not None:
        return zoom_field(size, found.centre, found.radius)
    places = pixel_centres(size, device)[None]
    return places * (1 - places**2).prod(1, keepdim=True)


def _capped(values: Tensor, limit: float) -> Tensor:
    """Let positive values approach the limit smoothly, and leave negative ones."""
    return torch.where(values > 0, limit * torch.tanh(values / limit), values)

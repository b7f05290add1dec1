"""Penalties on the ways in which an edit can stop looking like a photograph."""

from torch import Tensor

from xplain_i2i.edits.edit import Edit
from xplain_i2i.edits.textures import FIRST_PATTERN

# These were chosen by trial, by the look of validation images.
BENDING_WEIGHT, ROUGH_BENDING_WEIGHT = 10, 20
SPECKLE_WEIGHT = 3
PATTERN_WEIGHT, RULER_WEIGHT = 0.5, 0.02


def penalty(edit: Edit) -> Tensor:
    roughness = edit.bend.diff(dim=2).square().mean() + edit.bend.diff(dim=3).square().mean()
    bending = BENDING_WEIGHT * edit.bend.square().mean() + ROUGH_BENDING_WEIGHT * roughness
    speckle = SPECKLE_WEIGHT * _curvatures(edit.paint).abs().mean()
    # Erasing and patterns are wanted only in places. Used everywhere, they would flatten or roughen the image.
    erasing = edit.erase.square().sum(1).mean()
    patterns = edit.texture[:, FIRST_PATTERN:-1].abs().sum(1).mean()
    ruler = edit.texture[:, -1:].sum(1).mean()
    return bending + speckle + erasing + PATTERN_WEIGHT * patterns + RULER_WEIGHT * ruler


def _curvatures(maps: Tensor) -> Tensor:
    """Return what a lattice or speckle has much of, and a smooth patch has little of."""
    return maps.diff(n=2, dim=2)[..., 1:-1] + maps.diff(n=2, dim=3)[:, :, 1:-1]

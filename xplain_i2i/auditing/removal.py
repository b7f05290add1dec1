"""Take an artifact out of an RGB image of any size. The detector says roughly where it is, and the pixels say exactly.

All the values here were chosen by eye, on training images of dermoscopy.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from xplain_i2i.data.pixels import blur, resize, shrink, size_of
from xplain_i2i.edits.artifacts import axes, way_to_corner
from xplain_i2i.edits.inpainting import inpaint
from xplain_i2i.edits.marks import closed
from xplain_i2i.nets.detector import ARTIFACTS, detect_once

SEARCHED_SIDE = 256
PLACE_LOGIT_RANGE = 4.0  # A place counts if its logit is within this of the highest.
MAX_PLACE_SHARE = 0.15  # Of the frame. In dense hair the detector cannot say where, and all of it would be wiped.
PLACE_MARGIN = 0.07  # As a share of the side.

RADII = torch.linspace(0.45, 1, 45)  # As shares of the way from the middle to a corner.
MIN_LIT_SHARE = 0.9  # Of a quarter's brightest ring. The vignette starts beyond the last ring that is this bright.
VIGNETTE_MARGIN, VIGNETTE_SOFTNESS = 0.04, 0.008

# A contrast is a share of the surroundings' lightness.
MIN_MARK_CONTRAST = 0.03
MIN_MARK_CONTRAST_IN_LESION = 0.35  # A lesion's own pattern is full of fainter marks, which must stay.
MIN_THICK_TICK_CONTRAST = 0.6
MIN_STROKE_CONTRAST = 0.1
MAX_STROKE_WIDTH = 0.1  # Of a pen or a thick tick, as a share of the side.
MAX_INK_YELLOWNESS = 0.02
MIN_INK_BLUENESS = 0.05
MIN_VIOLET_RATIO = 1.6  # Of blue to green.
MAX_BLACK = 0.12
MIN_PATCH_CONTRAST = 0.1


class _View(NamedTuple):
    """A small copy of the image, and maps of its size."""

    image: Tensor
    is_lesion: Tensor
    places: Tensor
    """For each of `ARTIFACTS`, the logit that it is there."""

    @classmethod
    def of(cls, image: Tensor) -> "_View":
        small = shrink(image, SEARCHED_SIDE)
        found = detect_once(small[None])
        return cls(small, resize(found.lesion[0], size_of(small)) > 0, resize(found.places[0], size_of(small)))

    def is_near(self, artifact: str) -> Tensor:
        logits = self.places[ARTIFACTS.index(artifact)][None]
        lowest = torch.maximum(logits.max() - PLACE_LOGIT_RANGE, logits.quantile(1 - MAX_PLACE_SHARE))
        return _grown(logits > lowest, PLACE_MARGIN)

    def stroke_contrast(self) -> Tensor:
        """Return how much darker each pixel is than what lies on both sides of it, within a pen's width."""
        light = blur(self.image, 0.004).mean(0)
        surroundings = ndimage.grey_closing(light.numpy(), size=1 + int(MAX_STROKE_WIDTH * max(light.shape)))
        return 1 - light[None] / torch.from_numpy(surroundings).clamp_min(MAX_BLACK)

    def is_violet(self) -> Tensor:
        return self.image[2:] > MIN_VIOLET_RATIO * self.image[1]

    def skin_colour(self, is_doubtful: Tensor) -> Tensor:
        is_skin = ~(self.is_lesion | is_doubtful)[0]
        pixels = self.image[:, is_skin] if is_skin.any() else self.image.flatten(1)
        return pixels.median(1).values[:, None, None]


def remove_vignette(image: Tensor) -> Tensor:
    """Each quarter has a radius of its own, since the barrel is often off centre."""
    view = _View.of(image)
    x, y = axes(view.image)
    radius = way_to_corner(view.image)
    light = view.image.mean(0)
    last_lit = torch.ones_like(radius)
    for in_quarter in ((x * right >= 0) & (y * down >= 0) for right in (-1, 1) for down in (-1, 1)):
        last_lit[in_quarter] = _last_lit_radius(light[in_quarter], radius[in_quarter])
    hole = torch.sigmoid((radius - blur(last_lit, 0.1) + VIGNETTE_MARGIN) / VIGNETTE_SOFTNESS)
    return _filled(image, hole[None], ~view.is_lesion)


def remove_ruler(image: Tensor) -> Tensor:
    """Erase thin marks near the ruler, and thick black ticks. Ink and the lesion's own pattern stay."""
    view = _View.of(image)
    light = view.image.mean(0, keepdim=True)
    min_contrast = torch.where(view.is_lesion, MIN_MARK_CONTRAST_IN_LESION, MIN_MARK_CONTRAST)
    surroundings = closed(light[None])[0]
    is_thin_mark = (light < (1 - min_contrast) * surroundings) & (surroundings > MAX_BLACK)
    is_thick_tick = (view.stroke_contrast() > MIN_THICK_TICK_CONTRAST) & ~view.is_lesion
    is_tick = (is_thin_mark | _grown(is_thick_tick, 0.01)) & view.is_near("ruler") & ~view.is_violet()
    return _filled(image, _soft(is_tick, 0.004), torch.ones_like(is_tick))


def remove_ink(image: Tensor) -> Tensor:
    """Surgical ink is bluer than the skin round it. So are some lesions, so only plain violet counts inside one."""
    view = _View.of(image)
    relative = (view.image + 0.02) / (view.skin_colour(view.is_near("ink")) + 0.02)
    is_bluer = relative[2] - relative[:2].mean(0) > MIN_INK_BLUENESS
    is_ink = torch.where(view.is_lesion, view.is_violet(), is_bluer | _is_pen_stroke(view, relative))
    return _filled(image, _soft(is_ink & (view.image[2] > MAX_BLACK), 0.015), ~view.is_lesion)


def _is_pen_stroke(view: _View, relative_to_skin: Tensor) -> Tensor:
    """Find grey and maroon ink: dark strokes, wider than a hair and not brown, on which the detector sees ink."""
    is_not_brown = relative_to_skin[1] - relative_to_skin[2] < MAX_INK_YELLOWNESS
    is_dark = (view.stroke_contrast()[0] > MIN_STROKE_CONTRAST) & is_not_brown
    is_stroke = ndimage.binary_opening(is_dark.numpy(), np.ones((3, 3)))
    is_seen = view.places[ARTIFACTS.index("ink")].numpy() > 0
    return torch.from_numpy(ndimage.binary_propagation(is_stroke & is_seen, mask=is_stroke))


def remove_patch(image: Tensor) -> Tensor:
    view = _View.of(image)
    is_near = view.is_near("patches")
    is_unlike_skin = (blur(view.image, 0.005) - view.skin_colour(is_near)).norm(dim=0) > MIN_PATCH_CONTRAST
    # A sticker lies at the frame's edge. That tells it from the lesion.
    at_edge = is_near[0].clone()
    at_edge[1:-1, 1:-1] = False
    is_patch = ndimage.binary_propagation((at_edge & is_unlike_skin).numpy(), mask=is_unlike_skin.numpy())
    hole = torch.from_numpy(is_patch)[None] & (is_near | ~view.is_lesion)
    return _filled(image, _soft(hole, 0.03), ~view.is_lesion)


def _last_lit_radius(light: Tensor, radius: Tensor) -> float:
    rings = torch.bucketize(radius, RADII)
    ring_light = torch.bincount(rings, light, len(RADII))[1:] / torch.bincount(rings, None, len(RADII))[1:].clamp_min(1)
    return float(RADII[(ring_light >= MIN_LIT_SHARE * ring_light.max()).nonzero().max()])


def _grown(region: Tensor, margin: float) -> Tensor:
    if not region.any():
        return region
    distances: np.ndarray = ndimage.distance_transform_edt(~region[0].numpy())
    return torch.from_numpy(distances <= margin * max(size_of(region)))[None]


def _soft(region: Tensor, margin: float) -> Tensor:
    """Return a map that is 1 on the region, and fades out over its margin."""
    return (1.5 * blur(_grown(region, margin).float(), margin / 2)).clamp_max(1)


def _filled(image: Tensor, hole: Tensor, is_source: Tensor) -> Tensor:
    return inpaint(image, resize(hole, size_of(image)), resize(is_source.float(), size_of(image)))

"""Fine texture that an edit can add or fade: the image's own, and a few fixed patterns."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import blur, resize, size_of
from xplain_i2i.edits.warping import enlarge

# Saved editors were trained with all of these values, which were chosen by eye. Lengths are shares of the side.
DETAIL_SIDE = 40  # An image's own detail is what it loses when shrunk to this.
MAX_DETAIL_CONTRAST = 0.08  # Stronger detail is an edge, which would get a halo if it were sharpened.
DRAWN_SIDE = 384
GRAIN_SIZE, GRANULE_SIZE, MESH_SIZE = 0.005, 0.009, 0.022
RULER_PLACE, LINE_WIDTH = 0.89, 0.007
TICK_GAP, TICK_LENGTH, TICKS_EACH_SIDE = 0.042, 0.045, 6
PATTERN_CONTRAST = 0.2

FIRST_PATTERN = 2
PATTERNS = ("grain", "granules", "mesh", "ruler")
TEXTURE_CHANNELS = FIRST_PATTERN + len(PATTERNS)


def texture_change(images: Tensor, amounts: Tensor) -> Tensor:
    """Return what to add to the images.

    The first channel of `amounts` scales each image's own detail: -1 removes it. The second shades the image, and
    each of the others shows a pattern. Both are dark where they are positive, and light where they are negative.
    """
    size = size_of(images)
    own_detail = images.detach() - enlarge(enlarge(images.detach(), _smaller(size)), size)
    own_detail = MAX_DETAIL_CONTRAST * torch.tanh(own_detail / MAX_DETAIL_CONTRAST)
    amounts = enlarge(amounts, size)
    patterns = (amounts[:, FIRST_PATTERN:] * _patterns(size, images.device)).sum(1, keepdim=True)
    shading = amounts[:, 1:2] + patterns
    return amounts[:, :1] * own_detail - shading * images.detach()


def _smaller(size: tuple[int, int]) -> tuple[int, int]:
    return min(size[0] // 2 or 1, DETAIL_SIDE), min(size[1] // 2 or 1, DETAIL_SIDE)


@lru_cache(4)
def _patterns(size: tuple[int, int], device: torch.device) -> Tensor:
    # They are kept, so they must not depend on the modes of the first caller.
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        return resize(_drawn_patterns(), size).to(device)


@lru_cache(1)
def _drawn_patterns() -> Tensor:
    rng = np.random.RandomState(0)  # NumPy promises that this older generator will never change its numbers.

    def smooth_noise(size: float) -> Tensor:
        noise = blur(torch.from_numpy(rng.standard_normal((DRAWN_SIDE, DRAWN_SIDE))).float(), size)
        return noise / noise.std()

    grain = smooth_noise(GRAIN_SIZE)
    granules = torch.sigmoid(4 * (smooth_noise(GRANULE_SIZE) - 1))
    mesh = torch.exp(-(smooth_noise(MESH_SIZE) / 0.25).square())
    patterns = torch.stack([grain, granules, mesh])
    centred = patterns - patterns.mean((1, 2), keepdim=True)
    return torch.cat([PATTERN_CONTRAST * centred / centred.std((1, 2), keepdim=True), _ruler()[None]])


def _ruler() -> Tensor:
    """Draw a scale along the bottom edge: a line with ticks, of which every fifth is longer."""
    across = (torch.arange(DRAWN_SIDE) + 0.5) / DRAWN_SIDE - 0.5
    height = (RULER_PLACE - 0.5 - across)[:, None]
    tick = (across / TICK_GAP).round()
    is_in_span = across.abs() < (TICKS_EACH_SIDE * TICK_GAP + LINE_WIDTH / 2)
    tick_length = torch.where(tick % 5 == 0, 1.5 * TICK_LENGTH, TICK_LENGTH)
    is_on_tick = ((across - tick * TICK_GAP).abs() < LINE_WIDTH / 2) & (height > 0) & (height < tick_length)
    is_on_line = height.abs() < LINE_WIDTH / 2
    return ((is_on_tick | is_on_line) & is_in_span).float()

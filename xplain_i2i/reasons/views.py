"""`Views`: the maps and means that several measures of some pictures share. Each is worked out once, on demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from xplain_i2i.data.pixels import blur, resize, shrink, with_channels
from xplain_i2i.edits.objects import mean_over
from xplain_i2i.edits.warping import enlarge, pixel_centres
from xplain_i2i.reasons.scene import SIDE, Regions, Scene

# These were chosen by eye.
PIXELS_AT_ONCE = 2**18  # More fall out of a CPU's cache.
COLOUR_SIDE = 32  # Colours are read from a copy this small, in which grain has gone.
GRAIN_SIDE = 256  # Larger images are shrunk to this.
DARK_STEEPNESS = 40
LOCAL_REACH = 0.05  # As a share of the side.
LIGHT, RED, YELLOW = range(3)


@dataclass(frozen=True, eq=False)
class Views:
    """Pictures of one scene, each with the mask of its object. The first is the unedited one."""

    scene: Scene
    images: Sequence[Tensor]
    masks: Tensor

    @cached_property
    def colours(self) -> Tensor:
        """Lightness, red against green, and yellow against blue."""
        red, green, blue = with_channels(self._small_maps[:, 2:], 3).unbind(1)
        return torch.stack([(red + green + blue) / 3, red - green, (red + green) / 2 - blue], dim=1)

    @cached_property
    def regions(self) -> Regions:
        return Regions(*(resize(region, COLOUR_SIDE) for region in Regions.round(self.masks)))

    @cached_property
    def inside(self) -> Tensor:
        """The object without its very edge, or the whole surface if there is no object."""
        return self.regions.inside**3 if self.scene.has_object else self.regions.background

    @cached_property
    def outside(self) -> Tensor:
        return self.regions.background**3 * resize(self.scene.is_lit, COLOUR_SIDE)

    @cached_property
    def own_colour(self) -> Tensor:
        return mean_over(self.colours, self.inside)

    @cached_property
    def cast(self) -> Tensor:
        return mean_over(self.colours, self.outside)

    @cached_property
    def rim_colour(self) -> Tensor:
        return mean_over(self.colours, self.inside * ~self._is_core)

    @cached_property
    def core_colour(self) -> Tensor:
        return mean_over(self.colours, self.inside * self._is_core)

    @cached_property
    def _is_core(self) -> Tensor:
        depth = blur(self.regions.inside, float(self.scene.radius) / 4)
        return depth >= mean_over(depth, self.inside)

    @cached_property
    def offsets(self) -> Tensor:
        """Each place, from the centre of the object."""
        places = pixel_centres((SIDE, SIDE), self.masks.device)[None]
        return places - mean_over(places, self.masks)

    @cached_property
    def dark_parts(self) -> Tensor:
        """The places of the object that are darker than its mean, as a cell's nucleus is."""
        return self.inside * torch.sigmoid(DARK_STEEPNESS * (self.own_colour - self.colours)[:, :1])

    @cached_property
    def local_contrast(self) -> Tensor:
        return (self.colours - blur(self.colours, LOCAL_REACH)).square().sum(1, keepdim=True).sqrt()

    @property
    def fine_grain(self) -> Tensor:
        """A map of the strength of the finest texture."""
        return self._small_maps[:, :1]

    @property
    def coarse_grain(self) -> Tensor:
        """The same for texture that is about three times as coarse."""
        return self._small_maps[:, 1:2]

    @cached_property
    def _small_maps(self) -> Tensor:
        """Read the full-size pictures once, for the two maps of grain and a small copy."""
        step = max(1, PIXELS_AT_ONCE // self.images[0][0].numel())
        batches = []
        for start in range(0, len(self.images), step):
            images = shrink(torch.stack(list(self.images[start : start + step])).float(), GRAIN_SIDE)
            grey = images.mean(1, keepdim=True)
            maps = _roughness(grey), _roughness(F.avg_pool2d(grey, 3, ceil_mode=True)), images
            batches.append(torch.cat([_shrunk(part) for part in maps], dim=1))
        return torch.cat(batches)


def _shrunk(maps: Tensor) -> Tensor:
    """Resize by matrix products, which is several times faster than `resize` here."""
    return enlarge(maps, (COLOUR_SIDE, COLOUR_SIDE))


def _roughness(grey: Tensor) -> Tensor:
    padded = F.pad(grey, (1, 1, 1, 1), mode="replicate")
    neighbours = padded[..., 2:, 1:-1] + padded[..., :-2, 1:-1] + padded[..., 1:-1, 2:] + padded[..., 1:-1, :-2]
    return (grey - neighbours / 4).abs()

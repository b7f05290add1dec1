"""Guess where the object of an image lies, from colour alone, so that an edit can be centred on it."""

from typing import NamedTuple

import torch
from torch import Tensor

from xplain_i2i.data.pixels import blur, resize
from xplain_i2i.edits.warping import pixel_centres

# Saved editors were trained with all of these values, which were chosen by eye. Lengths are in half-widths.
SIDE = 24  # Hairs and grain vanish at this size.
SMOOTHING = 0.03
BORDER = 0.6  # The background's colour is read beyond this distance from the middle.
SURROUND_START = 0.7
SURROUND_DARKNESS = 0.35  # A surround is darker than this share of the image's brighter parts.
MIN_DARK_CORNERS = 3
MAX_DARK_SHARE_OF_FIELD = 0.25
FIRST_REACH, LATER_REACH = 0.6, 0.45
ZOOM_REACH, MIN_ZOOM_REACH = 1.6, 0.35  # The first is a multiple of the object's radius.
MIN_CONTRAST = 0.03
CLEAR_STANDING_OUT, UNCLEAR_STANDING_OUT = 3.5, 2.0  # The object's contrast, as a multiple of the rest's.


class FoundObject(NamedTuple):
    """Each part has a row for each image. Maps are `SIDE` pixels wide."""

    cover: Tensor
    """A map from 0 in the background to 1 on the object."""
    surround: Tensor
    """A map that is 1 on a black frame, such as a dermatoscope's."""
    centre: Tensor
    """Where no object stands out, as in a crowded field, this is the middle of the frame."""
    radius: Tensor


@torch.no_grad()
def find_object(images: Tensor) -> FoundObject:
    with torch.autocast(images.device.type, enabled=False):
        small = resize(images.float(), SIDE)
        places = pixel_centres((SIDE, SIDE), images.device)
        surround = _surround(small, places)
        contrast = _contrast(small, places, surround)

        # The centre is drawn to the strongest patch near the middle, and then settles on it.
        centre = small.new_zeros(len(small), 2, 1, 1)
        for reach in (FIRST_REACH, LATER_REACH, LATER_REACH):
            weights = contrast.square() * bump(places, centre, reach) + 1e-8
            centre = mean_over(places, weights)
        squared_distance = (places - centre).square().sum(1, keepdim=True)
        radius = (2 * mean_over(squared_distance, weights)).sqrt()  # This is exact for a disc.

        inside = mean_over(contrast, weights)
        outside = mean_over(contrast, (squared_distance > radius.square()) * (1 - surround) + 1e-8)
        standing_out = inside / outside.clamp_min(MIN_CONTRAST)
        clarity = ((standing_out - UNCLEAR_STANDING_OUT) / (CLEAR_STANDING_OUT - UNCLEAR_STANDING_OUT)).clamp(0, 1)
        cover = (1.5 * contrast / (inside + 1e-6)).clamp_max(1) * (2 * bump(places, centre, radius)).clamp_max(1)
        return FoundObject(cover, surround, clarity * centre, radius)


def bump(places: Tensor, centre: Tensor, width: Tensor | float) -> Tensor:
    """Return a Gaussian that is 1 at each image's centre."""
    return torch.exp(-0.5 * ((places - centre) / width).square().sum(1, keepdim=True))


def zoom_field(size: tuple[int, int], centre: Tensor, radius: Tensor) -> Tensor:
    """Return the displacements that shrink each object toward its centre. They fade to nothing at the frame."""
    places = pixel_centres(size, centre.device)[None]
    offsets = places - centre
    share_of_way_to_frame = offsets / (1 - centre * offsets.sign())
    near_object = bump(places, centre, (ZOOM_REACH * radius).clamp_min(MIN_ZOOM_REACH))
    return offsets * (1 - share_of_way_to_frame**2).prod(1, keepdim=True) * near_object


def _surround(small: Tensor, places: Tensor) -> Tensor:
    light = small.mean(1, keepdim=True)
    brighter = light.flatten(1).quantile(0.7, dim=1).view(-1, 1, 1, 1)
    is_dark = light < SURROUND_DARKNESS * brighter
    is_outer = places.norm(dim=0) > SURROUND_START
    # A surround fills the corners round a lit field. A dark lesion at the edge does not, nor does a digit's ground.
    dark_corners = is_dark[..., :: SIDE - 1, :: SIDE - 1].sum((2, 3), keepdim=True)
    dark_share_of_field = mean_over(is_dark.float(), (~is_outer).float().expand_as(light))
    has_surround = (dark_corners >= MIN_DARK_CORNERS) & (dark_share_of_field <= MAX_DARK_SHARE_OF_FIELD)
    is_surround = is_dark & is_outer & has_surround
    return (3 * blur(is_surround.float(), 2 * SMOOTHING)).clamp_max(1)  # Its soft rim counts too.


def _contrast(small: Tensor, places: Tensor, surround: Tensor) -> Tensor:
    """Return how far each place's colour is from the background's."""
    is_background = (places.norm(dim=0) > BORDER) & (surround < 0.5)
    background = small.masked_fill(~is_background, torch.nan).flatten(2).nanmedian(2).values
    background = torch.where(background.isnan(), small.flatten(2).median(2).values, background)
    difference = blur(small, SMOOTHING) - background[..., None, None]
    return difference.square().mean(1, keepdim=True).sqrt() * (1 - surround)


def mean_over(maps: Tensor, weights: Tensor) -> Tensor:
    """Return each channel's weighted mean, as a map of one pixel. It is 0 where nothing has weight."""
    return (maps * weights).sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True).clamp_min(1e-12)

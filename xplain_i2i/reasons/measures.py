"""What can be measured on an image and its object, and the words for more and for less of each.

Steps and floors were chosen by eye. A step is about the least change that can be seen with two pictures side by side.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from xplain_i2i.attribute import Attribute
from xplain_i2i.data.pixels import blur, resize, shrink
from xplain_i2i.edits.marks import thin_marks
from xplain_i2i.edits.objects import mean_over
from xplain_i2i.edits.warping import warp
from xplain_i2i.reasons.scene import Scene
from xplain_i2i.reasons.views import COLOUR_SIDE, DARK_STEEPNESS, GRAIN_SIDE, LIGHT, RED, YELLOW, Views

MIN_EDGE = 0.01  # Fainter edges cannot be seen to run one way or another.


@dataclass(frozen=True)
class Measure:
    name: str
    parts: tuple[str, ...]
    """The parts of an edit that it can describe."""
    read: Callable[[Views], Tensor]
    step: float
    more: str
    less: str
    """Words that follow "with". `{}` is where "slightly" or "much" goes, and `{size}` where a fraction does."""
    floor: float | None = None
    """A measure with a floor is compared as a ratio. The floor is added first, so a trace never seems to double."""
    needs_object: bool = False
    needs_skin: bool = False
    needs_colour: bool = False

    def values(self, views: Views) -> Tensor:
        """Return a number for each view. For a ratio it is a logarithm, so that any change is a difference."""
        values = self.read(views).flatten()
        return values if self.floor is None else (values + self.floor).log()


def _raggedness(views: Views) -> Tensor:
    """Return the squared length of the outline over the area, which is 1 for a disc."""
    down, across = torch.gradient(views.masks, dim=(2, 3))
    length = torch.hypot(down, across).sum((2, 3))
    return length.square() / (4 * torch.pi * views.masks.sum((2, 3)).clamp_min(1))


def _elongation(views: Views) -> Tensor:
    x, y = views.offsets.chunk(2, dim=1)
    xx, yy, xy = mean_over(torch.cat([x * x, y * y, x * y], dim=1), views.masks).unbind(1)
    difference = torch.hypot(xx - yy, 2 * xy)
    return ((xx + yy + difference + 1e-4) / (xx + yy - difference + 1e-4)).sqrt()


def _shape_asymmetry(views: Views) -> Tensor:
    """Return the share of the object that it does not cover when turned half round."""
    return mean_over(1 - warp(views.masks, -2 * views.offsets), views.masks)


def _colour_asymmetry(views: Views) -> Tensor:
    """Return how much the colour drifts from one side of the object to the other."""
    offsets = resize(views.offsets, COLOUR_SIDE) / views.scene.radius
    deviations = views.colours - views.own_colour
    drifts = [mean_over(deviations * axis, views.inside) for axis in offsets.chunk(2, dim=1)]
    return torch.cat(drifts, dim=1).norm(dim=1)


def _colour_variety(views: Views) -> Tensor:
    return mean_over((views.colours - views.own_colour).square(), views.inside).sum(1).sqrt()


def _dark_colour(views: Views) -> Tensor:
    return mean_over(views.colours, views.dark_parts)


def _pale_colour(views: Views) -> Tensor:
    return mean_over(views.colours, views.inside - views.dark_parts)


def _dark_share(views: Views) -> Tensor:
    """Return the share of the object that is darker than the first picture's object is in the mean."""
    return mean_over(torch.sigmoid(DARK_STEEPNESS * (views.own_colour[:1] - views.colours)[:, :1]), views.inside)


def _local_contrast(views: Views, region: Tensor) -> Tensor:
    """Return the region's usual local contrast. Roots are averaged, so that one sticker or hair counts little."""
    return mean_over(views.local_contrast.sqrt(), region).square()


def _depth_of_patches(views: Views, sign: int) -> Tensor:
    """Return how far the darkest patches, or the palest, stand from the object's mean.

    A dark area that only grows pulls the mean toward itself, and would seem to fade. So a change counts only as far as
    it also holds against the first picture's mean.
    """

    def depth_from(mean: Tensor) -> Tensor:
        excess = (sign * (views.colours - mean)[:, :1]).clamp_min(0)
        return mean_over(excess**4, views.inside) ** 0.25

    from_own_mean, from_first_mean = depth_from(views.own_colour), depth_from(views.own_colour[:1])
    unchanged = from_own_mean[:1]
    return from_own_mean.clamp(from_first_mean.minimum(unchanged), from_first_mean.maximum(unchanged))


def _blue_grey_share(views: Views) -> Tensor:
    light, red, yellow = views.colours.chunk(3, dim=1)
    is_blue_grey = torch.sigmoid(60 * (0.01 - yellow)) * torch.sigmoid(60 * (0.12 - red)) * (light < 0.65)
    return mean_over(is_blue_grey, views.inside)


def _edge_contrast(views: Views) -> Tensor:
    down, across = torch.gradient(views.colours, dim=(2, 3))
    on_edge = views.regions.inside * (1 - views.regions.inside)
    return mean_over(torch.hypot(down, across).norm(dim=1, keepdim=True), on_edge)


def _alignment(views: Views) -> Tensor:
    """Return how much the edges share one direction, from 0 to 1."""
    down, across = torch.gradient(views.colours[:, :1], dim=(2, 3))
    products = torch.cat([across**2 - down**2, 2 * across * down, across**2 + down**2], dim=1)
    means = mean_over(products, views.inside)
    return means[:, :2].norm(dim=1) / (means[:, 2] + MIN_EDGE**2)


def _halo(views: Views) -> Tensor:
    near = views.outside * blur(views.regions.inside, 0.08)
    return (mean_over(views.colours, near) - views.cast)[:, LIGHT]


def _thin_marks(views: Views) -> Tensor:
    return thin_marks(shrink(torch.stack(list(views.images)), GRAIN_SIDE)).mean((1, 2, 3))


def _coarseness(views: Views) -> Tensor:
    fine, coarse = (strength.mean((2, 3)) + 1e-3 for strength in (views.fine_grain, views.coarse_grain))
    return coarse / fine


def _colour_measures(
    names: str, part: str, read: Callable[[Views], Tensor], noun: str, step: float, needs_object: bool = True
) -> list[Measure]:
    """Return the lightness, redness and yellowness of one region. `noun` has `{}` where the adjective goes."""

    def measure(channel: int, quality: str, more: str, less: str) -> Measure:
        more, less = noun.format("{} " + more), noun.format("{} " + less)
        needs = {"needs_object": needs_object, "needs_colour": channel != LIGHT}
        return Measure(names.format(quality), (part,), lambda views: read(views)[:, channel], step, more, less, **needs)

    return [
        measure(LIGHT, "lightness", "lighter", "darker"),
        measure(RED, "redness", "redder", "less red"),
        measure(YELLOW, "yellowness", "yellower", "bluer"),
    ]


def _of_object(
    name: str, part: str, read: Callable[[Views], Tensor], step: float, more: str, less: str, floor: float
) -> Measure:
    return Measure(name, (part,), read, step, more, less, floor, needs_object=True)


def _corners(views: Views) -> Tensor:
    return mean_over(views.colours, views.regions.corners**2) - views.cast


AREA = _of_object("area", "size", lambda v: v.masks.mean((2, 3)), 0.06, "an area {size}", "an area {size}", 1e-4)
RAGGEDNESS = _of_object(
    "raggedness", "outline", _raggedness, 0.04, "a {} more ragged outline", "a {} smoother outline", 1e-3
)
MEASURES = [
    AREA,
    RAGGEDNESS,
    _of_object("elongation", "outline", _elongation, 0.07, "a {} more elongated shape", "a {} rounder shape", 1e-3),
    _of_object(
        "shape asymmetry",
        "outline",
        _shape_asymmetry,
        0.1,
        "a {} more asymmetric shape",
        "a {} more symmetric shape",
        0.05,
    ),
    *_colour_measures("overall {}", "tint", lambda v: v.cast, "a {} cast", 0.012, needs_object=False),
    *_colour_measures("{}", "colour", lambda v: v.own_colour, "a {} colour", 0.015),
    *_colour_measures("dark parts' {}", "pattern", _dark_colour, "{} dark parts", 0.035, needs_object=False),
    *_colour_measures("pale parts' {}", "pattern", _pale_colour, "{} pale parts", 0.035, needs_object=False),
    Measure("streaks", ("pattern",), _alignment, 0.2, "{} more streaks", "{} fewer streaks"),
    Measure("dark share", ("pattern",), _dark_share, 0.15, "a {} larger dark area", "a {} smaller dark area", 0.05),
    Measure(
        "mottling",
        ("pattern",),
        lambda v: _local_contrast(v, v.inside),
        0.13,
        "{} more mottling",
        "{} less mottling",
        0.003,
    ),
    Measure(
        "colour variety",
        ("pattern",),
        _colour_variety,
        0.08,
        "a {} more varied colour",
        "a {} more even colour",
        0.01,
    ),
    _of_object(
        "colour asymmetry",
        "pattern",
        _colour_asymmetry,
        0.3,
        "{} more asymmetric colouring",
        "{} more symmetric colouring",
        0.01,
    ),
    Measure(
        "dark patches",
        ("pattern",),
        lambda v: _depth_of_patches(v, -1),
        0.13,
        "{} stronger dark patches",
        "{} fainter dark patches",
        0.01,
    ),
    Measure(
        "pale patches",
        ("pattern",),
        lambda v: _depth_of_patches(v, 1),
        0.16,
        "{} stronger pale patches",
        "{} fainter pale patches",
        0.01,
    ),
    Measure(
        "blue-grey share",
        ("pattern", "colour"),
        _blue_grey_share,
        0.06,
        "{} more blue-grey",
        "{} less blue-grey",
        needs_object=True,
        needs_skin=True,
    ),
    _of_object("border contrast", "pattern", _edge_contrast, 0.12, "a {} sharper border", "a {} fainter border", 0.005),
    Measure(
        "halo lightness", ("background",), _halo, 0.012, "a {} lighter halo", "a {} darker halo", needs_object=True
    ),
    _of_object(
        "background variety",
        "background",
        lambda v: _local_contrast(v, v.outside),
        0.08,
        "a {} more uneven background",
        "a {} more even background",
        0.003,
    ),
    *_colour_measures("corner {}", "corners", _corners, "{} corners", 0.015, needs_object=False),
    Measure(
        "grain",
        ("detail",),
        lambda v: v.fine_grain.mean((2, 3)),
        0.07,
        "{} stronger grain",
        "{} smoother texture",
        1e-3,
    ),
    _of_object(
        "inner grain",
        "detail",
        lambda v: mean_over(v.fine_grain, v.inside),
        0.09,
        "{} stronger grain inside",
        "{} smoother texture inside",
        1e-3,
    ),
    _of_object(
        "granules",
        "detail",
        lambda v: mean_over(v.coarse_grain, v.inside),
        0.12,
        "{} stronger granules",
        "{} fainter granules",
        1e-3,
    ),
    Measure("coarseness", ("detail",), _coarseness, 0.09, "{} coarser grain", "{} finer grain", 1e-3),
]
# A sentence says whether the rim or the centre changed. A rule has few conditions, so it bounds their contrast.
ONLY_IN_RULES = _colour_measures("rim {}", "pattern", lambda v: v.rim_colour - v.core_colour, "a {} rim", 0.025)
ONLY_IN_SENTENCES = [
    *_colour_measures("rim {}", "pattern", lambda v: v.rim_colour, "a {} rim", 0.014),
    *_colour_measures("centre {}", "pattern", lambda v: v.core_colour, "a {} centre", 0.014),
    # This is too slow for the hundreds of edits behind a rule.
    Measure(
        "thin marks", ("detail",), _thin_marks, 0.25, "{} more thin dark marks", "{} fainter thin dark marks", 2e-3
    ),
]

CLINICAL = {
    AREA: replace(
        AREA,
        name="diameter",
        read=lambda views: AREA.read(views).sqrt(),
        step=AREA.step / 2,
        more="a diameter {size}",
        less="a diameter {size}",
    ),
    RAGGEDNESS: replace(
        RAGGEDNESS, name="border irregularity", more="a {} more irregular border", less="a {} more regular border"
    ),
}
"""With asymmetry and colour, these make the ABCD terms of dermoscopy."""


def measures_for(scene: Scene, attributes: Sequence[Attribute], extra: Sequence[Measure]) -> list[Measure]:
    """Return the usual and the extra measures that mean something in this scene, and the user's own."""
    suitable = []
    for measure in (*MEASURES, *extra):
        lacks_object = measure.needs_object and not scene.has_object
        lacks_skin = measure.needs_skin and not scene.is_skin
        lacks_colour = measure.needs_colour and scene.is_grey
        if not (lacks_object or lacks_skin or lacks_colour):
            suitable.append(CLINICAL.get(measure, measure) if scene.is_skin else measure)
    return [*suitable, *(_of_attribute(attribute, scene) for attribute in attributes)]


def _of_attribute(attribute: Attribute, scene: Scene) -> Measure:
    """A user's measure may describe any part. Its scale is unknown, so its step is a share of the image's own value."""

    def read(views: Views) -> Tensor:
        values = [attribute.value_of(image.float(), "an edit") for image in views.images]
        if attribute.threshold is not None:
            values = [float(value > attribute.threshold) for value in values]
        return views.masks.new_tensor(values)

    words = (attribute.words or attribute.name).replace("{", "{{").replace("}", "}}")
    if attribute.threshold is not None:
        return Measure(attribute.name, (), read, 0.25, f"{words} added", f"{words} removed")
    step = max(0.05 * abs(attribute.value_of(scene.image, "the image")), 1e-6)
    return Measure(attribute.name, (), read, step, f"{{}} more {words}", f"{{}} less {words}")

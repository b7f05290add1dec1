"""Edits of one part each, which need no editor. They find what a model reads where the editor never touches it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.attribute import Attribute
from xplain_i2i.data.pixels import blur, resize, size_of, with_channels
from xplain_i2i.edits.objects import mean_over
from xplain_i2i.reasons.movement import outline_waves, zooming
from xplain_i2i.reasons.parts import Parts, without_detail
from xplain_i2i.reasons.scene import Scene

# What an amount of 1 does. Each was chosen by eye, to be about as large as real images differ in that part.
ZOOM = 0.3
RIPPLE, RIPPLE_LOBES = 0.11, (3, 4, 7)  # As a share of the radius.
MIN_RIPPLE = 0.03  # In half-widths, so that it shows on a small object.
TINT, COLOUR = 0.05, 0.1
BLOTCHES_INSIDE, BLOTCHES_OUTSIDE, GRAIN = 0.05, 0.04, 0.012  # Root mean squares.
BLOTCH_SIZE, GRAIN_SIZE = 0.025, 0.004  # As shares of the side.
AMPLIFYING, FADING = 0.3, 0.4  # The share of the image's own variation that is added, or taken away.
CORNER_DARKENING, CORNER_LIGHTENING = 0.3, 0.06
BROWNER = (-0.25, -0.8, -1.0)  # It changes every usual measure of colour: each channel, and each difference of two.
FULL_CONTRAST, MIN_BOLDNESS = 0.3, 0.3
MAX_AMOUNT = 3.0
MAX_GROWN_RADIUS = 0.8  # In half-widths.
DARK_CORNERS = 0.5  # As a share of the background's lightness. Such corners are probed by lightening them.


@dataclass(frozen=True, eq=False)
class Prober:
    """Each method takes an amount, which is positive for more of its part and negative for less."""

    scene: Scene
    attributes: Sequence[Attribute] = ()
    hue: tuple[float, ...] = BROWNER
    """The direction in which `tint` and `colour` go."""

    def edits(self) -> dict[str, Callable[[float], Parts]]:
        """Return the edits that mean something in this scene, and those of the user's attributes."""
        edits = {"size": self.size, "tint": self.tint, "pattern": self.pattern}
        edits |= {"corners": self.corners, "detail": self.detail}
        if self.scene.has_object:
            edits |= {"outline": self.outline, "colour": self.colour, "background": self.background}
        return edits | {attribute.name: self._of(attribute) for attribute in self.attributes if attribute.edit}

    def first_amount(self, part: str) -> float:
        """Return the amount to probe with: 1, unless the image leaves no room that way."""
        if part != "corners":
            return 1.0
        corners = mean_over(self._image, self._region("corners") ** 2).mean()
        return -1.0 if corners < DARK_CORNERS * self._background_colour.mean() else 1.0

    def max_amount(self, part: str, sign: float) -> float:
        """Return the amount beyond which the edit no longer looks like a photograph. A small object can grow more."""
        if part == "size" and sign < 0:
            return max(MAX_AMOUNT, math.log(MAX_GROWN_RADIUS / float(self.scene.radius)) / ZOOM)
        return MAX_AMOUNT

    def size(self, amount: float) -> Parts:
        return Parts(self.scene, {"size": zooming(self.scene, ZOOM * amount)}, {})

    def outline(self, amount: float) -> Parts:
        """Ripple the outline, or draw it toward a circle."""
        waves, pulls = outline_waves(self.scene)
        if amount > 0:
            heights = torch.zeros_like(waves[:, 0, 0, 0])
            heights[[2 * (lobes - 1) for lobes in RIPPLE_LOBES]] = (
                max(RIPPLE, MIN_RIPPLE / float(self.scene.radius)) * amount
            )
        else:
            heights = min(1.0, -FADING * amount) * mean_over(waves, self.scene.mask).flatten()
        return Parts(self.scene, {"outline": (heights.view(-1, 1, 1, 1) * pulls).sum(0, keepdim=True)}, {})

    def tint(self, amount: float) -> Parts:
        return self._painting("tint", TINT * amount * self._hue * resize(self.scene.is_lit, self._size))

    def colour(self, amount: float) -> Parts:
        return self._painting("colour", COLOUR * amount * self._boldness * self._hue * self._cover)

    def pattern(self, amount: float) -> Parts:
        region = self._region("background")
        if self.scene.has_object:  # Amplifying the object's pale fringe would give it a halo.
            region = (self._cover if amount > 0 else self._region("inside")) ** 4
        return self._painting("pattern", self._mottling(region, BLOTCHES_INSIDE, amount))

    def background(self, amount: float) -> Parts:
        region = self._region("background") ** 4 * resize(self.scene.is_lit, self._size)
        return self._painting("background", self._mottling(region, BLOTCHES_OUTSIDE, amount))

    def corners(self, amount: float) -> Parts:
        if amount > 0:
            change = -min(1.0, CORNER_DARKENING * amount) * self._image
        else:
            shadow = (self._background_colour - self._image).clamp_min(0)
            change = min(1.0, -FADING * amount) * shadow - CORNER_LIGHTENING * amount
        return self._painting("corners", change * self._region("corners"))

    def detail(self, amount: float) -> Parts:
        own = self._image - without_detail(self._image)
        return self._painting("detail", _more_or_less(own, GRAIN * self._noise(GRAIN_SIZE), amount))

    def _of(self, attribute: Attribute) -> Callable[[float], Parts]:
        image = with_channels(self.scene.image.cpu(), 3)

        def edit(amount: float) -> Parts:
            apply = attribute.with_more if amount > 0 else attribute.with_less
            change = with_channels(apply(image, np.random.default_rng(0)) - image, len(self.scene.image))
            return self._painting(attribute.name, min(1.0, abs(amount)) * change.to(self._image)[None])

        return edit

    def _mottling(self, region: Tensor, strength: float, amount: float) -> Tensor:
        """Vary the region more or less, and keep its mean."""
        change = _more_or_less(
            without_detail(self._image), self._boldness * strength * self._noise(BLOTCH_SIZE), amount
        )
        return (change - mean_over(change, region)) * region

    def _painting(self, part: str, paint: Tensor) -> Parts:
        return Parts(self.scene, {}, {part: paint})

    def _region(self, name: str) -> Tensor:
        return resize(getattr(self.scene.regions, name), self._size)

    def _noise(self, size: float) -> Tensor:
        noise = blur(torch.randn(self._size, generator=torch.Generator().manual_seed(0)), size)
        return (noise / noise.square().mean().sqrt()).to(self._image)

    @property
    def _image(self) -> Tensor:
        return self.scene.image[None]

    @property
    def _size(self) -> tuple[int, int]:
        return size_of(self.scene.image)

    @cached_property
    def _contrast(self) -> Tensor:
        """A map of how far each place's colour is from the background's."""
        return (blur(self._image, BLOTCH_SIZE) - self._background_colour).square().mean(1, keepdim=True).sqrt()

    @cached_property
    def _cover(self) -> Tensor:
        """The object's mask, faded where the object itself fades, so that a new colour draws no new edge."""
        inside = self._region("inside")
        return inside * (self._contrast / mean_over(self._contrast, inside).clamp_min(1e-3)).clamp_max(1)

    @cached_property
    def _boldness(self) -> float:
        """Paint is fainter on a faint object, since it would otherwise hide the object or pass for another."""
        if not self.scene.has_object:
            return 1.0
        return float((mean_over(self._contrast, self._region("inside")) / FULL_CONTRAST).clamp(MIN_BOLDNESS, 1))

    @cached_property
    def _hue(self) -> Tensor:
        hue = [-1.0] * len(self.scene.image) if self.scene.is_grey else self.hue
        return self._image.new_tensor(hue).view(1, -1, 1, 1)

    @cached_property
    def _background_colour(self) -> Tensor:
        return mean_over(self._image, self._region("background") * resize(self.scene.is_lit, self._size))


def _more_or_less(own: Tensor, new: Tensor, amount: float) -> Tensor:
    """Amplify the image's own variation and add new, or else fade its own."""
    return amount * (AMPLIFYING * own + new) if amount > 0 else max(-1.0, FADING * amount) * own

"""`Parts`: an edit as named pieces, of which any can be drawn without the others."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from xplain_i2i.data.pixels import blur, resize, size_of
from xplain_i2i.edits.marks import thin_marks
from xplain_i2i.edits.objects import mean_over
from xplain_i2i.edits.warping import Edited, chained, warp
from xplain_i2i.reasons.movement import inverted, measured_flow, zoom_within
from xplain_i2i.reasons.scene import Regions, Scene

NAMES = ("size", "outline", "tint", "colour", "pattern", "background", "corners", "detail")

# These were chosen by eye.
DETAIL_BLUR = 0.01  # As a share of the side. Detail is what this blur takes out of a change.
MIN_DETAIL_BLUR_PIXELS = 0.7
OBJECT_MARGIN = 0.025  # As a share of the side. A change this near the object counts as the object's.
BOLD_MARK = 0.1  # The contrast from which a thin mark, such as a ruler, counts as detail with all of its darkness.
MIN_MOVE_PIXELS = 0.25
MIN_PAINT = 0.001  # A root mean square. A fainter part is a quarter of a grey level, and is not worth a query.


@dataclass(frozen=True, eq=False)
class Parts:
    scene: Scene
    flows: dict[str, Tensor]
    paints: dict[str, Tensor]
    """What each adds to the image after `paint_flow` has moved it."""
    paint_flow: Tensor | None = None
    way_back: Tensor | None = None
    """The flow that undoes `paint_flow`."""
    _moved: dict[frozenset[str], Tensor] = field(default_factory=dict, repr=False)
    """The image after each subset of the flows so far. Subsets of these parts share it."""

    @property
    def names(self) -> list[str]:
        return [*self.flows, *self.paints]

    def only(self, names: Collection[str]) -> "Parts":
        flows = {name: flow for name, flow in self.flows.items() if name in names}
        paints = {name: paint for name, paint in self.paints.items() if name in names}
        return replace(self, flows=flows, paints=paints)

    def without(self, names: Collection[str]) -> "Parts":
        return self.only([name for name in self.names if name not in names])

    def scaled(self, strength: float) -> "Parts":
        flows = {name: strength * flow for name, flow in self.flows.items()}
        paints = {name: strength * paint for name, paint in self.paints.items()}
        return replace(self, flows=flows, paints=paints, _moved={})

    def draw(self) -> Tensor:
        """Move the image, and add the paint where the things that it covered now lie."""
        image = self.moved()
        if self.paints:
            image = image + self._carried(torch.stack(list(self.paints.values())).sum(0))
        return image[0].clamp(0, 1)

    def edited(self) -> Edited:
        """Return the drawing with its flow."""
        image = self.draw()[None]
        return Edited.unmoved(image) if self.flow is None else Edited(image, self.flow)

    def moved(self) -> Tensor:
        """Return a batch of the one image, moved but not painted."""
        image, names = self.scene.image[None], frozenset(self.flows)
        if self.flow is not None and names not in self._moved:
            self._moved[names] = warp(image, self.flow, "bicubic")
        return self._moved.get(names, image)

    def mask(self) -> Tensor:
        """Return where the object lies in the drawing."""
        return self.scene.mask if self.flow is None else warp(self.scene.mask, self.flow)

    @cached_property
    def flow(self) -> Tensor | None:
        return torch.stack(list(self.flows.values())).sum(0) if self.flows else None

    def _carried(self, paint: Tensor) -> Tensor:
        if self.paint_flow is None or self.way_back is None:
            return paint
        if self.flow is None:
            return warp(paint, self.way_back)
        return paint if self.flow.allclose(self.paint_flow) else warp(paint, chained(self.way_back, self.flow))


def split(scene: Scene, edited: Tensor, known_flow: Tensor) -> Parts:
    """Split the change from the scene's image to the edited one. Parts that are too faint to matter are left out."""
    whole_flow = measured_flow(scene, edited, known_flow)
    zoom = zoom_within(scene, whole_flow)
    half_width = min(size_of(edited)) / 2
    flows = {"size": zoom, "outline": whole_flow - zoom}
    flows = {name: flow for name, flow in flows.items() if flow.abs().max() * half_width >= MIN_MOVE_PIXELS}
    moving = Parts(scene, flows, {})
    paints = _split_paint(scene, moving.moved(), edited[None], moving.mask())
    paints = {name: paint for name, paint in paints.items() if paint.square().mean().sqrt() >= MIN_PAINT}
    way_back = None if moving.flow is None else inverted(moving.flow)
    return replace(moving, paints=paints, paint_flow=moving.flow, way_back=way_back)


def without_detail(images: Tensor) -> Tensor:
    return blur(images, max(DETAIL_BLUR, MIN_DETAIL_BLUR_PIXELS / min(size_of(images))))


def _bold_marks(images: Tensor) -> Tensor:
    marks = thin_marks(images)
    return marks * (marks.mean(1, keepdim=True) / BOLD_MARK - 1).clamp(0, 1)


def _split_paint(scene: Scene, moved: Tensor, edited: Tensor, mask: Tensor) -> dict[str, Tensor]:
    """The tint is the background's mean change, over the whole frame. On the background alone it would be a halo."""
    size = size_of(edited)
    in_marks = _bold_marks(moved) - _bold_marks(edited)
    change = edited - moved - in_marks
    with_margin = (2 * blur(mask, OBJECT_MARGIN)).clamp_max(1).maximum(mask)
    inside, background, corners = (resize(region, size) for region in Regions.round(with_margin))
    is_lit, mask = resize(scene.is_lit, size), resize(mask, size)

    tint = mean_over(change, background * is_lit) * is_lit
    colour = mean_over(change - tint, mask.square()) * mask
    rest = change - tint - colour
    broad = without_detail(rest)
    if not scene.has_object:
        inside, background = background, inside
    return {
        "tint": tint,
        "colour": colour,
        "pattern": broad * inside,
        "background": broad * background,
        "corners": broad * corners,
        "detail": rest - broad + in_marks,
    }

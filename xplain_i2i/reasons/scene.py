"""`Scene`: an explained image with its object, and the regions that the parts of an edit are named after."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from xplain_i2i.data.pixels import blur, resize
from xplain_i2i.edits.objects import find_object, mean_over
from xplain_i2i.edits.warping import pixel_centres
from xplain_i2i.nets import detector
from xplain_i2i.reasons.segmentation import outline_object

# These were chosen by eye.
SIDE = 64  # Of masks and flows.
EDGE_SOFTNESS = 0.012  # As a share of the side.
CORNER_START, CORNER_END = 0.9, 1.15  # In half-widths from the middle. The corners fade in between these.
MAX_OBJECT_SHARE = 0.99  # A mask of the whole frame marks no object.
MIN_SKIN_REDNESS = 0.015
MAX_GREY_CHROMA = 0.01
MIN_RADIUS = 0.1  # In half-widths.


class Regions(NamedTuple):
    """Maps that add up to 1, with a row for each image."""

    inside: Tensor
    background: Tensor
    corners: Tensor

    @classmethod
    def round(cls, masks: Tensor) -> "Regions":
        from_middle = pixel_centres((SIDE, SIDE), masks.device).norm(dim=0)
        in_corner = ((from_middle - CORNER_START) / (CORNER_END - CORNER_START)).clamp(0, 1)
        return cls(masks, (1 - masks) * (1 - in_corner), (1 - masks) * in_corner)


@dataclass(frozen=True, eq=False)
class Scene:
    image: Tensor
    mask: Tensor
    """A batch of one soft map of the object. Where there is none, it is all zeros."""
    artifact_logits: Tensor | None
    """One for each of the detector's artifacts. It knows only skin, so for any other image this is None."""

    @classmethod
    def of(cls, image: Tensor, given_mask: Tensor | None = None) -> "Scene":
        """Use the given mask. Otherwise outline a lesion with the detector, and any other object by its colours."""
        found = detector.detect_once(image[None]) if _may_be_skin(image) else None
        lesion = artifact_logits = None
        if found is not None and found.is_skin > 0:
            lesion, artifact_logits = found.lesion[0], found.artifacts[0]
        mask = outline_object(image, lesion) if given_mask is None else given_mask
        if mask is None or mask.mean() > MAX_OBJECT_SHARE:
            return cls(image, image.new_zeros(1, 1, SIDE, SIDE), artifact_logits)
        soft_mask = blur(resize(mask.to(image), SIDE), EDGE_SOFTNESS)[None]
        return cls(image, soft_mask * (soft_mask.max() > 0.5), artifact_logits)

    @property
    def is_skin(self) -> bool:
        return self.artifact_logits is not None

    @property
    def artifacts(self) -> list[str]:
        if self.artifact_logits is None:
            return []
        return list(compress(detector.ARTIFACTS, (self.artifact_logits > 0).tolist()))

    @cached_property
    def is_grey(self) -> bool:
        """Whether it has no colour, even if the classifier takes three channels."""
        return bool((self.image - self.image[:1]).abs().max() < MAX_GREY_CHROMA)

    @cached_property
    def has_object(self) -> bool:
        return bool(self.mask.any())

    @cached_property
    def regions(self) -> Regions:
        return Regions.round(self.mask)

    @cached_property
    def is_lit(self) -> Tensor:
        """A map that is 0 on a black frame, such as a dermatoscope's."""
        return 1 - resize(find_object(self.image[None]).surround, SIDE)

    @cached_property
    def centre(self) -> Tensor:
        return mean_over(pixel_centres((SIDE, SIDE), self.mask.device)[None], self.mask)

    @cached_property
    def radius(self) -> Tensor:
        """That of a disc of the object's area, in half-widths. Without an object, that of the frame."""
        share = self.mask.mean((2, 3), keepdim=True) if self.has_object else self.mask.new_ones(1, 1, 1, 1)
        return (4 * share / torch.pi).sqrt().clamp_min(MIN_RADIUS)


def _may_be_skin(image: Tensor) -> bool:
    """The detector takes any blob on a plain ground for a lesion. So the lighter places must be redder than green."""
    if len(image) != 3:
        return False
    red, green, _ = resize(image, SIDE)
    return bool((red - green)[red >= red.median()].median() >= MIN_SKIN_REDNESS)

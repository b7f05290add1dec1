"""`Photo`: what one pass of the detector tells of an image. All the built-in attributes read from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from skimage.color import rgb2lab
from torch import Tensor

from xplain_i2i.data.decode import decode, to_array
from xplain_i2i.data.pixels import resize, size_of, with_channels
from xplain_i2i.nets.detector import ARTIFACTS, SIZE, Detection, load_detector
from xplain_i2i.runtime.devices import choose_device

# These were all chosen by eye. docs/benchmarks.md gives the accuracy that results.
COLOUR_SIDE = 56  # Colours are read from a copy this small.
MIN_SKIN_SHARE = 0.15  # Of the frame.
MAX_ITA_DOUBT = 8.0  # Degrees by which ITA may depend on where the lesion is taken to end.
MIN_ITA = -90.0  # Below it the colour is both dark and blue, which skin is not.
MIN_LIT_SHARE = 0.5  # Of the lightness of the lighter pixels. Anything darker is taken for a corner or a hair.
STRICT_OUTLINE, LENIENT_OUTLINE = -2.0, 1.5  # Logits of the lesion map, on either side of the usual outline at 0.
OUTLINE_SOFTNESS = 0.7  # It scales those logits, so that an edit of the skin fades into the lesion.
MAX_GREY_CHROMA = 1.0  # In units of a* and b*. Rounding in a grey picture that was saved as RGB stays under it.


class SkinColour(NamedTuple):
    ita: float
    """The individual typology angle, in degrees."""
    lightness: float
    redness: float


@dataclass(frozen=True, eq=False)
class Photo:
    image: Tensor
    """The full frame in RGB, at the detector's size."""
    artifacts: dict[str, float]
    """The probability of each of the detector's artifacts."""
    skin_probability: float
    lab: np.ndarray
    """The L*, a* and b* of each pixel of a small copy."""
    lesion: np.ndarray
    """For each of those pixels, the logit that it lies in a lesion."""

    @cached_property
    def skin(self) -> SkinColour:
        return skin_colour(self._outside_lesion(0))

    @property
    def has_little_skin(self) -> bool:
        """Tell whether too little skin shows, or its colour depends on where the lesion is taken to end."""
        visible_share = _is_lit(self._outside_lesion(0)).sum() / len(self.lab)
        strict = skin_colour(self._outside_lesion(STRICT_OUTLINE))
        lenient = skin_colour(self._outside_lesion(LENIENT_OUTLINE))
        doubt = abs(strict.ita - lenient.ita)
        return bool(visible_share < MIN_SKIN_SHARE or doubt > MAX_ITA_DOUBT or self.skin.ita < MIN_ITA)

    def _outside_lesion(self, outline: float) -> np.ndarray:
        """Return the colours outside the outline. If the lesion fills the frame, return the 2% least like it."""
        return self.lab[self.lesion <= max(outline, np.quantile(self.lesion, 0.02))]


@dataclass(frozen=True)
class FromPhoto:
    """A measure that reads a `Photo`. It takes an array as any measure does, but an audit hands it a shared photo."""

    read: Callable[[Photo], float]

    def __call__(self, image: np.ndarray) -> float:
        (photo,) = examine(framed(decode(image, "the image"))[None])
        return self.read(photo)


def framed(image: Tensor) -> Tensor:
    """Return the full frame as the detector takes it."""
    return with_channels(resize(image, SIZE), 3).clamp(0, 1)


def examine(images: Tensor) -> list[Photo]:
    """Run the detector once over a batch of framed images."""
    images = images.cpu()
    found = _detect(images)
    artifacts = found.artifacts.double().sigmoid().tolist()
    colours = rgb2lab(to_array(resize(images, COLOUR_SIDE))).reshape(len(images), -1, 3)
    # The conversion leaves grey a trace of colour, which grows with lightness and so would pass for a cast.
    is_grey = np.abs(colours[..., 1:]).max(axis=(1, 2)) < MAX_GREY_CHROMA
    colours[is_grey, :, 1:] = 0
    lesions = resize(found.lesion, COLOUR_SIDE).flatten(1).numpy()
    return [
        Photo(
            image=images[row],
            artifacts=dict(zip(ARTIFACTS, artifacts[row], strict=True)),
            skin_probability=float(found.is_skin[row].sigmoid()),
            lab=colours[row],
            lesion=lesions[row],
        )
        for row in range(len(images))
    ]


def skin_colour(lab: np.ndarray) -> SkinColour:
    """Return the median colour of these pixels, leaving out those that are far darker than the rest."""
    lightness, redness, yellowness = np.median(lab[_is_lit(lab)], axis=0).tolist()
    # This passes 90° where skin is bluer than neutral. A plain arctangent would call such skin very dark.
    ita = float(np.degrees(np.arctan2(lightness - 50, yellowness)))
    return SkinColour(ita, lightness, redness)


def skin_map(image: Tensor) -> Tensor:
    """Return a map of the image's size that is near 1 on the skin and near 0 on the lesion."""
    lesion = _lesion_logits(framed(image).numpy().tobytes())
    return resize(torch.sigmoid(-OUTLINE_SOFTNESS * lesion), size_of(image))


@lru_cache(maxsize=1)
def _lesion_logits(framed_pixels: bytes) -> Tensor:
    """Several edits in a row ask about one image. It comes as bytes, since a cache cannot compare tensors."""
    image = torch.tensor(np.frombuffer(framed_pixels, np.float32)).view(1, 3, SIZE, SIZE)
    return _detect(image).lesion[0]


@torch.no_grad()
def _detect(images: Tensor) -> Detection:
    device = choose_device(None)
    return load_detector(device).detect(images.to(device))


def _is_lit(lab: np.ndarray) -> np.ndarray:
    lightness = lab[:, 0]
    return lightness >= MIN_LIT_SHARE * np.quantile(lightness, 0.9)

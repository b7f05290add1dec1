"""The latent space around one image, and every point in it that the classifier has judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.abele.autoencoder import Autoencoder
from xplain_i2i.counterfactuals.soundness import are_sound
from xplain_i2i.data.pixels import distance, with_channels
from xplain_i2i.edits.stretching import is_overstretched
from xplain_i2i.edits.warping import Edited
from xplain_i2i.explainer import Case, query_together
from xplain_i2i.stats import margins

# These were chosen by eye.
CALIBRATION_CODES = 512  # How many real codes set the threshold of validity.
UNUSUAL_SHARE = 0.01  # A code is invalid if it scores below this share of them.
OWN_SCORE_SLACK = 0.1  # A code whose logit is within this of the image's own is always valid.
DRAWS_PER_PRIOR_CODE = 8  # Drawing from the prior gives up after this many tries for each code.


@dataclass(frozen=True, eq=False)
class Point:
    """A code, its image, and the classifier's answer for exactly that image."""

    code: np.ndarray
    half_image: Tensor
    """Hundreds are kept, so they are in half precision."""
    flow: Tensor
    probabilities: np.ndarray
    distance: float
    is_rough: bool
    """Whether the answer came in lower precision. Such a point must be confirmed before it is shown."""

    @property
    def image(self) -> Tensor:
        return self.half_image.float()

    @property
    def edited(self) -> Edited:
        return Edited(self.image[None], self.flow[None])

    @cached_property
    def is_overstretched(self) -> bool:
        return bool(is_overstretched(self.edited))

    @cached_property
    def label(self) -> int:
        return int(self.probabilities.argmax())

    @cached_property
    def margins(self) -> np.ndarray:
        return margins(self.probabilities)


class Space:
    code: np.ndarray
    """The explained image's own code."""
    rejected: int
    """How many codes were not queried because they were invalid."""

    def __init__(self, case: Case, autoencoder: Autoencoder, order: list[int], calibrated: bool) -> None:
        """Read the case's image.

        Args:
            order: where each of the classifier's classes stands among the autoencoder's.
            calibrated: judge validity against real codes, and not by the paper's fixed threshold.
        """
        self.case = case
        self._autoencoder = autoencoder
        self._decoder = autoencoder.decoder(case.image)
        self.code = self._decoder.code.cpu().numpy()
        self._real_codes = autoencoder.codebook.codes.cpu().numpy()
        self._real_labels = np.argsort(order)[autoencoder.codebook.labels.cpu().numpy()]
        self._min_validity = _calibrated_validity(autoencoder, self._decoder.code) if calibrated else 0.0
        self._points: dict[bytes, Point] = {}
        self.rejected = 0

    @property
    def points(self) -> list[Point]:
        return list(self._points.values())

    def judged(self) -> tuple[np.ndarray, np.ndarray]:
        """Return every judged code with its probabilities. The explained image's come first."""
        codes = np.stack([self.code, *(point.code for point in self.points)])
        return codes, np.stack([self.case.probabilities, *(point.probabilities for point in self.points)])

    def decode(self, codes: np.ndarray) -> Edited:
        images, flows = self._decoder.decode(torch.from_numpy(codes).float())
        return Edited(with_channels(images, len(self.case.image)).clamp(0, 1), flows)

    def real_codes(self, count: int, classes: list[int] | None = None) -> np.ndarray:
        """Draw the codes of training images, from these classes if there are any."""
        codes = self._real_codes
        if classes is not None and np.isin(self._real_labels, classes).any():
            codes = codes[np.isin(self._real_labels, classes)]
        return codes[self.case.rng.integers(len(codes), size=count)]

    def probes(self, count: int, classes: list[int] | None = None, min_way: float = 0.0) -> np.ndarray:
        """Draw points on the way to real codes, each at least `min_way` of the way there."""
        ways = self.case.rng.uniform(min_way, 1, (count, 1))
        offsets = self.real_codes(count, classes) - self.code
        return (self.code + ways * offsets).astype(np.float32)

    def prior_codes(self, count: int) -> np.ndarray:
        """Draw valid codes from the prior. There may be fewer than were asked for."""
        drawn = self.case.rng.standard_normal((DRAWS_PER_PRIOR_CODE * count, len(self.code)), np.float32)
        return drawn[self.is_valid(drawn)][:count]

    def is_valid(self, codes: np.ndarray) -> np.ndarray:
        return self._autoencoder.validity(torch.from_numpy(codes).float()).numpy() > self._min_validity

    def only_valid(self, codes: np.ndarray) -> np.ndarray:
        """Drop the invalid codes, and count them in `rejected`."""
        valid = codes[self.is_valid(codes)] if len(codes) else codes
        self.rejected += len(codes) - len(valid)
        return valid

    def only_new(self, codes: np.ndarray) -> np.ndarray:
        """Drop the codes that were judged already, and any repeats."""
        row_of_code = {_key(code): row for row, code in enumerate(codes)}
        rows = [row for key, row in row_of_code.items() if key not in self._points]
        return codes[rows].astype(np.float32)

    def points_at(self, codes: np.ndarray) -> list[Point]:
        """Return the points of those codes that have been judged."""
        return [self._points[_key(code)] for code in codes if _key(code) in self._points]

    def only_sound(self, points: list[Point]) -> list[Point]:
        """Drop the points that do not look like real images."""
        points = [point for point in points if not point.is_overstretched]
        inspector = self._autoencoder.inspector
        if inspector is None:
            return points
        return list(compress(points, are_sound(inspector, [point.image for point in points], [self.case.image])))

    def add(self, point: Point) -> None:
        self._points[_key(point.code)] = point


class _Drawn(NamedTuple):
    space: Space
    code: np.ndarray
    half_image: Tensor
    flow: Tensor


def query_codes(spaces: Sequence[Space], codes: Sequence[np.ndarray], rough: bool = False) -> None:
    """Decode each space's codes, ask the classifier about all of them together, and add the points to their spaces."""
    drawn: list[_Drawn] = []
    for space, own_codes in zip(spaces, codes, strict=True):
        for rows in space.case.query.chunks(len(own_codes), space.case.image):
            images, flows = space.decode(own_codes[rows])
            drawn += [_Drawn(space, *point) for point in zip(own_codes[rows], images.half(), flows, strict=True)]

    first_case = spaces[0].case
    for rows in first_case.query.chunks(len(drawn), first_case.image):
        chunk = drawn[rows]
        images = torch.stack([item.half_image for item in chunk]).float()
        answers = query_together([item.space.case for item in chunk], images.split(1), rough)
        for item, image, probabilities in zip(chunk, images, answers, strict=True):
            change = float(distance(image, item.space.case.image))
            item.space.add(Point(item.code, item.half_image, item.flow, probabilities[0], change, rough))


def _calibrated_validity(autoencoder: Autoencoder, own_code: Tensor) -> float:
    """A trained discriminator is near 0.5 everywhere, so its threshold is set from the scores of real codes."""
    scores = autoencoder.validity(torch.cat([own_code[None], autoencoder.codebook.codes[:CALIBRATION_CODES]]))
    own_score, real_scores = float(scores[0]), scores[1:]
    return min(float(real_scores.quantile(UNUSUAL_SHARE)), own_score - OWN_SCORE_SLACK)


def _key(code: np.ndarray) -> bytes:
    """Codes that differ only by rounding, as the children of two equal parents do, are one point."""
    return code.astype(np.float32).astype(np.float16).tobytes()

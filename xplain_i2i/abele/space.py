"""The latent space around one image, and every point in it that the classifier has judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.abele.autoencoder import Autoencoder
from xplain_i2i.data.pixels import distance, with_channels
from xplain_i2i.explainer import Case
from xplain_i2i.stats import margins

_UNUSUAL = 0.01
_DRAWS = 8


@dataclass(frozen=True)
class Point:
    code: np.ndarray
    image: Tensor
    """In half precision. The classifier saw exactly these values."""
    probabilities: np.ndarray
    distance: float

    @cached_property
    def label(self) -> int:
        return int(self.probabilities.argmax())

    @cached_property
    def margins(self) -> np.ndarray:
        return margins(self.probabilities)


class Space:
    def __init__(self, case: Case, autoencoder: Autoencoder, order: list[int], calibrated: bool) -> None:
        """`order` maps the classifier's classes to the autoencoder's."""
        self.case, self._autoencoder = case, autoencoder
        own, self._draw, _ = autoencoder.decoder(case.image)
        self.code: np.ndarray = own.cpu().numpy()
        book = autoencoder.codebook
        self._real = book.codes.cpu().numpy()
        self._real_labels = np.argsort(order)[book.labels.cpu().numpy()]
        # A trained discriminator is near 0.5 everywhere, so its score is compared with those of real images.
        scores = autoencoder.validity(torch.cat([own[None], book.codes[:512]]))
        self._least_valid = min(float(scores[1:].quantile(_UNUSUAL)), float(scores[0]) - 0.1) if calibrated else 0.0
        self._seen: dict[bytes, Point] = {}
        self.rejected = 0

    @property
    def points(self) -> list[Point]:
        return list(self._seen.values())

    def decode(self, codes: np.ndarray) -> Tensor:
        return with_channels(self._draw(torch.from_numpy(codes).float()), len(self.case.image)).clamp(0, 1)

    def real(self, count: int, classes: list[int] | None = None) -> np.ndarray:
        """Codes of training images."""
        among = self._real if classes is None else self._real[np.isin(self._real_labels, classes)]
        among = among if len(among) else self._real
        return among[self.case.rng.integers(len(among), size=count)]

    def probes(self, count: int, classes: list[int] | None = None, least: float = 0.0) -> np.ndarray:
        """Points on the way to real codes."""
        way = self.case.rng.uniform(least, 1, (count, 1))
        return (self.code + way * (self.real(count, classes) - self.code)).astype(np.float32)

    def prior(self, count: int) -> np.ndarray:
        """Valid draws from the prior: fewer than asked for if a bounded number of tries finds too few."""
        drawn = self.case.rng.standard_normal((_DRAWS * count, len(self.code)), np.float32)
        return drawn[self.valid(drawn)][:count]

    def valid(self, codes: np.ndarray) -> np.ndarray:
        return self._autoencoder.validity(torch.from_numpy(codes)).numpy() > self._least_valid

    def knows(self, code: np.ndarray) -> bool:
        return code.astype(np.float32).tobytes() in self._seen

    def judge(self, codes: np.ndarray, limit: int, filtered: bool = True) -> list[Point | None]:
        """Query at most `limit` new, valid codes. A known code costs nothing, and one left unjudged gives None."""
        codes = codes.astype(np.float32)
        valid = self.valid(codes) if filtered and len(codes) else np.ones(len(codes), bool)
        self.rejected += int((~valid).sum())
        fresh = list({code.tobytes(): code for code in codes[valid] if not self.knows(code)}.values())[: max(0, limit)]
        for part in self.case.query.chunks(len(fresh), self.case.image):
            images = self.decode(np.stack(fresh[part])).half()
            shown = images.float()
            judged = zip(
                fresh[part], images, self.case.query(shown), distance(shown, self.case.image).tolist(), strict=True
            )
            self._seen |= {point[0].tobytes(): Point(*point) for point in judged}
        return [self._seen.get(code.tobytes()) for code in codes]

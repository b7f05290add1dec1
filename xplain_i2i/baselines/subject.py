"""One image and its classifier, in the forms that Captum takes."""

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.pixels import blur
from xplain_i2i.edits.fills import FILL_BLUR
from xplain_i2i.explainer import Case

# All of these were chosen by eye. Effects are in log-odds.
MIN_QUERIES_TO_TEST_BASELINES = 16
MIN_BLUR_EFFECT = 0.1
MIN_GREY_ADVANTAGE = 10  # How many times the blur's effect the grey image must have, to be used in its place.
MAX_ROUNDING_EFFECT = 1e-5
GREY = 0.5


class Subject:
    """What a method explains. Its score is the target's log-odds, and every call counts against the case's budget."""

    def __init__(self, case: Case, classifier: Classifier) -> None:
        self.case = case
        self.classifier = classifier
        self.image = case.image.clone()  # The caller may have made it in inference mode.
        self.inputs = self.image[None]
        self.batch_size = classifier.batch_size(self.image)
        self._own_score = classifier.log_odds(case.probabilities[None], case.target)
        self._largest_effect = 0.0

    @property
    def queries_left(self) -> int:
        return self.case.query.left

    @property
    def has_moved(self) -> bool:
        """Whether any image given to `score` has changed it by more than rounding could."""
        return self._largest_effect > MAX_ROUNDING_EFFECT

    def baselines(self, blurs: tuple[float, ...] = (FILL_BLUR,)) -> Tensor:
        """Return a batch of images that stand in for whatever a method hides.

        They are blurred copies, unless the model reads what a blur keeps, such as a broad colour. A map of what the
        blur changed would then be noise, so the batch is one grey image.
        """
        grey = torch.full_like(self.inputs, GREY)
        if self.queries_left >= MIN_QUERIES_TO_TEST_BASELINES:
            blur_effect = self._effect(self._query(blur(self.inputs, FILL_BLUR)))
            if blur_effect < MIN_BLUR_EFFECT and self._effect(self._query(grey)) > MIN_GREY_ADVANTAGE * blur_effect:
                return grey
        return torch.cat([blur(self.inputs, width) for width in blurs])

    def score(self, images: Tensor) -> Tensor:
        scores = self._own_score if images.equal(self.inputs) else self._query(images)
        self._largest_effect = max(self._largest_effect, self._effect(scores))
        return torch.from_numpy(scores).float()

    def score_with_gradient(self, images: Tensor) -> Tensor:
        self.case.query.charge(len(images))
        return self.classifier.log_odds_with_gradient(images, self.case.target)

    def _query(self, images: Tensor) -> np.ndarray:
        return self.classifier.log_odds(self.case.query(images.clamp(0, 1)), self.case.target)

    def _effect(self, scores: np.ndarray) -> float:
        return float(np.abs(scores - self._own_score).max())

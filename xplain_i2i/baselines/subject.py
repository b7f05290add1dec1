"""One image and its classifier, in the forms that Captum takes."""

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.pixels import blur
from xplain_i2i.edits.fills import FILL_BLUR
from xplain_i2i.explainer import Case
from xplain_i2i.stats import log_odds


class Subject:
    """What a method explains. Its score is the target's log-odds, and every call counts against the case's budget."""

    def __init__(self, case: Case, classifier: Classifier) -> None:
        self.case = case
        self.classifier = classifier
        self.image = case.image.clone()  # The caller may have made it in inference mode.
        self.inputs = self.image[None]
        self.batch_size = classifier.batch_size(self.image)

    @property
    def queries_left(self) -> int:
        return self.case.query.left

    def baseline(self) -> Tensor:
        """Return a batch of the one image that stands in for whatever a method hides."""
        return blur(self.inputs, FILL_BLUR)

    def score(self, images: Tensor) -> Tensor:
        probabilities = self.case.query(images.clamp(0, 1))
        return torch.from_numpy(log_odds(probabilities, self.case.target)).float()

    def score_with_gradient(self, images: Tensor) -> Tensor:
        self.case.query.charge(len(images))
        logits = self.classifier.differentiable(images)
        is_other = np.arange(logits.shape[1]) != self.case.target
        return logits[:, self.case.target] - logits[:, is_other].logsumexp(1)

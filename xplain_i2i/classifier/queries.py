"""Counted calls to the black box, under a hard budget."""

import numpy as np
from torch import Tensor

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.errors import XplainError

MAX_CHUNK_PIXELS = 2**20  # Chosen by eye. In colour and float32, that is about 13 MB.


class Queries:
    """Asks the classifier about one image and its edits, and counts every image that it is shown."""

    def __init__(self, classifier: Classifier, name: str, budget: int) -> None:
        self._classifier = classifier
        self._name = name
        self._budget = budget
        self.spent = 0
        self.may_be_rough = False
        """Whether a search may steer by answers in lower precision."""
        self.held: dict[int, int] = {}
        """For each class, the queries that are held back to confirm what such a search finds."""

    @property
    def left(self) -> int:
        return self._budget - self.spent - sum(self.held.values())

    def __call__(self, images: Tensor) -> np.ndarray:
        """Return the probabilities of a batch of prepared images."""
        name = f"an edit of {self._name}" if self.spent else self._name
        self.charge(len(images))
        return self._classifier.query(images, [name] * len(images))

    def charge(self, count: int) -> None:
        """Count images that are about to go to the classifier."""
        if count > self.left:
            raise XplainError(f"This explanation needs more than {self._budget} queries. Raise max_queries=.")
        self.spent += count

    def chunks(self, count: int, like: Tensor) -> list[slice]:
        """Cut `count` images to come into batches, so that they need not all be in memory at once."""
        step = max(self._classifier.batch_size(like), MAX_CHUNK_PIXELS // like[0].numel())
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]

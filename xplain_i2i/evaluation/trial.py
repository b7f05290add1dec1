"""One method on one image, with everything that a metric may ask for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import decode
from xplain_i2i.explainer import Explainer
from xplain_i2i.results import Explanation
from xplain_i2i.runtime.devices import seeded


@dataclass(frozen=True)
class Trial:
    explainer: Explainer[Any]
    explanation: Explanation
    original: Tensor
    """The whole frame, before the classifier's preprocessing."""
    seed: int
    mask: Callable[[], Tensor] | None
    judge: Classifier | None
    shared: dict[Any, Any]
    """What is dear to make, kept for the whole benchmark."""
    arrays: dict[str, Tensor] = field(default_factory=dict)
    """What a metric saves with the row."""

    @property
    def classifier(self) -> Classifier:
        return self.explainer.classifier

    @property
    def image(self) -> Tensor:
        return decode(self.explanation.image, self.explanation.name)

    def again(self, image: Tensor | None = None, seed: int | None = None, explainer: Any = None) -> np.ndarray:
        """The map for the same class, with one thing changed."""
        found = (explainer or self.explainer).explain(
            self.image if image is None else image, self.explanation.target, seed=self.seed if seed is None else seed
        )
        return np.asarray(found.saliency)

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self.shared:
            with seeded(0):
                self.shared[key] = make()
        return self.shared[key]

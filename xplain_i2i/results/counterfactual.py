"""Edited images, with the classifier's verdicts on them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_i2i.results import codec
from xplain_i2i.results.pictures import HasPictures


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Counterfactual(HasPictures):
    """An edited image, and what the classifier said of exactly that image."""

    PICTURES = ("image",)

    image: np.ndarray
    target: str
    prediction: str
    probabilities: pd.Series
    distance: float
    """The mean absolute difference from the explained image."""

    @property
    def flipped(self) -> bool:
        return self.prediction == self.target

    def __repr__(self) -> str:
        return f"Counterfactual(target={self.target!r}, flipped={self.flipped}, distance={self.distance:.4f})"


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Sweep(HasPictures):
    """An edit toward one class at rising strengths. Its counterfactual is among them."""

    PICTURES = ("images",)

    images: list[np.ndarray]
    probabilities: np.ndarray
    """Images × classes. A row is NaN for an image that the classifier did not see."""

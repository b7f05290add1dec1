"""Edited images, with the classifier's verdicts on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_i2i.errors import either
from xplain_i2i.results import codec
from xplain_i2i.results.pictures import HasPictures

MAX_QUOTED_ODDS = 100  # Chosen by eye. A model that gives only labels has infinite odds.
ROBUSTNESS_WORDS = {True: "Robust", False: "Not robust", None: "Robustness not checked"}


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
    robust: bool | None = None
    """Whether the flip also holds after JPEG and after a small shift. It is None if that was not checked."""
    wanted_odds: float = 1.0
    """The odds that the search aimed for."""
    sound: bool | None = None
    """Whether it looks like the fit's real images. It is None if that was not checked."""

    @property
    def flipped(self) -> bool:
        return self.prediction == self.target

    @property
    def odds(self) -> float:
        """How many times as likely as the next class the classifier finds the target."""
        values = self.probabilities.tolist()
        own = values.pop(self.probabilities.index.get_loc(self.target))
        next_class = max(values)
        return float(own / next_class) if next_class else math.inf

    @property
    def confident(self) -> bool:
        """Whether it flipped and reached the wanted odds."""
        return self.flipped and self.odds >= self.wanted_odds

    @property
    def verdict(self) -> str:
        """What the classifier made of it, in words."""
        if not self.flipped:
            return f"Not reached: classifier says {self.prediction}"
        if self.sound is False:
            return "Flips the classifier, but does not look like a real image"
        odds = f"odds of {self.odds:.1f}" if self.odds < MAX_QUOTED_ODDS else f"odds over {MAX_QUOTED_ODDS}"
        outcome = f"Confirmed at {odds}" if self.confident else f"Flips at {odds}, short of {self.wanted_odds:g}"
        return f"{outcome}. {ROBUSTNESS_WORDS[self.robust]}"

    def __repr__(self) -> str:
        return (
            f"Counterfactual(target={self.target!r}, flipped={self.flipped}, odds={self.odds:.3g}, "
            f"robust={self.robust}, distance={self.distance:.4f})"
        )


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Sweep(HasPictures):
    """An edit toward one class at rising strengths. Its counterfactual is among them."""

    PICTURES = ("images",)

    images: list[np.ndarray]
    probabilities: np.ndarray
    """Images × classes. A row is NaN for an image that the classifier did not see."""


def shortfalls(edits: Sequence[Counterfactual]) -> list[str]:
    """Warn of flips that missed their odds, look unreal, or aimed past the boundary and are still fragile."""
    lines = []
    unsure = [edit for edit in edits if edit.flipped and not edit.confident]
    if unsure:
        names = either([edit.target for edit in unsure])
        lines.append(f"No edit that was tried reaches odds of {unsure[0].wanted_odds:g} for {names}.")
    fragile = [edit.target for edit in edits if edit.flipped and edit.robust is False and edit.wanted_odds > 1]
    if fragile:
        lines.append(f"The flip to {either(fragile)} is not robust: JPEG or a small shift undoes it.")
    unsound = [edit.target for edit in edits if edit.flipped and edit.sound is False]
    if unsound:
        lines.append(f"The edit toward {either(unsound)} does not look like a real image, so its flip proves little.")
    return lines


def edit_columns(edits: Sequence[Counterfactual]) -> dict[str, pd.Series]:
    """Return the edits' numbers as columns of a table that has a row for each class."""
    targets = [edit.target for edit in edits]
    return {
        "counterfactual_distance": pd.Series([edit.distance for edit in edits], targets, dtype=float),
        "odds": pd.Series([edit.odds for edit in edits], targets, dtype=float),
        "robust": pd.Series([edit.robust for edit in edits], targets, dtype="boolean"),
        "sound": pd.Series([edit.sound for edit in edits], targets, dtype="boolean"),
    }

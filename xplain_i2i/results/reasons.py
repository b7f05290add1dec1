"""The reasons of an explanation: an edit's parts with their effects, as a table, a sentence and pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_i2i.display import maps
from xplain_i2i.display.sheet import Bar, Section, Tile
from xplain_i2i.results import codec
from xplain_i2i.results.counterfactual import Counterfactual
from xplain_i2i.results.pictures import HasPictures

# These were chosen by eye.
MAX_REASONS_IN_SENTENCE = 3
MIN_SHARE_OF_TOP = 0.25  # A reason with a smaller effect than this share of the largest stays out of the sentence.
MIN_EFFECT = 0.05  # In log-odds. Less would be written as +0.0.
OUTLINE_COLOUR = (0.1, 0.9, 0.3)

COLUMNS = ["toward", "part", "effect", "words"]


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Reason(HasPictures):
    """One part of an edit."""

    PICTURES = ("image",)

    part: str
    effect: float
    """In log-odds toward the edit's class."""
    words: str
    image: np.ndarray | None
    """The explained image with this part alone, or None if the edit has nothing of it."""


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Breakdown:
    """An edit toward one class, split into parts whose effects add up to its own."""

    edit: Counterfactual
    start: float
    """The log-odds of the edit's class in the explained image."""
    reasons: list[Reason]
    """The largest effect comes first."""

    @property
    def outcome(self) -> str:
        """What the edit does to the classifier and how, as a sentence."""
        target, leading = self.edit.target, self._leading_reasons()
        if not leading:
            return f"No edit that was tried moves it clearly toward {target}."
        is_certain = self.edit.probabilities.isin([0, 1]).all()  # Effects on bare labels have no scale.
        phrases = [reason.words if is_certain else f"{reason.words} ({reason.effect:+.1f})" for reason in leading]
        changes = phrases[0] if len(phrases) == 1 else f"{', '.join(phrases[:-1])} and {phrases[-1]}"
        if not self.edit.flipped:
            probability = self.edit.probabilities[target]
            return f"No edit that was tried makes it {target}; it comes nearest ({probability:.2f}) with {changes}."
        doubt = ", though that edit does not look like a real image" if self.edit.sound is False else ""
        return f"It would be {target} with {changes}{doubt}."

    def section(self, image: np.ndarray, mask: np.ndarray | None, with_whole_edit: bool) -> Section:
        """Draw each part alone, over its step of a waterfall from the input's log-odds to the whole edit's."""
        drawn = [reason for reason in self.reasons if reason.image is not None]
        levels = self.start + np.cumsum([0.0, *(reason.effect for reason in drawn)])
        low, high = min(levels.min(), 0.0), max(levels.max(), 0.0)

        def step(label: str, start: float, end: float, value: float) -> Bar:
            left, right = (np.sort([start, end]) - low) / max(high - low, 1e-9)
            return Bar(label, float(right), f"{value:+z.1f}", start=float(left), is_against=end < start)

        steps = [step(one.part, levels[row], levels[row + 1], one.effect) for row, one in enumerate(drawn)]
        waterfall = [step("input", 0, levels[0], levels[0]), *steps, step("whole edit", 0, levels[-1], levels[-1])]
        tiles = [
            Tile("Log-odds", bars=waterfall),
            Tile("Input", [image if mask is None else maps.outlined(image, mask, OUTLINE_COLOUR)]),
        ]
        for reason in drawn:
            if reason.image is not None and (abs(reason.effect) >= MIN_EFFECT or reason is drawn[0]):
                heading = f"{reason.part.capitalize()} {reason.effect:+z.1f}"
                tiles.append(Tile(heading, [reason.image], caption=reason.words))
        if with_whole_edit:
            tiles.append(Tile("Whole edit", [self.edit.image], caption=self.edit.verdict))
        key = "No object stands out, so the whole surface counts as one." if mask is None else "The object is outlined."
        caption = f"Each part that has an effect is drawn alone. The effects add up to the whole edit's. {key}"
        return Section(f"Reasons: what moves it toward {self.edit.target}", caption, tiles)

    def _leading_reasons(self) -> list[Reason]:
        least = max(MIN_SHARE_OF_TOP * self.reasons[0].effect, 1e-9 if self.edit.flipped else MIN_EFFECT)
        return [reason for reason in self.reasons if reason.effect >= least][:MAX_REASONS_IN_SENTENCE]


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Neighbour(HasPictures):
    """A real training image that lies near the explained one."""

    PICTURES = ("image",)

    name: str
    label: str
    image: np.ndarray
    distance: float


def reasons_table(breakdowns: Iterable[Breakdown]) -> pd.DataFrame:
    rows = [[one.edit.target, reason.part, reason.effect, reason.words] for one in breakdowns for reason in one.reasons]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"effect": float})


def neighbour_section(image: np.ndarray, neighbours: Sequence[Neighbour]) -> Section:
    tiles = [Tile("Input", [image])]
    for neighbour in neighbours:
        caption = f"{neighbour.name}\nDistance {neighbour.distance:.3f}"
        tiles.append(Tile(f"A real {neighbour.label}", [neighbour.image], caption=caption))
    caption = "Of the class that was chosen, and of the true one. Nearness is the mean difference of small copies."
    return Section("The nearest training images", caption, tiles)

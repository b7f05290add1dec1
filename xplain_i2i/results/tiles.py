"""The tiles and sections that the pages of several kinds of explanation share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from xplain_i2i.display import maps
from xplain_i2i.display.sheet import Bar, Mark, Section, Slider, Tile
from xplain_i2i.results.counterfactual import Counterfactual, Sweep

# These were chosen by eye.
CLASSES_UNDER_INPUT = 3
HEAT_QUANTILE = 0.99  # Of the changes. Anything larger has the hottest colour.
MIN_HEAT_RANGE = 0.02  # It keeps a change too small to see from looking large.

VERDICT_KEY = "Odds compare its class with the next. A robust flip also holds after JPEG and after a small shift."


class HeatMaps(NamedTuple):
    images: list[np.ndarray]
    key: str
    """The words for their scale."""


@dataclass(frozen=True)
class Tiles:
    """Makes tiles that compare edits with one explained image."""

    image: np.ndarray
    probabilities: pd.Series

    def input(self, saliency: np.ndarray) -> Tile:
        return Tile("Input", [self.image, maps.overlay(self.image, saliency)], _likeliest(self.probabilities))

    def beside_edit(self, edit: Counterfactual) -> list[Tile]:
        """Return the input, one edit of it, and what that edit changed."""
        heat_maps = self.heat_maps([edit.image])
        heading = f"Edited to {edit.target}" if edit.flipped else f"Edited toward {edit.target}"
        return [
            Tile("Input", [self.image], _likeliest(self.probabilities)),
            Tile(heading, [edit.image], _likeliest(edit.probabilities), edit.verdict, _mark_of(edit)),
            Tile("What changed", heat_maps.images, caption=heat_maps.key.capitalize()),
        ]

    def beside_saliency(self, saliency: np.ndarray, key: str) -> list[Tile]:
        return [
            Tile("Input", [self.image], _likeliest(self.probabilities)),
            Tile("Saliency", [maps.overlay(self.image, saliency)], caption=key),
        ]

    def heat_maps(self, edited: Sequence[np.ndarray]) -> HeatMaps:
        """Show what each edit changed, all on one scale."""
        changes = [maps.change(self.image, image) for image in edited]
        top = max([MIN_HEAT_RANGE, *(float(np.quantile(change, HEAT_QUANTILE)) for change in changes)])
        key = f"dark is no change, and yellow is {top:.0%} of the brightness range or more"
        return HeatMaps([maps.heat(self.image, change, top) for change in changes], key)

    def probability_bar(self, name: str, after: pd.Series) -> Bar:
        return Bar("probability", after[name], f"{100 * self.probabilities[name]:.0f} → {after[name]:.0%}")

    def counterfactual_section(
        self, title: str, caption: str, edits: Sequence[Counterfactual], notes: Sequence[str]
    ) -> Section:
        """Set the edits beside the input, each with its note beneath it."""
        heat_maps = self.heat_maps([edit.image for edit in edits])
        largest = max((edit.distance for edit in edits), default=0.0)
        tiles = [Tile("Input", [self.image])]
        for edit, heat_map, note in zip(edits, heat_maps.images, notes, strict=True):
            bars = [distance_bar(edit.distance, largest), self.probability_bar(edit.target, edit.probabilities)]
            tiles.append(Tile(edit.target, [edit.image, heat_map], bars, note, _mark_of(edit)))
        return Section(title, f"{caption} {VERDICT_KEY} Below each is what changed: {heat_maps.key}.", tiles)

    def slider_sections(self, edits: Sequence[Counterfactual], sweeps: Mapping[str, Sweep]) -> list[Section]:
        """Return a section with a slider for each edit that has a sweep, or no section if none has."""
        sliders = [self._slider(edit, sweeps[edit.target]) for edit in edits if edit.target in sweeps]
        caption = "Drag to weaken or strengthen each edit. The heading is blue where the classifier chooses its class."
        return [Section("Strength", caption, sliders=sliders)] if sliders else []

    def _slider(self, edit: Counterfactual, sweep: Sweep) -> Slider:
        images = [self.image, *sweep.images]
        answers = [self.probabilities.to_numpy(), *sweep.probabilities]
        distances = np.array([np.abs(image - self.image).mean() for image in images])
        frames = []
        for image, answer, distance in zip(images, answers, distances, strict=True):
            frames.append(self._frame(edit.target, image, answer, distance_bar(distance, distances.max())))
        return Slider(frames, start=int(np.abs(distances - edit.distance).argmin()))

    def _frame(self, target: str, image: np.ndarray, answer: np.ndarray, distance: Bar) -> Tile:
        if np.isnan(answer).any():
            return Tile(target, [image], [distance, Bar("probability", 0, "?")], "Not shown to the classifier")
        probabilities = pd.Series(answer, self.probabilities.index)
        prediction = probabilities.idxmax()
        bars = [distance, self.probability_bar(target, probabilities)]
        mark: Mark = "focus" if prediction == target else "plain"
        return Tile(target, [image], bars, f"Classifier says {prediction}", mark)


def _likeliest(probabilities: pd.Series) -> list[Bar]:
    likeliest = probabilities.nlargest(CLASSES_UNDER_INPUT)
    return [Bar(str(name), probability, f"{probability:.0%}") for name, probability in likeliest.items()]


def _mark_of(edit: Counterfactual) -> Mark:
    return "plain" if edit.flipped and edit.sound is not False else "failed"


def distance_bar(distance: float, largest: float) -> Bar:
    return Bar("distance", distance / largest if largest else 0.0, f"{distance:.3f}")

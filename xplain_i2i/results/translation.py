"""The result of explaining by class translation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_i2i.display.sheet import Section, Tile
from xplain_i2i.errors import either
from xplain_i2i.results.counterfactual import Counterfactual, edit_columns
from xplain_i2i.results.explanation import Explanation
from xplain_i2i.results.tiles import distance_bar

MAX_CLASSES_IN_OWN_ORDER = 17  # Two rows of a figure, which may show no more. A longer list is sorted by distance.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TranslationExplanation(Explanation):
    PICTURES = ("image", "translations")

    translations: dict[str, np.ndarray]
    distances: pd.Series
    translation_probabilities: pd.DataFrame
    """What the classifier says of each translation: a row for each translation, a column for each class."""
    counterfactuals: dict[str, Counterfactual]
    """For each class that was searched, a small edit that makes the classifier choose it robustly."""
    taught: bool = False
    """Whether a classifier taught the translator. If so, the distances are no second opinion."""

    @property
    def nearest(self) -> str:
        """The class with the smallest translation distance."""
        return str(self.distances.idxmin())

    @property
    def agrees(self) -> bool:
        return self.nearest == self.prediction

    def to_frame(self) -> pd.DataFrame:
        edits = self.edits()
        table = super().to_frame()
        table["distance"] = self.distances
        table["translation_prediction"] = self.translation_probabilities.idxmax(axis=1)
        table["flipped"] = pd.Series({edit.target: edit.flipped for edit in edits}, dtype="boolean")
        return table.assign(**edit_columns(edits))

    def edits(self) -> list[Counterfactual]:
        return list(self.counterfactuals.values())

    def summary(self) -> list[str]:
        lines = super().summary()
        if self.agrees and not self.taught and self.is_mistake:
            lines.append(f"The distances make the same mistake: the image is nearest to {self.nearest}.")
        elif self.agrees and not self.taught:
            lines.append(f"The distances agree: the image needs the least change to look like {self.nearest}.")
        believable = [edit for edit in self.edits() if edit.flipped and edit.sound is not False]
        if believable:
            lines.append(self._smallest_edit(believable))
        return lines

    def _smallest_edit(self, flipped: list[Counterfactual]) -> str:
        """Name the smallest edit, and claim no more than was searched. A weak flip is no match for a confident one."""
        confident = [edit for edit in flipped if edit.confident]
        smallest = min(confident or flipped, key=lambda edit: edit.distance)
        effect = "changes its mind"
        if confident and smallest.wanted_odds > 1:
            effect = f"reaches odds of {smallest.wanted_odds:g}"
        if any(edit.sound is False for edit in self.edits()):
            effect = f"looks real and {effect}"
        finding = f"smallest counterfactual that {effect} leads to {smallest.target} ({smallest.distance:.3f})."
        if len(self.counterfactuals) == len(self.probabilities) - 1:
            return f"The {finding}"
        return f"Only edits toward {either(list(self.counterfactuals))} were searched. Among those, the {finding}"

    def _sections(self) -> list[Section]:
        edits = self.edits()
        if len(edits) > MAX_CLASSES_IN_OWN_ORDER:
            edits.sort(key=lambda edit: (not edit.confident, edit.distance))
        sections = [self._translation_section()]
        if edits:
            title = "The counterfactual toward each class"
            caption = "Each image was checked with the classifier."
            sections.append(self._tiles.counterfactual_section(title, caption, edits, [edit.verdict for edit in edits]))
        return sections + self._tiles.slider_sections(edits, self.sweeps)

    def _translation_section(self) -> Section:
        names = list(self.translations)
        if len(names) > MAX_CLASSES_IN_OWN_ORDER:
            names.sort(key=lambda name: (name != self.prediction, self.distances[name]))
        heat_maps = self._tiles.heat_maps([self.translations[name] for name in names])
        tiles = [self._tiles.input(self.saliency)]
        for name, heat_map in zip(names, heat_maps.images, strict=True):
            tiles.append(self._translation_tile(name, heat_map))
        caption = (
            f"Below each is what changed: {heat_maps.key}. Distance is the mean change of a pixel. Probability is the "
            f"classifier's for that class, before and after. {self._saliency_key}"
        )
        return Section("The image redrawn as each class", caption, tiles)

    def _translation_tile(self, name: str, heat_map: np.ndarray) -> Tile:
        after = self.translation_probabilities.loc[name]
        images = [self.translations[name], heat_map]
        bars = [distance_bar(self.distances[name], self.distances.max()), self._tiles.probability_bar(name, after)]
        caption = f"Classifier says {after.idxmax()}"
        if name == self.nearest:
            return Tile(f"As {name}", images, bars, f"{caption}. Smallest distance", "focus")
        return Tile(f"As {name}", images, bars, caption)

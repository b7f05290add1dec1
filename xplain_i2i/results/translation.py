"""The result of explaining by class translation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_i2i.display.sheet import Section, Tile
from xplain_i2i.results.counterfactual import Counterfactual
from xplain_i2i.results.explanation import Explanation
from xplain_i2i.results.tiles import distance_bar


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TranslationExplanation(Explanation):
    PICTURES = ("image", "translations")

    translations: dict[str, np.ndarray]
    distances: pd.Series
    translation_probabilities: pd.DataFrame
    """What the classifier says of each translation: a row for each translation, a column for each class."""
    counterfactuals: dict[str, Counterfactual]
    """For each other class, the smallest edit found that makes the classifier choose it."""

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
        table["counterfactual_distance"] = pd.Series({edit.target: edit.distance for edit in edits}, dtype=float)
        return table

    def edits(self) -> list[Counterfactual]:
        return list(self.counterfactuals.values())

    def summary(self) -> list[str]:
        lines = super().summary()
        if self.agrees:
            lines.append(f"The distances agree: the image needs the least change to look like {self.nearest}.")
        flipped = [edit for edit in self.edits() if edit.flipped]
        if flipped:
            closest = min(flipped, key=lambda edit: edit.distance)
            lines.append(f"The smallest edit that changes its mind leads to {closest.target} ({closest.distance:.3f}).")
        return lines

    def _sections(self) -> list[Section]:
        edits = self.edits()
        notes = ["Confirmed" if edit.flipped else f"Not reached: classifier says {edit.prediction}" for edit in edits]
        title = "The smallest edit that changes the classifier's mind"
        smallest = self._tiles.counterfactual_section(
            title, "Each image was checked with the classifier.", edits, notes
        )
        return [self._translation_section(), smallest, *self._tiles.slider_sections(edits, self.sweeps)]

    def _translation_section(self) -> Section:
        heat_maps = self._tiles.heat_maps(list(self.translations.values()))
        tiles = [self._tiles.input(self.saliency)]
        for name, heat_map in zip(self.translations, heat_maps.images, strict=True):
            tiles.append(self._translation_tile(name, heat_map))
        caption = (
            f"Below each, {heat_maps.key}. Distance is the mean change of a pixel. Probability is the classifier's for "
            f"that class, before and after. {self._saliency_key}"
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

"""The result of explaining by class translation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_i2i.display.sheet import Bar, Section, Tile
from xplain_i2i.results.explanation import Counterfactual, Explanation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TranslationExplanation(Explanation):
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
        found = self.counterfactuals
        return (
            super()
            .to_frame()
            .assign(
                distance=self.distances,
                translation_prediction=self.translation_probabilities.idxmax(axis=1),
                flipped=pd.Series({name: item.flipped for name, item in found.items()}, dtype="boolean"),
                counterfactual_distance=pd.Series({name: item.distance for name, item in found.items()}, dtype=float),
            )
        )

    def edits(self) -> list[Counterfactual]:
        return list(self.counterfactuals.values())

    def summary(self) -> list[str]:
        lines = super().summary()
        if self.agrees:
            lines.append(f"The distances agree: the image needs the least change to look like {self.nearest}.")
        if flipped := [item for item in self.counterfactuals.values() if item.flipped]:
            closest = min(flipped, key=lambda item: item.distance)
            lines.append(f"The smallest edit that changes its mind leads to {closest.target} ({closest.distance:.3f}).")
        return lines

    def _sections(self) -> list[Section]:
        heats, key = self._changes(list(self.translations.values()))
        largest = max(1e-6, self.distances.max())
        tiles = [self._input_tile()]
        for (name, image), heat in zip(self.translations.items(), heats, strict=True):
            after, distance = self.translation_probabilities.loc[name], self.distances[name]
            bars = [Bar("distance", distance / largest, f"{distance:.3f}"), self._probability_bar(name, after)]
            nearest = name == self.nearest
            caption = f"Classifier says {after.idxmax()}" + ". Smallest distance" * nearest
            tiles.append(Tile(f"As {name}", [image, heat], bars, caption, "focus" if nearest else "plain"))
        redrawn = Section(
            "The image redrawn as each class",
            f"Below each, {key}. Distance is the mean change of a pixel. Probability is the classifier's for that "
            f"class, before and after. {self._saliency_key()}",
            tiles,
        )
        found = list(self.counterfactuals.values())
        smallest = self._counterfactual_section(
            "The smallest edit that changes the classifier's mind",
            "Each image was checked with the classifier.",
            found,
            ["Confirmed" if item.flipped else f"Not reached: classifier says {item.prediction}" for item in found],
        )
        return [redrawn, smallest, *self._slider_sections()]

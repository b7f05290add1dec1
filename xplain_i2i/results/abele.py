"""The result of explaining with ABELE."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_i2i.display import maps
from xplain_i2i.display.sheet import Bar, Section, Tile
from xplain_i2i.results import codec
from xplain_i2i.results.explanation import Counterfactual, Explanation
from xplain_i2i.results.rules import Condition, Rule, Surrogate


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Strip:
    """The image moved along one direction."""

    positions: list[float]
    images: list[np.ndarray]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbeleExplanation(Explanation):
    code: np.ndarray
    surrogate: Surrogate
    rule: Rule
    counterfactual_rules: list[Rule]
    """At most one for each other class, those with the fewest conditions that the image breaks first."""
    exemplars: list[np.ndarray]
    exemplar_codes: np.ndarray
    exemplar_probabilities: list[float]
    """The classifier's probability of the predicted class for each exemplar."""
    counter_exemplars: list[Counterfactual]
    """One for each of `counterfactual_rules`, in the same order."""
    counter_exemplar_codes: np.ndarray
    median_saliency: np.ndarray
    """The median of the image less each exemplar: signed, with channels. Zero if there are no exemplars."""
    fidelity: float
    """The tree's balanced accuracy at "same class or not", on `fidelity_points` points that it never saw."""
    fidelity_points: int
    strips: dict[str, Strip]
    """For each direction that a rule names."""

    def to_frame(self) -> pd.DataFrame:
        rules = {rule.outcome: repr(rule) for rule in [self.rule, *self.counterfactual_rules]}
        distances = {item.target: item.distance for item in self.counter_exemplars}
        return (
            super()
            .to_frame()
            .assign(
                rule=pd.Series(rules),
                counterfactual_distance=pd.Series(distances, dtype=float),
                fidelity=self.fidelity,
            )
        )

    def edits(self) -> list[Counterfactual]:
        return self.counter_exemplars

    def summary(self) -> list[str]:
        return [
            *super().summary(),
            f"Rule: {self.rule!r}.",
            f"Fidelity is {self.fidelity:.2f} on {self.fidelity_points} edits that the surrogate never saw.",
        ]

    def _sections(self) -> list[Section]:
        exemplars = [
            Tile(f"Exemplar {number}", [image], [Bar(self.prediction, probability, f"{probability:.0%}")])
            for number, (image, probability) in enumerate(
                zip(self.exemplars, self.exemplar_probabilities, strict=True), 1
            )
        ]
        if exemplars:
            median = maps.overlay(self.image, self.median_saliency.mean(-1))
            note = "Median saliency: red where the input is lighter than its exemplars, blue where darker"
            exemplars.append(Tile("Input less exemplars", [median], caption=note))
        sections = [
            Section(
                f"Exemplars: other images that are still {self.prediction}",
                f"Each satisfies the rule and was confirmed by the classifier. {self._saliency_key()}",
                [self._input_tile(), *exemplars],
            )
        ]
        if self.counter_exemplars:
            title = "Counter-exemplars: edits that change the classifier's mind"
            caption = "Each satisfies the counterfactual rule beneath it and was confirmed by the classifier."
            notes = ["If " + "\nand ".join(map(repr, rule.conditions)) for rule in self.counterfactual_rules]
            sections.append(self._counterfactual_section(title, caption, self.counter_exemplars, notes))
        return sections + self._slider_sections() + [self._strip_section(name) for name in self.strips]

    def _strip_section(self, name: str) -> Section:
        bounds: list[Condition] = [condition for condition in self.rule.conditions if condition.name == name]
        strip, tiles = self.strips[name], []
        for position, image in zip(strip.positions, strip.images, strict=True):
            holds = all(bound.holds(position * bound.direction) for bound in bounds)
            heading = f"{position:.2f}" + " (input)" * (position == 0) + ", outside" * (not holds)
            tiles.append(Tile(heading, [image], mark="plain" if holds else "failed"))
        title = f"Condition: {' and '.join(map(repr, bounds))}" if bounds else f"In counterfactual rules: {name}"
        return Section(title, "The image moved along this direction. The classifier did not see these.", tiles)

"""The result of explaining with ABELE."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_i2i.display import maps
from xplain_i2i.display.sheet import Bar, Section, Tile
from xplain_i2i.results import codec
from xplain_i2i.results.counterfactual import Counterfactual, edit_columns
from xplain_i2i.results.explanation import Explanation
from xplain_i2i.results.pictures import HasPictures
from xplain_i2i.results.rules import Rule, Surrogate, Unit, quantity


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Strip(HasPictures):
    """Edits of the image with less and less, or more and more, of one measure."""

    PICTURES = ("images",)

    positions: list[float]
    images: list[np.ndarray]
    unit: Unit = "latent"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbeleExplanation(Explanation):
    PICTURES = ("image", "exemplars")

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
    """For each measure that a rule names."""

    def to_frame(self) -> pd.DataFrame:
        rules = {rule.outcome: repr(rule) for rule in [self.rule, *self.counterfactual_rules]}
        table = super().to_frame()
        table["rule"] = pd.Series(rules)
        table = table.assign(**edit_columns(self.counter_exemplars))
        table["fidelity"] = self.fidelity
        return table

    def edits(self) -> list[Counterfactual]:
        return self.counter_exemplars

    def summary(self) -> list[str]:
        return [
            *super().summary(),
            f"Rule: {self.rule!r}.",
            f"Fidelity is {self.fidelity:.2f} on {self.fidelity_points} edits that the surrogate never saw.",
        ]

    def _sections(self) -> list[Section]:
        sections = [self._exemplar_section()]
        if self.counter_exemplars:
            sections.append(self._counter_exemplar_section())
        sections += self._tiles.slider_sections(self.counter_exemplars, self.sweeps)
        sections += [self._strip_section(name) for name in self.strips]
        return sections

    def _exemplar_section(self) -> Section:
        tiles = [self._tiles.input(self.saliency)]
        for index, probability in enumerate(self.exemplar_probabilities):
            bar = Bar(self.prediction, probability, f"{probability:.0%}")
            tiles.append(Tile(f"Exemplar {index + 1}", [self.exemplars[index]], [bar]))
        if self.exemplars:
            median = maps.overlay(self.image, self.median_saliency.mean(axis=-1))
            note = "Median saliency: red where the input is lighter than its exemplars, blue where darker"
            tiles.append(Tile("Input less exemplars", [median], caption=note))
        title = f"Exemplars: other images that are still {self.prediction}"
        caption = f"Each satisfies the rule and was confirmed by the classifier. {self._saliency_key}"
        return Section(title, caption, tiles)

    def _counter_exemplar_section(self) -> Section:
        title = "Counter-exemplars: edits that change the classifier's mind"
        caption = "Each satisfies the counterfactual rule beneath it."
        notes = []
        for counter, rule in zip(self.counter_exemplars, self.counterfactual_rules, strict=True):
            premise = "\nand ".join(map(repr, rule.conditions))
            notes.append(f"{counter.verdict}\nIf {premise}")
        return self._tiles.counterfactual_section(title, caption, self.counter_exemplars, notes)

    def _strip_section(self, name: str) -> Section:
        bounds = [condition for condition in self.rule.conditions if condition.name == name]
        strip = self.strips[name]
        tiles = []
        for position, image in zip(strip.positions, strip.images, strict=True):
            heading = quantity(position, strip.unit) + (" (input)" if position == 0 else "")
            if all(bound.allows(position) for bound in bounds):
                tiles.append(Tile(heading, [image]))
            else:
                tiles.append(Tile(f"{heading}, outside", [image], mark="failed"))
        title = f"Condition: {' and '.join(map(repr, bounds))}" if bounds else f"In counterfactual rules: {name}"
        return Section(
            title, "Edits that change it, and other things with it. The classifier did not see these.", tiles
        )

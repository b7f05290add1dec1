"""Gather the reasons of explanations one at a time, and keep only a few of their pictures."""

import warnings
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from xplain_i2i.display.letters import printable
from xplain_i2i.errors import XplainError, XplainWarning
from xplain_i2i.overviews.overview import Example, Overview
from xplain_i2i.results import Explanation, Failure

EXAMPLES_PER_PART = 2  # Chosen by eye.
MAX_PAIRS_WITH_EXAMPLES = 100  # Chosen by eye, to bound the memory for a model with many classes.


def overview(explanations: Iterable[Explanation | Failure]) -> Overview:
    """Sum up what moves the model between each pair of classes, from explanations by either backend."""
    collector = Collector()
    left_out = 0
    for explanation in [explanations] if isinstance(explanations, Explanation) else explanations:
        if not isinstance(explanation, Explanation | Failure):
            raise XplainError(f"Expected explanations, as explain_many gives, not a {type(explanation).__name__}.")
        left_out += not collector.add(explanation)
    if not collector.images:
        raise XplainError("No explanation has reasons. Explain some images with a TranslationExplainer or with ABELE.")
    if left_out:
        warnings.warn(f"{left_out} results have no reasons, and are left out of the overview.", XplainWarning, 2)
    return collector.overview()


class Collector:
    def __init__(self) -> None:
        self.images = 0
        self._rows: list[dict[str, object]] = []
        self._examples: dict[tuple[str, str], dict[str, list[Example]]] = {}

    def add(self, result: Explanation | Failure) -> bool:
        """Return whether it had any reasons."""
        if isinstance(result, Failure) or not result.breakdowns:
            return False
        self.images += 1
        name = printable(result.name)
        for toward, breakdown in result.breakdowns.items():
            shared = {"image": name, "prediction": result.prediction, "toward": toward}
            for reason in breakdown.reasons:
                own = {"part": reason.part, "effect": reason.effect, "words": reason.words}
                self._rows.append(shared | own | {"flipped": breakdown.edit.flipped, "number": self.images})
            top, pair = breakdown.reasons[0], (result.prediction, toward)
            if pair in self._examples or len(self._examples) < MAX_PAIRS_WITH_EXAMPLES:
                # The first are kept and not the strongest, which would flatter the model.
                kept = self._examples.setdefault(pair, defaultdict(list))[top.part]
                if len(kept) < EXAMPLES_PER_PART:
                    kept.append(Example(name, result.image, breakdown.edit.image, breakdown.outcome))
        return True

    def overview(self) -> Overview:
        return Overview(pd.DataFrame(self._rows), self._examples)

"""`TranslationExplainer`."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import distance, with_channels
from xplain_i2i.errors import XplainError, check_count, either
from xplain_i2i.explainer import Case, Explainer, match_classes
from xplain_i2i.lockstep import batched
from xplain_i2i.results import Counterfactual, TranslationExplanation
from xplain_i2i.saliency import search as saliency
from xplain_i2i.translation.search import search
from xplain_i2i.translation.translator import Translator


class TranslationExplainer(Explainer[TranslationExplanation]):
    """Redraws the image as each class, and finds the smallest edits that change the classifier's mind.

    `max_queries` is 100 and 10 for each class by default. The translations are checked first, then counterfactuals
    are searched for, and what is left refines the saliency map.
    """

    interleaves = True

    def __init__(self, classifier: Classifier, translator: Translator, max_queries: int | None = None) -> None:
        if not isinstance(translator, Translator):
            raise XplainError(f"Expected a Translator, not a {type(translator).__name__}. Use Translator.fit or .load.")
        self.translator = translator
        self._order = match_classes(classifier, translator.classes, "translator")
        count = len(self._order)
        budget = 100 + 10 * count if max_queries is None else check_count("max_queries", max_queries, count + 1)
        super().__init__(classifier, budget)

    @property
    def _image_device(self) -> torch.device:
        return self.translator.device

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"translator": self.translator.fingerprint()}

    def _explain(self, case: Case) -> TranslationExplanation:
        translations = batched(self.translator.translations, case.image[None])[0, self._order]
        translations = with_channels(translations, len(case.image)).clamp(0, 1)
        said = case.query(translations)
        distances = case.series(distance(translations, case.image).cpu().numpy())
        counterfactuals, sweeps = search(case, self.translator, self._order, translations, said)
        refined = saliency.refine(case, _first_map(case, translations))
        return TranslationExplanation(
            **case.fields(refined, self._warnings(case, distances, counterfactuals)),
            sweeps=sweeps,
            translations=dict(zip(case.classes, to_array(translations), strict=True)),
            distances=distances,
            translation_probabilities=pd.DataFrame(said, case.classes, case.classes),
            counterfactuals=counterfactuals,
        )

    def _warnings(self, case: Case, distances: pd.Series, counterfactuals: dict[str, Counterfactual]) -> list[str]:
        lines = [] if self.translator.quality.learned else [self.translator.quality.verdict]
        nearest, prediction = distances.idxmin(), case.classes[case.prediction]
        if nearest != prediction:
            lines.append(
                f"The distances and the classifier disagree: the classifier says {prediction}, but the image needs "
                f"less change to look like {nearest} ({distances[nearest]:.3f}, against {distances[prediction]:.3f})."
            )
        if missed := [name for name, found in counterfactuals.items() if not found.flipped]:
            lines.append(f"No edit that was tried makes the classifier choose {either(missed)}.")
        return lines


def _first_map(case: Case, translations: Tensor) -> Tensor:
    """What must change to leave the class supports it, and what must change to reach it opposes it."""
    changes = (translations - case.image).abs().mean(1)
    return changes[np.arange(len(changes)) != case.target].mean(0) - changes[case.target]

import numpy as np
import pytest
import torch
from helpers import SIZE, lesion_logits

import xplain_i2i as xi
from xplain_i2i.saliency.explainer import SaliencyExplainer


def test_the_whole_budget_goes_to_the_map_and_batches_are_shared(unseen):
    sizes = []
    classifier = xi.Classifier(lambda x: sizes.append(len(x)) or lesion_logits(x), size=SIZE, output="logits")
    explainer = SaliencyExplainer(classifier, max_queries=201)
    alone = explainer.explain(unseen.images[1])
    sizes.clear()
    together = explainer.explain_many(unseen.images[:3])
    assert 170 < alone.queries == together[1].queries <= 201
    assert len(sizes) == 11 and np.sqrt(np.square(alone.saliency).mean()) == pytest.approx(1)
    np.testing.assert_allclose(together[1].saliency, alone.saliency, atol=1e-3)


def test_a_backend_gives_this_map(classifier, translator, unseen):
    expected = SaliencyExplainer(classifier).explain(unseen.images[1]).saliency
    found = xi.TranslationExplainer(classifier, translator, 400).explain(unseen.images[1]).saliency
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "budget", "reason"),
    [
        (lesion_logits, 1, "too few queries"),
        (lesion_logits, 4, "too few queries"),
        (lambda x: torch.tensor([1.0, -2, 0]).expand(len(x), 3), 60, "same answer"),
    ],
)
def test_a_map_without_evidence_is_blank_and_says_so(unseen, model, budget, reason):
    explanation = SaliencyExplainer(xi.Classifier(model, size=SIZE, output="logits"), budget).explain(unseen.images[1])
    (warning,) = explanation.warnings
    assert not explanation.saliency.any() and "blank" in warning and reason in warning

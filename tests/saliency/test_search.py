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
    assert alone.queries == together[1].queries == 201
    assert len(sizes) == 7 and np.sqrt(np.square(alone.saliency).mean()) == pytest.approx(1)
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


def test_a_map_ignores_the_seed_and_hardly_changes_with_noise(classifier, unseen):
    explainer, image = SaliencyExplainer(classifier), unseen.images[1]
    first = explainer.explain(image).saliency
    noisy = (image + np.random.default_rng(0).normal(0, 0.005, image.shape)).clip(0, 1)
    assert np.array_equal(first, explainer.explain(image, seed=7).saliency)
    assert np.corrcoef(first.ravel(), explainer.explain(noisy).saliency.ravel())[0, 1] > 0.9


def test_the_map_can_be_skipped_and_the_edits_have_a_map_of_their_own(backend, classifier, unseen):
    with_map, without = (backend(classifier, saliency=wanted).explain(unseen.images[1]) for wanted in (True, False))
    assert without.queries < with_map.queries - 30 and not without.saliency.any()
    assert "saliency" not in " ".join(without.warnings) and "no saliency map" in without._repr_html_()
    edit = without.edits()[0]
    assert without.edit_map(edit.target).mean() == pytest.approx(edit.distance, abs=1e-6)
    assert without.edit_map().shape == without.saliency.shape and without.edit_map().any()

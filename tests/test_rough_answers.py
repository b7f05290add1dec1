"""A search may steer by answers in bfloat16, but nothing that a result shows may come from one."""

import numpy as np
import pytest
import torch
from helpers import SIZE, lesion_logits

import xplain_i2i as xi
from xplain_i2i.classifier import precision


class Drifting(torch.nn.Module):
    """In bfloat16 it favours one class and then the others, by far more than rounding would."""

    def __init__(self, drift):
        super().__init__()
        self.drift, self.was_rough = torch.tensor(drift), []

    def forward(self, images):
        is_rough = torch.is_autocast_enabled("cpu")
        self.was_rough += [is_rough] * len(images)
        return lesion_logits(images) + is_rough * self.drift


def explained(backend, images, monkeypatch, drift, is_faster=True, **options):
    monkeypatch.setattr(precision, "may_gain_from_bfloat16", lambda _: True)
    monkeypatch.setattr(precision, "MAX_DRIFT", np.inf)
    monkeypatch.setattr(precision, "_seconds", lambda ask, images, in_bfloat16: 1 + (in_bfloat16 != is_faster))
    model = Drifting(drift)
    explainer = backend(xi.Classifier(model, images.classes, size=SIZE, mean=0, std=1, output="logits"), **options)
    model.was_rough.clear()
    results = explainer.explain_many(images)
    assert sum(result.queries for result in results) == len(model.was_rough)
    assert max(result.queries for result in results) <= explainer.max_queries
    return results, np.mean(model.was_rough)


@pytest.mark.parametrize("drift", [[0.0, 0.0, 0.0], [1.5, 0.0, -1.5], [-3.0, 3.0, 0.0]])
@pytest.mark.parametrize("options", [{}, {"max_queries": 70, "saliency": False}])
def test_every_verdict_that_is_shown_is_exact(backend, classifier, unseen, monkeypatch, drift, options):
    results, rough_share = explained(backend, unseen.images[:6], monkeypatch, drift, **options)
    assert rough_share > 0.25
    for result in results:
        for edit in [*result.edits(), *(breakdown.edit for breakdown in result.breakdowns.values())]:
            np.testing.assert_allclose(edit.probabilities, classifier.predict_proba(edit.image)[0], atol=1e-4)
        for sweep in result.sweeps.values():
            is_judged = ~np.isnan(sweep.probabilities[:, 0])
            exact = classifier.predict_proba(sweep.images)
            np.testing.assert_allclose(sweep.probabilities[is_judged], exact[is_judged], atol=1e-4)
        if isinstance(result, xi.AbeleExplanation) and result.exemplars:
            exact = classifier.predict_proba(result.exemplars)[:, classifier.classes.index(result.prediction)]
            np.testing.assert_allclose(result.exemplar_probabilities, exact, atol=1e-4)
            assert all(counter.flipped for counter in result.counter_exemplars)


def test_close_rough_answers_find_as_much_as_exact_ones(backend, unseen, monkeypatch):
    found = {}
    for is_faster in (True, False):
        results, rough_share = explained(backend, unseen.images[:15], monkeypatch, [0.02, 0.0, -0.02], is_faster)
        assert rough_share > 0.5 if is_faster else rough_share == 0
        found[is_faster] = sum(edit.confident for result in results for edit in result.edits())
    # Any change of budget sends the genetic search another way, and costs or gains an edit or two.
    assert found[True] >= 0.85 * found[False] >= 20

import numpy as np
import torch
from helpers import lesion_logits, quiet_fit

import xplain_i2i as xi


def test_counterfactuals_sit_just_past_the_boundary(translator, classifier, unseen):
    for explanation in xi.TranslationExplainer(classifier, translator).explain_many(unseen.images[:3]):
        assert set(explanation.counterfactuals) == set(translator.classes) - {explanation.prediction}
        assert explanation.agrees and not explanation.warnings
        for name, found in explanation.counterfactuals.items():
            assert found.flipped and found.distance < explanation.distances[name]
            assert found.probabilities[name] < 0.75
            said = classifier.predict_proba(explanation.translations[name])[0]
            np.testing.assert_allclose(explanation.translation_probabilities.loc[name], said, atol=1e-5)


def test_disagreement_is_stated(translator, unseen):
    muddled = xi.Classifier(lambda x: lesion_logits(x).roll(1, 1), translator.classes, size=32)
    explanation = xi.TranslationExplainer(muddled, translator).explain(unseen.images[1])
    assert (explanation.prediction, explanation.nearest, explanation.agrees) == ("nevus", "melanoma", False)
    assert "disagree" in explanation._repr_html_() and "disagree" in repr(explanation)


def test_twenty_grey_classes(tmp_path):
    shades = np.linspace(0, 1, 20).repeat(3)[:, None, None] * np.ones((28, 28))
    translator = quiet_fit(xi.Translator, xi.load_images(shades, np.arange(20).repeat(3)), tmp_path)
    classifier = xi.Classifier(lambda x: -(19 * x.mean((2, 3)) - torch.arange(20)).abs(), size=28, channels=1)
    explanation = xi.TranslationExplainer(classifier, translator).explain(shades[30])
    assert (explanation.prediction, len(explanation.counterfactuals)) == ("10", 19)
    assert {image.shape for image in translator.translate(shades[0]).values()} == {(28, 28, 1)}


def test_two_classes_from_one_logit_without_labels(few, tmp_path):
    classifier = xi.Classifier(lambda x: lesion_logits(x)[:, 1], ["benign", "malignant"], size=32, output="logits")
    translator = quiet_fit(xi.Translator, xi.load_images(list(few)).labelled_by(classifier), tmp_path)
    explainer = xi.TranslationExplainer(classifier, translator)
    first, second = (explainer.explain(few[1], target=name) for name in translator.classes)
    assert list(first.counterfactuals) == ["benign"]
    assert np.corrcoef(first.saliency.ravel(), second.saliency.ravel())[0, 1] < 0

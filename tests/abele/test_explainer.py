from itertools import combinations

import numpy as np
import pytest
from helpers import lesion_logits, quiet_fit

import xplain_i2i as xi
from xplain_i2i.stats import balanced_accuracy


@pytest.fixture(scope="module")
def explanations(classifier, autoencoder, unseen):
    return xi.AbeleExplainer(classifier, autoencoder).explain_many(unseen.images[:3])


def test_the_rule_covers_the_image_and_its_exemplars(explanations, classifier, autoencoder):
    for e in explanations:
        assert e.rule.outcome == e.prediction == e.surrogate.predict(e.code)[0]
        assert e.rule.covers(autoencoder.encode(e.image)).all() and e.rule.covers(e.exemplar_codes).all()
        assert set(xi.load_images(e.exemplars).labelled_by(classifier).labels) == {e.prediction}
        np.testing.assert_allclose(autoencoder.decode(e.exemplar_codes, like=e.image), e.exemplars, atol=1e-3)
        assert len(e.exemplars) == 5
        assert min(np.abs(a - b).mean() for a, b in combinations([e.image, *e.exemplars], 2)) > 0.01
        np.testing.assert_array_equal(e.median_saliency, np.median([e.image - x for x in e.exemplars], axis=0))


def test_counter_exemplars_satisfy_their_rules(explanations):
    for e in explanations:
        assert e.counter_exemplars
        for rule, found, code in zip(
            e.counterfactual_rules, e.counter_exemplars, e.counter_exemplar_codes, strict=True
        ):
            assert found.flipped and found.target == rule.outcome != e.prediction
            assert rule.covers([code, e.code]).tolist() == [True, False]
        assert set(e.strips) == {c.name for rule in [e.rule, *e.counterfactual_rules] for c in rule.conditions}


def test_fidelity_holds_on_independent_probes(explanations, classifier, autoencoder, unseen):
    others = autoencoder.encode(unseen.images[3:]).repeat(6, 0)
    for e in explanations:
        probes = e.code + np.random.default_rng(0).random((len(others), 1)) * (others - e.code)
        truth = xi.load_images(autoencoder.decode(probes, like=e.image)).labelled_by(classifier).labels == e.prediction
        measured = balanced_accuracy(truth, e.surrogate.predict(probes) == e.prediction)
        assert measured > 0.8 and e.fidelity == pytest.approx(measured, abs=0.2) and e.fidelity_points == 40


def test_a_classifier_of_noise_gets_low_fidelity(autoencoder, unseen):
    noise = xi.Classifier(lambda x: 5 * (1e4 * x.mean((2, 3))).sin(), autoencoder.classes, size=32, output="logits")
    results = xi.AbeleExplainer(noise, autoencoder).explain_many(unseen.images[:3])
    assert np.mean([e.fidelity for e in results]) < 0.68
    assert any("Fidelity is low" in line for e in results for line in e.warnings)


@pytest.mark.parametrize("strategy", ["genetic", "random", "hybrid", "authors", xi.Neighbourhood(mutation=0.1)])
def test_no_image_is_queried_twice(autoencoder, unseen, strategy):
    seen = []

    def model(images):
        seen.extend(image.numpy().tobytes() for image in images)
        return lesion_logits(images)

    explainer = xi.AbeleExplainer(
        xi.Classifier(model, autoencoder.classes, size=32), autoencoder, 300, neighbourhood=strategy
    )
    seen.clear()
    e = explainer.explain(unseen.images[1])
    assert 100 < len(set(seen)) == len(seen) == e.queries <= 300
    assert e.rule.covers(e.code).all() and e.rule.outcome == "melanoma"


def test_two_classes_with_labels_only(few, tmp_path):
    classifier = xi.Classifier(lambda x: lesion_logits(x)[:, 1] > 0, ["benign", "malignant"], size=32)
    autoencoder = quiet_fit(xi.Autoencoder, few.labelled_by(classifier), tmp_path)
    e = xi.AbeleExplainer(classifier, autoencoder, 60).explain(few[1])
    assert e.rule.outcome == "malignant" and e.rule.covers(e.code).all()
    assert e.counter_exemplars or any("No counter-exemplar for benign" in line for line in e.warnings)

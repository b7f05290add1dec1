from itertools import combinations

import numpy as np
import pytest
import torch
from conftest import lesion_logits, quiet_fit
from hypothesis import given, settings
from hypothesis import strategies as st

import xplain_i2i as xi
from xplain_i2i.abele import progressive
from xplain_i2i.abele.quality import assess
from xplain_i2i.abele.surrogate import fit_surrogate
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.scores import balanced_accuracy


@pytest.fixture(scope="module")
def explanations(classifier, autoencoder, unseen):
    return xi.AbeleExplainer(classifier, autoencoder).explain_many(unseen.images[:3])


def test_an_images_own_code_decodes_to_it_exactly(autoencoder, unseen):
    image = np.tile(unseen.images[0], (3, 2, 1))
    codes = autoencoder.encode([image, unseen.images[1]])
    own, other = autoencoder.decode(codes, like=image)
    assert codes.shape == (2, autoencoder.latents)
    assert np.array_equal(own, image) and np.abs(other - image).mean() > 0.01
    assert autoencoder.quality.rmse == dict.fromkeys(autoencoder.classes, 0)


def test_decoding_errors(autoencoder, unseen):
    with pytest.raises(xi.XplainError, match="like=image"):
        autoencoder.decode(np.zeros((1, autoencoder.latents)))
    with pytest.raises(xi.XplainError, match=f"n × {autoencoder.latents}"):
        autoencoder.decode(np.zeros((1, 2)), like=unseen.images[0])


def test_far_off_codes_are_less_valid_than_real_ones(autoencoder, unseen):
    real = autoencoder.validity(torch.from_numpy(autoencoder.encode(unseen.images)))
    assert autoencoder.validity(6 * torch.randn(50, autoencoder.latents)).median() < real.min()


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


def test_the_tree_finds_an_oblique_boundary():
    rng = np.random.default_rng(0)
    codes, normal = np.vstack([np.zeros(12), rng.normal(size=(250, 12))]), np.ones(12) / 12**0.5
    other = 1 / (1 + np.exp(-3 * (codes @ normal - 0.5)))
    rule = fit_surrogate(codes, np.stack([1 - other, other], 1), rng.normal(size=(500, 12)), ["a", "b"]).rules()[0]
    (condition,) = rule.conditions
    assert (rule.outcome, condition.name, condition.above) == ("a", "toward b", False)
    assert condition.direction @ normal > 0.99 and condition.threshold == pytest.approx(0.5, abs=0.1)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(1, 80), st.integers(2, 6))
def test_the_rules_are_the_tree(seed, count, classes):
    rng = np.random.default_rng(seed)
    codes, probabilities = rng.normal(size=(count, 5)), rng.dirichlet(np.ones(classes), count)
    tree = fit_surrogate(codes, probabilities, rng.normal(size=(200, 5)), list("abcdef")[:classes])
    points = rng.normal(size=(100, 5))
    covered = np.array([rule.covers(points) for rule in tree.rules()])
    assert (covered.sum(0) == 1).all()
    assert [tree.rules()[index].outcome for index in covered.argmax(0)] == list(tree.predict(points))
    assert tree.predict(codes[0])[0] == "abcdef"[probabilities[0].argmax()]


def test_mode_collapse_is_reported(few):
    class Collapsed:
        def codes_of(self, images):
            return images.mean((2, 3))

        def decoder(self, image):
            return None, lambda codes: torch.full((len(codes), *image.shape), 0.5)

    quality = assess(Collapsed(), Pool(few, 32, torch.device("cpu")))
    assert "mode collapse" in quality.verdict and min(quality.rmse.values()) > 0.1


def test_pgaae_learns_and_explains(train, classifier, unseen, tmp_path):
    autoencoder = quiet_fit(xi.Autoencoder, train, tmp_path, preset="pgaae", size=14, steps=90)
    images = np.stack(list(unseen.images))
    codes = autoencoder.encode(images)
    rebuilt = autoencoder.decode(codes, like=images[0])
    assert codes.shape == (30, 256) and autoencoder.decode(codes).shape == (30, 14, 14, 3)
    assert np.square(rebuilt - images).mean() < 0.7 * images.var(0).mean()
    scores = autoencoder.validity(torch.from_numpy(codes))
    torch.testing.assert_close(scores[:2], autoencoder.validity(torch.from_numpy(codes[:2])), atol=1e-4, rtol=0)
    e = xi.AbeleExplainer(classifier, autoencoder, 100).explain(images[1])
    assert e.rule.covers(e.code).all() and e.rule.outcome == e.prediction
    kept = classifier.classes[classifier.predict_proba(rebuilt[1]).argmax()] == e.prediction
    assert kept != any("reconstruction" in line for line in e.warnings)


def test_pgaae_grows_to_the_papers_size_through_shared_blocks():
    network = progressive.Progressive(3, 6)
    for size in progressive.SIZES:
        network.zero_grad()
        rebuilt = network.decode(network.encode(torch.rand(2, 3, size, size)), size)
        rebuilt.square().mean().backward()
        assert rebuilt.shape == (2, 3, size, size)
        assert [block[0].weight.grad is not None for block in network.down] == [s <= size for s in progressive.SIZES]
    assert sum(layer.out_features for layer in progressive.WideningDiscriminator(6).first) == 3000

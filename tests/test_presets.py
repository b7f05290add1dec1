"""The paper's translators, the backbone's probe, and the baseline classifiers."""

import json

import numpy as np
import pytest
import timm
import torch
from conftest import quiet_fit
from timm.models._hub import save_for_hf

import xplain_i2i as xi
from xplain_i2i.classifier import baseline
from xplain_i2i.nets.paper import CycleGenerators, StarCritic, StarGenerator
from xplain_i2i.training import probing


@pytest.fixture(scope="module")
def pair(train):
    kept = train[train.labels != "keratosis"]
    return xi.load_images(list(kept), kept.labels)


def millions(network):
    return sum(weights.numel() for weights in network.parameters()) / 1e6


def test_the_papers_networks_have_their_published_sizes():
    with torch.device("meta"):
        assert millions(CycleGenerators(3, 64)) / 2 == pytest.approx(11.38, abs=0.02)
        assert millions(StarGenerator(3, 5, 64)) == pytest.approx(8.43, abs=0.02)
        assert millions(StarCritic(3, 5, 64, 128)) == pytest.approx(44.76, abs=0.02)


def test_cyclegan_learns(pair, tmp_path):
    translator = quiet_fit(xi.Translator, pair, tmp_path / "run", preset="cyclegan", width=12, steps=300)
    assert translator.quality.accuracy > 0.75 and translator.backbone_classifier() is None
    drawn = [image for original in pair[:20] for image in translator.translate(original).values()]
    judge = xi.Classifier.fit(pair, out=tmp_path / "judge", steps=50, preset="tiny", progress=False)
    assert (xi.load_images(drawn).labelled_by(judge).labels == pair.classes * 20).mean() > 0.8


@pytest.mark.parametrize("preset", ["cyclegan", "stargan"])
def test_identity_and_cycle_weights_are_independent(pair, tmp_path, preset):
    def terms(name, **weights):
        quiet_fit(xi.Translator, pair[:12], tmp_path / name, preset=preset, width=4, **weights)
        return json.loads((tmp_path / name / "checkpoint.json").read_text())["content"]["history"][0].keys()

    assert {"identity", "cycle"} & terms("a", identity=5, cycle=0) == {"identity"}
    assert {"identity", "cycle"} & terms("b", identity=0, cycle=10) == {"cycle"}
    with pytest.raises(xi.XplainError, match="different cycle"):
        terms("a", cycle=3)


@pytest.mark.parametrize(("preset", "options"), [("stargan", {"width": 4}), ("ungated", {"backbone": "tiny"})])
def test_other_presets_explain_and_reload(few, classifier, tmp_path, preset, options):
    translator = quiet_fit(xi.Translator, few, tmp_path, preset=preset, **options)
    explanation = xi.TranslationExplainer(classifier, xi.Translator.load(tmp_path), 30).explain(few[0])
    np.testing.assert_allclose(explanation.distances, translator.distances(few[0]).iloc[0], atol=1e-5)
    assert translator.translate(np.zeros((50, 70)))["nevus"].shape == (50, 70, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "cyclegan"}, "takes 2 classes"),
        ({"cycle": 1}, "has no cycle="),
        ({"preset": "stargan", "identity": -1}, "at least 0"),
    ],
)
def test_settings_that_do_not_suit_a_preset(few, tmp_path, options, message):
    with pytest.raises(xi.XplainError, match=message):
        quiet_fit(xi.Translator, few, tmp_path / "run", **options)


def test_validation_drops_a_probe_that_does_harm():
    labels = torch.arange(400) % 2
    signal, noise = torch.eye(2)[labels], torch.randn(2, 400, 2, generator=torch.Generator().manual_seed(0))
    assert probing._trust(signal + 0.4 * noise[0], noise[1], labels) == 0
    assert probing._trust(noise[0], signal + 0.4 * noise[1], labels) == 0.75


def test_the_probe_sees_what_the_working_size_loses(tmp_path):
    labels = np.arange(120) % 2
    rng = np.random.default_rng(0)
    images = rng.uniform(0.4, 0.6, (120, 1, 1)) + 0.3 * labels[:, None, None] * (-1) ** np.arange(128)
    save_for_hf(timm.create_model("test_resnet"), tmp_path / "net", safe_serialization=True)
    data = xi.load_images(images.repeat(128, axis=1), labels)
    translator = quiet_fit(
        xi.Translator, data, tmp_path / "run", preset="fast", backbone=tmp_path / "net", size=32, steps=45
    )
    assert translator.spec.backbone.probe_size == 128 and translator.backbone.probe.trust > 0
    assert (data.labelled_by(translator.backbone_classifier()).labels == data.labels).mean() > 0.9


def test_a_fitted_classifier_is_a_timm_folder(train, unseen, tmp_path):
    classifier = xi.Classifier.fit(train, out=tmp_path, steps=80, preset="tiny", progress=False)
    assert (unseen.images.labelled_by(classifier).labels == unseen.images.labels).mean() > 0.9
    model = timm.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()
    assert model.pretrained_cfg["label_names"] == train.classes
    expected = xi.Classifier.load(model).predict_proba(unseen.images)
    np.testing.assert_allclose(classifier.predict_proba(unseen.images), expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The classifier has not learned")
@pytest.mark.parametrize(("preset", "output"), [("resnet50", "sigmoid-logits"), ("efficientnet_b3", "logits")])
def test_each_papers_recipe_keeps_its_output_when_loaded(few, tmp_path, preset, output):
    save_for_hf(timm.create_model("test_resnet"), tmp_path / "net", safe_serialization=True)
    xi.Classifier.fit(few, tmp_path / "net", tmp_path / "run", steps=4, preset=preset, progress=False)
    loaded = xi.Classifier.load(tmp_path / "run")
    assert (loaded.output, loaded.classes) == (output, few.classes)
    assert np.allclose(loaded.predict_proba(few).sum(1), 1) == (output == "logits")


def test_training_stops_early_and_keeps_its_best_weights(train, tmp_path, monkeypatch):
    monkeypatch.setattr(baseline, "_PATIENCE", 1)
    noise = xi.load_images(train[:60], np.random.default_rng(0).permutation(train.labels[:60]))
    with pytest.warns(xi.XplainWarning, match="has not learned"):
        xi.Classifier.fit(noise, out=tmp_path, steps=2000, preset="tiny", progress=False)
    assert json.loads((tmp_path / "checkpoint.json").read_text())["content"]["spent"]["classifier"]["steps"] < 500

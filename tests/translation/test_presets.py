import json

import numpy as np
import pytest
import timm
from helpers import quiet_fit

import xplain_i2i as xi
from xplain_i2i.nets.pretrained import MOBILENET


@pytest.fixture(scope="module")
def pair(train):
    kept = train[train.labels != "keratosis"]
    return xi.load_images(list(kept), kept.labels)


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


def test_the_default_preset_learns_from_its_pretrained_weights(train, classifier, unseen, tmp_path):
    translator = xi.Translator.fit(train[:150], tmp_path, steps=150, progress=False)
    pretrained = timm.create_model(MOBILENET, pretrained=True)
    assert translator.networks.backbone.probe.net.conv_stem.weight.equal(pretrained.conv_stem.weight)
    assert (translator.distances(unseen.images).idxmin(axis=1) == unseen.images.labels).mean() > 0.9
    nevi = unseen.images[unseen.images.labels == "nevus"]
    redrawn = xi.load_images([translator.translate(image)["keratosis"] for image in nevi])
    assert (redrawn.labelled_by(classifier).labels == "keratosis").mean() > 0.7

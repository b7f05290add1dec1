import json

import numpy as np
import pytest
import timm
from timm.models._hub import save_for_hf

import xplain_i2i as xi
from xplain_i2i.fitting import fine_tuning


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
    monkeypatch.setattr(fine_tuning, "PATIENCE", 1)
    noise = xi.load_images(train[:60], np.random.default_rng(0).permutation(train.labels[:60]))
    with pytest.warns(xi.XplainWarning, match="has not learned"):
        xi.Classifier.fit(noise, out=tmp_path, steps=2000, preset="tiny", progress=False)
    assert json.loads((tmp_path / "checkpoint.json").read_text())["content"]["spent"]["classifier"]["steps"] < 500

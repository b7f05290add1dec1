"""What a release saved must open, with the same meaning, in every later one. Never regenerate these fixtures."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import quiet_fit

import xplain_i2i as xi
from xplain_i2i import storage
from xplain_i2i.nets.backbone import BackboneSpec
from xplain_i2i.training.fitted import Spec
from xplain_i2i.translation.translator import PRESETS

VERSIONS = sorted((Path(__file__).parent.parent / "fixtures").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def saved(request):
    return request.param


def test_every_format_version_has_fixtures():
    assert [path.name for path in VERSIONS] == [f"v{number + 1}" for number in range(storage.VERSION)]


def test_a_version_1_run_is_extended_with_the_networks_that_it_had(few, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(PRESETS, "tiny", replace(PRESETS["tiny"], erases=False))
        quiet_fit(xi.Translator, few, tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text()) | {"version": 1}
    del manifest["content"]["settings"]["erases"], manifest["content"]["settings"]["backbone_spec"]["probe_size"]
    del manifest["content"]["settings"]["first_images"]
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    assert not quiet_fit(xi.Translator, few, tmp_path, steps=8).spec.erases


def test_a_saved_translator_still_gives_its_saved_explanation(saved):
    explanation = xi.Explanation.load(saved / "translation-explanation")
    translator = xi.Translator.load(saved / "translator", device="cpu")
    for name, image in translator.translate(explanation.image).items():
        np.testing.assert_allclose(image, explanation.translations[name], atol=2e-3)
    assert translator.quality.learned and explanation.counterfactuals["nevus"].flipped
    assert "melanoma" in explanation._repr_html_()
    assert set(explanation.sweeps) == (set() if saved.name in ("v1", "v2") else set(explanation.counterfactuals))


def test_a_saved_autoencoder_still_gives_its_saved_explanation(saved):
    explanation = xi.Explanation.load(saved / "abele-explanation")
    autoencoder = xi.Autoencoder.load(saved / "autoencoder", device="cpu")
    np.testing.assert_allclose(autoencoder.encode(explanation.image)[0], explanation.code, atol=2e-3)
    decoded = autoencoder.decode(explanation.exemplar_codes, like=explanation.image)
    np.testing.assert_allclose(decoded, explanation.exemplars, atol=2e-3)
    assert explanation.rule.covers(explanation.exemplar_codes).all()
    assert explanation.surrogate.predict(explanation.code)[0] == "melanoma" and "melanoma" in explanation._repr_html_()


def mobilenet(probe_size=None):
    return BackboneSpec("mobilenetv3_large_100", [0.5] * 3, [0.2] * 3, probe_size)


@pytest.mark.parametrize(
    ("kind", "preset", "size", "rest", "digest"),
    [
        ("Translator", "fast", 96, [mobilenet()], "60227282d2de"),
        ("Translator", "fast", 96, [mobilenet(128), {}, True], "8b0701ac3227"),
        ("Translator", "cyclegan", 32, [None, {"width": 8}], "adf005038098"),
        ("Translator", "stargan", 32, [None, {"width": 8}], "9847054cec89"),
        ("Autoencoder", "fast", 96, [mobilenet()], "06862c2736e9"),
        ("Autoencoder", "pgaae", 224, [None], "555352a570fa"),
    ],
)
def test_presets_too_large_for_a_fixture_keep_their_layers(kind, preset, size, rest, digest):
    weights = getattr(xi, kind)(Spec(preset, ["a", "b"], size, 3, [0], *rest)).networks.state_dict()
    layers = sorted((name, list(value.shape)) for name, value in weights.items())
    assert hashlib.sha256(repr(layers).encode()).hexdigest()[:12] == digest

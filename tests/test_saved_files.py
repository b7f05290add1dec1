"""What a release saved must open, with the same meaning, in every later one. Never regenerate these fixtures."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

import xplain_i2i as xi
from xplain_i2i.nets.backbone import BackboneSpec
from xplain_i2i.training.fitted import Spec

SAVED = Path(__file__).parent / "fixtures" / "v1"


def test_a_saved_translator_still_gives_its_saved_explanation():
    explanation = xi.Explanation.load(SAVED / "translation-explanation")
    translator = xi.Translator.load(SAVED / "translator", device="cpu")
    for name, image in translator.translate(explanation.image).items():
        np.testing.assert_allclose(image, explanation.translations[name], atol=2e-3)
    assert translator.quality.learned and explanation.counterfactuals["nevus"].flipped
    assert "melanoma" in explanation._repr_html_()


def test_a_saved_autoencoder_still_gives_its_saved_explanation():
    explanation = xi.Explanation.load(SAVED / "abele-explanation")
    autoencoder = xi.Autoencoder.load(SAVED / "autoencoder", device="cpu")
    np.testing.assert_allclose(autoencoder.encode(explanation.image)[0], explanation.code, atol=2e-3)
    decoded = autoencoder.decode(explanation.exemplar_codes, like=explanation.image)
    np.testing.assert_allclose(decoded, explanation.exemplars, atol=2e-3)
    assert explanation.rule.covers(explanation.exemplar_codes).all()
    assert explanation.surrogate.predict(explanation.code)[0] == "melanoma" and "melanoma" in explanation._repr_html_()


@pytest.mark.parametrize(
    ("kind", "preset", "size", "digest"),
    [
        ("Translator", "fast", 96, "60227282d2de"),
        ("Autoencoder", "fast", 96, "06862c2736e9"),
        ("Autoencoder", "pgaae", 224, "555352a570fa"),
    ],
)
def test_presets_too_large_for_a_fixture_keep_their_layers(kind, preset, size, digest):
    backbone = BackboneSpec("mobilenetv3_large_100", [0.5] * 3, [0.2] * 3) if preset == "fast" else None
    weights = getattr(xi, kind)(Spec(preset, ["a", "b"], size, 3, [0], backbone)).networks.state_dict()
    layers = sorted((name, list(value.shape)) for name, value in weights.items())
    assert hashlib.sha256(repr(layers).encode()).hexdigest()[:12] == digest

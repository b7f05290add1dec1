"""What a release saved must open, with the same meaning, in every later one. Never regenerate these fixtures."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import quiet_fit

import xplain_i2i as xi
from xplain_i2i import storage
from xplain_i2i.storage.migrations import migrate
from xplain_i2i.training.spec import Architecture, Spec
from xplain_i2i.translation.presets import PRESETS

FIXTURES = Path(__file__).parent.parent / "fixtures"
VERSIONS = sorted(FIXTURES.iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def saved(request):
    return request.param


def test_every_format_version_has_fixtures():
    assert [path.name for path in VERSIONS] == [f"v{number + 1}" for number in range(storage.VERSION)]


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
    assert ("toward" in repr(explanation.rule)) == (saved.name < "v5")
    assert explanation.rule.covers(explanation.exemplar_codes).all()
    assert explanation.surrogate.predict(explanation.code)[0] == "melanoma" and "melanoma" in explanation._repr_html_()


def mobilenet(**more):
    return {"architecture": "mobilenetv3_large_100", "mean": [0.5] * 3, "std": [0.2] * 3, **more}


@pytest.mark.parametrize(
    ("kind", "version", "preset", "size", "rest", "digest"),
    [
        ("Translator", 1, "fast", 96, {"backbone": mobilenet()}, "60227282d2de"),
        ("Translator", 3, "fast", 96, {"backbone": mobilenet(probe_size=128), "erases": True}, "8b0701ac3227"),
        ("Translator", 3, "cyclegan", 32, {"options": {"width": 8}}, "adf005038098"),
        ("Translator", 3, "stargan", 32, {"options": {"width": 8}}, "9847054cec89"),
        ("Autoencoder", 1, "fast", 96, {"backbone": mobilenet()}, "06862c2736e9"),
        ("Autoencoder", 3, "pgaae", 224, {}, "555352a570fa"),
    ],
)
def test_presets_too_large_for_a_fixture_keep_their_layers(kind, version, preset, size, rest, digest):
    """Each digest is of the names and shapes of the tensors that such a model was saved with."""
    spec = {"preset": preset, "classes": ["a", "b"], "size": size, "channels": 3, "views": [0], "backbone": None}
    content = {"spec": spec | ({} if version == 1 else {"options": {}, "erases": False}) | rest, "quality": {}}
    renamed = {"backbone.probe.trust": None}
    migrate(kind.lower(), version, content, renamed)
    weights = getattr(xi, kind)(Spec.from_json(content["spec"])).networks.state_dict()
    saved_name = dict.fromkeys(renamed, "backbone.probe.trust")
    layers = sorted((saved_name.get(name, name), list(value.shape)) for name, value in weights.items())
    assert hashlib.sha256(repr(layers).encode()).hexdigest()[:12] == digest


def test_an_unfinished_run_of_version_3_goes_on_from_its_checkpoint(few, tmp_path, monkeypatch):
    """It was stopped after 8 of its 12 steps."""
    folder = shutil.copytree(FIXTURES / "v3" / "run", tmp_path / "run")
    with storage.opened(folder, "run") as (content, _), storage.opened(folder, "checkpoint") as (_, before):
        monkeypatch.setattr(xi.ImageSet, "fingerprint", lambda _: content["settings"]["data"])
    translator = quiet_fit(xi.Translator, few, folder, steps=12)
    with storage.opened(folder, "checkpoint") as (progress, after):
        assert sum(phase["steps"] for phase in progress["spent"].values()) == 12
    assert after["editor/editor/0/step"] == before["editor/editor/0/step"] + 4
    assert translator.networks.backbone.net.head.weight.equal(before["weights/model.backbone.net.head.weight"])


def test_a_version_1_run_keeps_the_editor_that_it_had():
    settings = {"kind": "translator", "preset": "fast", "size": 96, "backbone_spec": mobilenet()}
    migrate("run", 1, {"settings": settings, "finished": {}}, {})
    architecture = Architecture.from_json(settings["architecture"])
    assert (architecture.editor.erases, architecture.backbone.probe_size) == (False, None)
    assert settings["first_images"] == 21_701


def test_changing_a_preset_breaks_neither_a_save_nor_a_run(few, tmp_path, monkeypatch):
    fitted = quiet_fit(xi.Translator, few, tmp_path)
    narrower = replace(PRESETS["tiny"].editor, widths=[16, 16, 8, 8])
    monkeypatch.setitem(PRESETS, "tiny", replace(PRESETS["tiny"], method="ungated", editor=narrower))
    assert xi.Translator.load(tmp_path).distances(few[:2]).equals(fitted.distances(few[:2]))
    assert quiet_fit(xi.Translator, few, tmp_path, steps=8).spec == fitted.spec


def test_a_version_3_benchmark_records_that_its_searches_stopped_at_the_boundary():
    methods = {"ours": {"translator": "1f"}, "abele": {"autoencoder": "2e"}, "lime": {"method": "lime"}}
    migrate("benchmark", 3, {"methods": methods}, {})
    assert [method.get("odds") for method in methods.values()] == [1, 1, None]

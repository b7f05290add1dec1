import warnings

import numpy as np
import pytest
import torch
from helpers import SIZE

import xplain_i2i as xi
from xplain_i2i.nets.layers import digest
from xplain_i2i.training import loop


def brief_fit(data, out, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The .* has not learned")
        return xi.fit(data, out, **{"steps": 12, "preset": "tiny", "progress": False} | options)


def tint_logits(images):
    """A black box that reads what the lesions' own labels do not: whether the skin is redder or yellower than usual."""
    red, green, blue = images.mean((2, 3)).unbind(1)
    redness = 150 * ((red - green) - (green - blue) - 0.062)
    return torch.stack([redness, -redness], 1) / 2


def test_one_taught_fit_gives_both_backends_without_labels(train, unseen, tmp_path):
    classifier = xi.Classifier(tint_logits, ["red", "yellow"], size=SIZE, output="logits")
    models = xi.fit(list(train), tmp_path, classifier, steps=260, preset="tiny", progress=False)
    assert models.translator.taught and models.translator.classes == ["red", "yellow"]
    assert models.translator.quality.learned and models.translator.quality.classifier_flip_rate > 0.9

    images = unseen.images.labelled_by(classifier)
    other = {"red": "yellow", "yellow": "red"}
    redrawn = [
        models.translator.translate(image)[other[label]] for image, label in zip(images, images.labels, strict=True)
    ]
    assert (xi.load_images(redrawn).labelled_by(classifier).labels != images.labels).mean() > 0.9
    assert np.abs(np.stack(redrawn) - np.stack(list(images))).mean() < 0.04
    assert xi.AbeleExplainer(classifier, xi.Autoencoder.load(tmp_path)).explain(images[0]).counter_exemplars
    assert {"samples.png", "autoencoder-samples.png"} <= {path.name for path in tmp_path.iterdir()}


def test_the_two_models_share_their_backbone_and_editor(few, tmp_path):
    models = brief_fit(few, tmp_path)
    translating, decoding = models.translator.networks, models.autoencoder.networks
    assert digest(translating.backbone) == digest(decoding.backbone)
    assert translating.editor.paint.weight.any() and digest(translating.editor.paint) == digest(decoding.editor.paint)
    assert (
        xi.Translator.load(tmp_path).fingerprint() == models.translator.fingerprint() and not models.translator.taught
    )
    with pytest.raises(xi.XplainError, match="different kind"):
        xi.Translator.fit(few, tmp_path, steps=12, preset="tiny")
    with pytest.raises(xi.XplainError, match="Choose one of 'fast', 'tiny'"):
        xi.fit(few, tmp_path / "other", preset="stargan")


def test_a_resumed_taught_fit_equals_an_unbroken_one(few, classifier, tmp_path, monkeypatch):
    whole = brief_fit(few, tmp_path / "whole", classifier=classifier)
    step = loop._Loop._step

    def interrupted(self, *arguments):
        if self.run.steps == 8:
            raise KeyboardInterrupt
        return step(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(loop._Loop, "_step", interrupted)
        brief_fit(few, tmp_path / "cut", classifier=classifier)
    resumed = brief_fit(few, tmp_path / "cut", classifier=classifier)
    assert resumed.translator.fingerprint() == whole.translator.fingerprint()
    assert resumed.autoencoder.fingerprint() == whole.autoencoder.fingerprint()

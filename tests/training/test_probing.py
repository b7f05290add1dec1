import numpy as np
import timm
import torch
from helpers import quiet_fit
from timm.models._hub import save_for_hf

import xplain_i2i as xi
from xplain_i2i.training import probing


def test_validation_drops_a_probe_that_does_harm():
    labels = torch.arange(400) % 2
    signal, noise = torch.eye(2)[labels], torch.randn(2, 400, 2, generator=torch.Generator().manual_seed(0))
    assert probing.choose_probe_weight(signal + 0.4 * noise[0], noise[1], labels) == 0
    assert probing.choose_probe_weight(noise[0], signal + 0.4 * noise[1], labels) == 0.75


def test_the_probe_sees_what_the_working_size_loses(tmp_path):
    labels = np.arange(120) % 2
    rng = np.random.default_rng(0)
    images = rng.uniform(0.4, 0.6, (120, 1, 1)) + 0.3 * labels[:, None, None] * (-1) ** np.arange(128)
    save_for_hf(timm.create_model("test_resnet"), tmp_path / "net", safe_serialization=True)
    data = xi.load_images(images.repeat(128, axis=1), labels)
    translator = quiet_fit(
        xi.Translator, data, tmp_path / "run", preset="fast", backbone=tmp_path / "net", size=32, steps=45
    )
    assert translator.networks.backbone.probe.size == 128 and translator.networks.backbone.probe.probe_weight > 0
    assert (data.labelled_by(translator.backbone_classifier()).labels == data.labels).mean() > 0.9

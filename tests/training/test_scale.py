import json

import numpy as np
import pytest
import timm
import torch
from helpers import quiet_fit
from timm.models._hub import save_for_hf

import xplain_i2i as xi
from xplain_i2i.runtime.devices import CPU
from xplain_i2i.storage import JobFolder
from xplain_i2i.training import budget, loop, pool, presets, run, stepping


@pytest.fixture
def slow_disk(monkeypatch):
    """A clock on which each image takes a fifth of a second to read, and each step one."""
    clock, reduce, step = {"now": 0.0, "steps": []}, pool.Store._reduce, loop._Loop._step

    def slow_reduce(self, image):
        clock["now"] += 0.2
        return reduce(self, image)

    def slow_step(self, *arguments):
        clock["steps"].append((clock["now"], len(self.plan.pool.training)))
        clock["now"] += 1
        return step(self, *arguments)

    monkeypatch.setattr(pool.Store, "_reduce", slow_reduce)
    monkeypatch.setattr(loop._Loop, "_step", slow_step)
    monkeypatch.setattr(budget, "time", type("Clock", (), {"monotonic": staticmethod(lambda: clock["now"])}))
    return clock


def test_a_set_that_is_slow_to_read_starts_early_and_grows(train, tmp_path, slow_disk):
    first = quiet_fit(xi.Translator, train, tmp_path, steps=None, minutes=1.5)
    (started, before), (_, after) = slow_disk["steps"][0], slow_disk["steps"][-1]
    assert started < 15 and slow_disk["now"] <= 90 and before < 64 < 120 < after
    assert json.loads((tmp_path / "run.json").read_text())["content"]["settings"]["first_images"] == 64
    assert quiet_fit(xi.Translator, train, tmp_path, steps=None, minutes=1.8).quality.images == first.quality.images


def test_later_images_never_come_from_a_validation_group(train, tmp_path, slow_disk):
    data = xi.load_images(train, groups=np.arange(len(train)) % 90)
    with JobFolder(tmp_path, "run") as job:
        found = pool.Pool(data, 32, CPU, run.Run(job, budget.Budget("seconds", 60)))
    assert found.unread
    while found.unread:
        found.read_more()
    training, validation = (set(found.data.groups[part]) for part in (found.training, found.validation))
    assert not training & validation and len(training | validation) == 90
    images, labels = found.take(found.training[-3:])
    np.testing.assert_allclose(images.movedim(1, -1), list(found.data[found.training[-3:].tolist()]), atol=1e-6)
    assert [found.classes[label] for label in labels] == list(found.data.labels[found.training[-3:]])


@pytest.mark.filterwarnings("ignore:The classifier has not learned")
def test_fits_run_in_mixed_precision(few, tmp_path, monkeypatch):
    plain = quiet_fit(xi.Translator, few, tmp_path / "plain").distances(few[:3])
    monkeypatch.setattr(stepping, "training_precision", lambda _: "bf16-mixed")
    mixed = quiet_fit(xi.Translator, few, tmp_path / "mixed").distances(few[:3])
    assert 0 < (plain - mixed).abs().max(axis=None) < 0.01
    assert np.isfinite(quiet_fit(xi.Autoencoder, few, tmp_path / "codes", steps=8).encode(few)).all()
    assert np.isfinite(xi.Classifier.fit(few, out=tmp_path / "net", steps=2, preset="tiny").predict_proba(few)).all()


def test_a_run_that_starts_on_a_gpu_is_larger_and_stays_so_on_a_cpu(tmp_path, monkeypatch):
    """The fit runs on the CPU, with its preset chosen as for a GPU and a small stand-in for the GPU's backbone."""
    save_for_hf(timm.create_model("test_resnet"), tmp_path / "net", safe_serialization=True)
    images, choose = xi.synthetic_lesions(12, 128).images, presets.choose_preset
    with monkeypatch.context() as patch:
        patch.setattr(presets, "GPU_BACKBONE", str(tmp_path / "net"))
        patch.setattr(presets, "choose_preset", lambda known, name, _: choose(known, name, torch.device("cuda")))
        on_gpu = quiet_fit(xi.Autoencoder, images, tmp_path / "run", preset="fast", steps=3)
    on_cpu = quiet_fit(xi.Autoencoder, images, tmp_path / "run", preset="fast", steps=5)
    for model in on_gpu, on_cpu:
        assert (model.size, model.spec.architecture.backbone.architecture) == (128, "test_resnet")
    assert on_cpu.fingerprint() != on_gpu.fingerprint()

import json

import numpy as np
import pytest
import torch
from helpers import quiet_fit

import xplain_i2i as xi
from xplain_i2i.runtime.devices import CPU
from xplain_i2i.training import loop, pool, run
from xplain_i2i.translation.translator import PRESETS


@pytest.fixture
def slow_disk(monkeypatch):
    """A clock on which each image takes a fifth of a second to read, and each step one."""
    clock, reduce, step = {"now": 0.0, "steps": []}, pool.Store._reduce, loop._Loop._step

    def slow_reduce(self, image):
        clock["now"] += 0.2
        return reduce(self, image)

    def slow_step(self, *arguments):
        clock["steps"].append((clock["now"], len(self.pool.training)))
        clock["now"] += 1
        return step(self, *arguments)

    monkeypatch.setattr(pool.Store, "_reduce", slow_reduce)
    monkeypatch.setattr(loop._Loop, "_step", slow_step)
    monkeypatch.setattr(run, "time", type("Clock", (), {"monotonic": staticmethod(lambda: clock["now"])}))
    return clock


def test_a_set_that_is_slow_to_read_starts_early_and_grows(train, tmp_path, slow_disk):
    first = quiet_fit(xi.Translator, train, tmp_path, steps=None, minutes=1.5)
    (started, before), (_, after) = slow_disk["steps"][0], slow_disk["steps"][-1]
    assert started < 15 and slow_disk["now"] <= 90 and before < 64 < 120 < after
    assert json.loads((tmp_path / "run.json").read_text())["content"]["settings"]["first_images"] == 64
    assert quiet_fit(xi.Translator, train, tmp_path, steps=None, minutes=1.8).quality.images == first.quality.images


def test_later_images_never_come_from_a_validation_group(train, tmp_path, slow_disk):
    data = xi.load_images(train, groups=np.arange(len(train)) % 90)
    found = pool.Pool(data, 32, CPU, run.Run(tmp_path, run.Budget("seconds", 60)))
    assert found.waiting
    while found.waiting:
        found.read_more()
    training, validation = (set(found.data.groups[part]) for part in (found.training, found.validation))
    assert not training & validation and len(training | validation) == 90
    images, labels = found.take(found.training[-3:])
    np.testing.assert_allclose(images.movedim(1, -1), list(found.data[found.training[-3:].tolist()]), atol=1e-6)
    assert [found.classes[label] for label in labels] == list(found.data.labels[found.training[-3:]])


@pytest.mark.filterwarnings("ignore:The classifier has not learned")
def test_fits_run_in_mixed_precision(few, tmp_path, monkeypatch):
    plain = quiet_fit(xi.Translator, few, tmp_path / "plain").distances(few[:3])
    monkeypatch.setattr(loop, "training_precision", lambda _: "bf16-mixed")
    mixed = quiet_fit(xi.Translator, few, tmp_path / "mixed").distances(few[:3])
    assert 0 < (plain - mixed).abs().max(axis=None) < 0.01
    assert np.isfinite(quiet_fit(xi.Autoencoder, few, tmp_path / "codes", steps=8).encode(few)).all()
    assert np.isfinite(xi.Classifier.fit(few, out=tmp_path / "net", steps=2, preset="tiny").predict_proba(few)).all()


def test_a_gpu_gets_a_larger_backbone_and_size():
    on_cpu, on_gpu = (PRESETS["fast"].on(torch.device(name)) for name in ("cpu", "cuda"))
    assert on_cpu.backbone != on_gpu.backbone and max(on_cpu.usual_sizes) < max(on_gpu.usual_sizes)
    assert set(on_gpu.usual_sizes) <= set(on_gpu.sizes)

import shutil

import numpy as np
import pytest
import timm
import torch
from helpers import picture, quiet_fit
from PIL import Image
from timm.models._hub import save_for_hf

import xplain_i2i as xi
from xplain_i2i.edits.edit import Edit
from xplain_i2i.nets.layers import digest
from xplain_i2i.training import budget, loop
from xplain_i2i.translation import tasks

KINDS = [
    ("Translator", {}),
    ("Autoencoder", {}),
    ("Autoencoder", {"preset": "pgaae", "size": 14}),
    ("Translator", {"preset": "stargan", "width": 4}),
]


def same_weights(first, second):
    return all(map(torch.equal, first.networks.state_dict().values(), second.networks.state_dict().values()))


def count_steps(monkeypatch, stop_at=None):
    taken, step = [], loop._Loop._step

    def counted(self, stepper, *arguments):
        if len(taken) == stop_at:
            raise KeyboardInterrupt
        taken.append(stepper.phase.name)
        return step(self, stepper, *arguments)

    monkeypatch.setattr(loop._Loop, "_step", counted)
    return taken


@pytest.mark.parametrize(("kind", "options"), KINDS)
def test_a_resumed_fit_equals_an_uninterrupted_one(few, tmp_path, monkeypatch, kind, options):
    kind, options = getattr(xi, kind), options | {"steps": 12}
    state = torch.get_rng_state()
    with torch.no_grad():
        whole = quiet_fit(kind, few, tmp_path / "whole", **options)
    assert torch.equal(state, torch.get_rng_state())
    for stop_at in (1, 6):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
            patch.setattr(loop._Loop, "_draw", lambda *_: None)
            count_steps(patch, stop_at)
            quiet_fit(kind, few, tmp_path / "cut", **options)
    with pytest.raises(xi.XplainError, match="repeat the fit"):
        kind.load(tmp_path / "cut")
    taken = count_steps(monkeypatch)
    assert same_weights(whole, quiet_fit(kind, few, tmp_path / "cut", **options))
    assert len(taken) == 5
    assert same_weights(whole, kind.load(tmp_path / "cut"))


def test_a_finished_run_returns_and_a_larger_budget_extends_every_phase(few, tmp_path, monkeypatch):
    first = quiet_fit(xi.Translator, few, tmp_path, steps=6)
    assert {"samples.png", "curves.png"} <= {path.name for path in tmp_path.iterdir()}
    taken = count_steps(monkeypatch)
    assert same_weights(first, quiet_fit(xi.Translator, few, tmp_path, steps=6)) and not taken
    assert not same_weights(first, quiet_fit(xi.Translator, few, tmp_path, steps=12))
    assert taken == ["backbone"] + ["editor"] * 5


def test_minutes_cover_every_phase(few, tmp_path, monkeypatch):
    taken = count_steps(monkeypatch)
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: 4.0 * len(taken))})
    monkeypatch.setattr(budget, "time", clock)
    quiet_fit(xi.Translator, few, tmp_path, steps=None, minutes=1)
    assert 48 <= clock.monotonic() <= 60 and set(taken) == {"backbone", "editor"}


def test_other_runs_and_other_files_are_never_overwritten(few, train, tmp_path):
    quiet_fit(xi.Translator, few, tmp_path / "run")
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    for data, options, message in [
        (train[24:48], {}, "different data"),
        (few, {"seed": 1}, "different seed"),
        (few, {"size": 48}, "different size"),
    ]:
        with pytest.raises(xi.XplainError, match=message):
            quiet_fit(xi.Translator, data, tmp_path / "run", **options)
    with pytest.raises(xi.XplainError, match="other files"):
        quiet_fit(xi.Translator, few, tmp_path)
    assert before == {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}


def test_divergence_stops_with_a_good_checkpoint(few, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(xi.XplainError, match="diverged"):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(tasks, "CHANGE_WEIGHT", float("nan"))
        quiet_fit(xi.Translator, few, tmp_path, steps=12)
    taken = count_steps(monkeypatch)
    assert quiet_fit(xi.Translator, few, tmp_path, steps=12).distances(few).notna().all(axis=None)
    assert "backbone" not in taken


@pytest.mark.parametrize(
    ("choose", "options", "message"),
    [
        (lambda images: images[images.labels == "nevus"], {}, "Add more of 'keratosis', 'melanoma'"),
        (lambda images: xi.load_images(list(images), ["a"] * len(images)), {}, "two classes"),
        (list, {}, "labelled_by"),
        (None, {"minutes": 1}, "not both"),
        (None, {"steps": None, "minutes": -1}, "above 0"),
        (None, {"preset": "huge"}, "Choose one of"),
        (None, {"size": 50}, "size=50"),
        (None, {"backbone": "no_such_net"}, "timm name"),
        (None, {"device": "abacus"}, "device="),
    ],
)
def test_impossible_fits_leave_nothing_behind(few, tmp_path, choose, options, message):
    with pytest.raises(xi.XplainError, match=message):
        quiet_fit(xi.Translator, choose(few) if choose else few, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_failed_download_points_to_the_tiny_preset(few, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(xi.XplainError, match=r"download.*preset='tiny'"):
        quiet_fit(xi.Translator, few, tmp_path, preset="fast")


def test_a_fit_names_and_skips_a_corrupt_file(few, tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(len(few))]
    for index, (path, image) in enumerate(zip(paths, few, strict=True)):
        Image.fromarray((image * 255).astype(np.uint8)).resize((24 + index % 8, 32)).save(path)
    paths[4].write_text("broken")
    with pytest.warns(xi.XplainWarning, match=r"4\.png"):
        translator = quiet_fit(xi.Translator, xi.load_images(paths, few.labels), tmp_path / "run")
    assert "4.png" in translator.quality.unreadable[0]


def test_a_timm_backbone_is_saved_with_the_model(few, tmp_path):
    save_for_hf(timm.create_model("mobilenetv3_small_050"), tmp_path / "net", safe_serialization=True)
    fitted = quiet_fit(xi.Translator, few, tmp_path / "run", preset="fast", backbone=tmp_path / "net")
    shutil.rmtree(tmp_path / "net")
    loaded = xi.Translator.load(fitted.save(tmp_path / "copy"))
    np.testing.assert_allclose(loaded.distances(few[:2]), fitted.distances(few[:2]), atol=1e-6)


def test_a_fitted_backbone_is_reused_unchanged(few, translator, translator_run, tmp_path):
    fitted = quiet_fit(xi.Translator, few, tmp_path, backbone=translator_run)
    assert digest(fitted.networks.backbone) == digest(translator.networks.backbone)


def test_a_fit_in_a_slurm_job_of_several_tasks_works_alone(few, tmp_path, monkeypatch):
    alone = quiet_fit(xi.Translator, few, tmp_path / "alone")
    for name, value in {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "sweep", "SLURM_PROCID": "3"}.items():
        monkeypatch.setenv(name, value)
    assert quiet_fit(xi.Translator, few, tmp_path / "slurm").fingerprint() == alone.fingerprint()


def test_a_file_replaced_by_one_of_the_same_size_is_noticed(train, tmp_path):
    paths = [tmp_path / f"{index}.bmp" for index in range(150)]
    for path, image in zip(paths, train, strict=False):
        picture(image).save(path)
    data = xi.load_images(paths, train.labels[:150])
    quiet_fit(xi.Translator, data, tmp_path / "run")
    sampled_fingerprint = data.fingerprint()
    picture(train[200]).save(paths[1])
    assert data.fingerprint() == sampled_fingerprint
    with pytest.raises(xi.XplainError, match="an image has changed"):
        quiet_fit(xi.Translator, data, tmp_path / "run")


def test_a_hundred_classes_get_a_bounded_check_and_picture(tmp_path, monkeypatch):
    shades = np.linspace(0, 1, 100).repeat(3)[:, None, None] * np.ones((8, 8))
    drawn, apply = [], Edit.apply
    monkeypatch.setattr(Edit, "apply", lambda edit, *more: drawn.append(len(edit.zoom)) or apply(edit, *more))
    quiet_fit(xi.Translator, xi.load_images(shades, np.arange(100).repeat(3)), tmp_path)
    assert sum(drawn) < 2000 and Image.open(tmp_path / "samples.png").width < 2000

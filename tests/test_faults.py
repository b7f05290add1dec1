"""Kills and full disks at each write, and folders that hold other work."""

import itertools
import os
import shutil

import pandas as pd
import pytest
from conftest import quiet_fit

import xplain_i2i as xi
from xplain_i2i import storage
from xplain_i2i.display import figure
from xplain_i2i.nets.layers import digest
from xplain_i2i.training import loop


def snapshots(job, folder, monkeypatch):
    """Run the job, and keep the folder as a kill would leave it in the middle of each write."""
    kept, sync = [], os.fsync

    def copy(file):
        kept.append(shutil.copytree(folder, folder.with_name(f"killed-{len(kept)}")))
        for partial in kept[-1].rglob(".*.partial"):
            partial.write_bytes(partial.read_bytes()[:9])
        sync(file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", copy)
        return job(folder), kept


def fill_disk(patch, after):
    writes = itertools.count()

    def sync(_):
        if next(writes) >= after:
            raise OSError(28, "No space left on device")

    patch.setattr(os, "fsync", sync)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def centre(classifier):
    return xi.CaptumExplainer(classifier, "centre")


@pytest.fixture
def fit(few, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(figure, "png", lambda _: b"picture")
    return lambda out: digest(quiet_fit(xi.Translator, few, out, steps=3).networks)


def test_a_fit_killed_at_any_write_resumes_to_the_same_weights(fit, tmp_path, monkeypatch):
    whole, killed = snapshots(fit, tmp_path / "run", monkeypatch)
    assert len(killed) > 12 and {fit(folder) for folder in killed} == {whole}


def test_a_fit_goes_on_once_the_disk_has_room(fit, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(xi.XplainError, match="No space left"):
        fill_disk(patch, 6)
        fit(tmp_path / "run")
    with storage.opened(tmp_path / "run", "checkpoint") as (content, _):
        assert sum(phase["steps"] for phase in content["spent"].values()) >= 1
    assert fit(tmp_path / "run") == fit(tmp_path / "whole")


def test_a_benchmark_keeps_every_finished_row(centre, few, tmp_path, monkeypatch):
    def run(out):
        return xi.benchmark({"centre": centre}, few[:2], out, metrics="blur", progress=False).rows

    monkeypatch.setattr(figure, "png", lambda _: b"picture")
    whole, killed = snapshots(run, tmp_path / "run", monkeypatch)
    with monkeypatch.context() as patch, pytest.raises(xi.XplainError, match="No space left"):
        fill_disk(patch, 4)
        run(tmp_path / "full")
    finished = []
    for folder in [*killed, tmp_path / "full"]:
        finished.append(len(before := xi.Benchmark.load(folder).rows) if storage.holds(folder, "benchmark") else 0)
        resumed = run(folder)
        pd.testing.assert_frame_equal(resumed.drop(columns="seconds"), whole.drop(columns="seconds"))
        assert not finished[-1] or resumed["seconds"][: len(before)].equals(before["seconds"])
    assert set(finished) == {0, 1, 2}


def test_a_killed_report_is_finished_by_the_same_call(centre, few, tmp_path, monkeypatch):
    def run(out):
        xi.write_report(centre.explain_each(few[:2]), out)
        return (out / "index.html").read_text()

    whole, killed = snapshots(run, tmp_path / "run", monkeypatch)
    assert {run(folder) for folder in killed} == {whole}


def test_a_killed_save_leaves_the_earlier_one(centre, few, tmp_path, monkeypatch):
    centre.explain(few[0]).save(tmp_path / "saved")
    _, killed = snapshots(centre.explain(few[1]).save, tmp_path / "saved", monkeypatch)
    assert [xi.Explanation.load(folder).prediction for folder in killed] == ["keratosis"] * 2
    assert xi.Explanation.load(tmp_path / "saved").prediction == "melanoma"


def test_a_report_of_other_work_is_refused(centre, classifier, few, tmp_path):
    xi.write_report(centre.explain_each(few[:2]), tmp_path)
    before = contents(tmp_path)
    for other in (
        centre.explain_each(few[1:3]),
        centre.explain_each(few[:1]),
        centre.explain_each(few[:2], target="nevus"),
        xi.CaptumExplainer(classifier, "noise").explain_each(few[:2]),
        [xi.Failure("a", "unreadable")],
    ):
        with pytest.raises(xi.XplainError, match="other images, models or settings"):
            xi.write_report(other, tmp_path)
    assert contents(tmp_path) == before
    assert xi.write_report(centre.explain_each(few[:3]), tmp_path)["image"].nunique() == 3


def test_a_model_is_not_saved_over_another(few, tmp_path):
    first, second = (quiet_fit(xi.Translator, few, tmp_path / str(seed), seed=seed) for seed in (0, 1))
    before = contents(first.save(tmp_path / "0"))
    with pytest.raises(xi.XplainError, match="another translator"):
        second.save(tmp_path / "0")
    assert contents(tmp_path / "0") == before


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("translator-*.safetensors", lambda saved: saved[:500], "damaged"),
        ("translator.json", lambda saved: saved[:100], "damaged"),
        ("translator.json", lambda saved: saved.replace(b'"version": ', b'"version": 9'), "Upgrade"),
    ],
)
def test_a_damaged_or_newer_model(translator, tmp_path, pattern, change, message):
    (path,) = translator.save(tmp_path).glob(pattern)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(xi.XplainError, match=message):
        xi.Translator.load(tmp_path)

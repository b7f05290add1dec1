import pytest
from helpers import fill_disk, quiet_fit, snapshots

import xplain_i2i as xi
from xplain_i2i import storage
from xplain_i2i.display import figure
from xplain_i2i.nets.layers import digest
from xplain_i2i.training import loop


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

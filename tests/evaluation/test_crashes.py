import pandas as pd
import pytest
from helpers import fill_disk, snapshots

import xplain_i2i as xi
from xplain_i2i import storage
from xplain_i2i.display import figure


@pytest.fixture
def centre(classifier):
    return xi.CaptumExplainer(classifier, "centre")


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

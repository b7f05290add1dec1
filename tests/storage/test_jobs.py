import subprocess
import sys

import pytest

import xplain_i2i as xi
from xplain_i2i.storage import JobFolder


def test_a_folder_in_use_is_refused_until_its_job_ends(tmp_path):
    with JobFolder(tmp_path / "out", "audit") as first:
        first.require({"seed": 0})
        with pytest.raises(xi.XplainError, match="Another job is writing"), JobFolder(tmp_path / "out", "audit"):
            pass
        with pytest.raises(xi.XplainError, match="Another job is writing"), JobFolder(tmp_path / "out", "audit"):
            pass  # The first refusal must not have broken the lock.
    with JobFolder(tmp_path / "out", "audit") as second:
        assert second.record == {"settings": {"seed": 0}}
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["audit.json"]


def test_the_lock_of_a_killed_job_is_free(tmp_path):
    holder = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holder, tmp_path / ".lock"], **pipes) as process:
        process.stdout.readline()
        with pytest.raises(xi.XplainError, match="Another job"), JobFolder(tmp_path, "run"):
            pass
        process.kill()
    (tmp_path / ".checkpoint.json.partial").write_text("half")
    with JobFolder(tmp_path, "run"):
        pass
    assert list(tmp_path.iterdir()) == []


def test_other_settings_are_refused_and_new_ones_are_recorded(tmp_path):
    with JobFolder(tmp_path, "audit") as job:
        job.require({"seed": 0, "sizes": (1, 2)})
    with JobFolder(tmp_path, "audit") as job:
        job.require({"sizes": (1, 2), "site": "clinic"})
        with pytest.raises(xi.XplainError, match=r"different seed \(0, not 1\) and site"):
            job.require({"seed": 1, "site": "ward"})
    with JobFolder(tmp_path, "audit") as job:
        assert job.record["settings"] == {"seed": 0, "sizes": [1, 2], "site": "clinic"}
    with pytest.raises(xi.XplainError, match="other files"), JobFolder(tmp_path, "run"):
        pass


def test_a_job_that_wrote_nothing_leaves_no_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), JobFolder(tmp_path / "runs" / "new", "run"):
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []

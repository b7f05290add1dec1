import json
import subprocess
import sys

import pandas as pd
import torchrun_job


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launcher, "--nproc-per-node=2", torchrun_job.__file__, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=400, check=False)


def test_two_processes_give_one_result_and_resume_after_a_kill(translator, translator_run, tmp_path):
    assert torchrun(tmp_path, translator_run, 6).returncode != 0
    spent = json.loads((tmp_path / "cut" / "checkpoint.json").read_text())["content"]["spent"]
    assert sum(phase["steps"] for phase in spent.values()) == 6
    finished = torchrun(tmp_path, translator_run)
    assert finished.returncode == 0, finished.stderr

    (fits, tables), (other_fits, other_tables) = (pd.read_pickle(tmp_path / f"rank{rank}.pickle") for rank in (0, 1))
    assert fits == other_fits and fits["cut"] == fits["whole"]
    for name, alone in torchrun_job.batch_jobs(tmp_path / "alone", translator).items():
        pd.testing.assert_frame_equal(tables[name], other_tables[name])
        pd.testing.assert_frame_equal(tables[name], alone, atol=2e-3, rtol=2e-2, obj=name)

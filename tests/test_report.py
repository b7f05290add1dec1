import pytest
from helpers import contents, snapshots

import xplain_i2i as xi


@pytest.fixture
def centre(classifier):
    return xi.CaptumExplainer(classifier, "centre")


def test_a_killed_report_is_finished_by_the_same_call(centre, few, tmp_path, monkeypatch):
    def run(out):
        xi.write_report(centre.explain_each(few[:2]), out)
        return (out / "index.html").read_text()

    whole, killed = snapshots(run, tmp_path / "run", monkeypatch)
    assert {run(folder) for folder in killed} == {whole}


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

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import SIZE, contents, lesion_logits, picture, snapshots, write_folders

import xplain_i2i as xi
from xplain_i2i.display.figure import png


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
        centre.explain_each(few[:2], seed=1),
        xi.CaptumExplainer(classifier.around(lambda x: 2 * lesion_logits(x)), "centre").explain_each(few[:2]),
        centre.explain_many(few[1:3]),
        [xi.Failure("a", "unreadable")],
    ):
        with pytest.raises(xi.XplainError, match="other images, models or settings"):
            xi.write_report(other, tmp_path)
    assert contents(tmp_path) == before
    assert xi.write_report(centre.explain_each(few[:3]), tmp_path)["image"].nunique() == 3


class Counting(xi.Explainer):
    """Its map is `level` everywhere. It notes each image that it explains."""

    def __init__(self, level=1.0):
        super().__init__(xi.Classifier(lesion_logits, size=SIZE, output="logits"), 1)
        self.level, self.explained = level, []

    def settings(self):
        return super().settings() | {"level": self.level}

    def _explain(self, case):
        self.explained.append(case.name)
        return xi.Explanation(**case.fields(0 * case.image[0] + self.level))


def saved_levels(folder):
    return [xi.Explanation.load(path.parent).saliency.mean() for path in sorted(folder.glob("*/explanation.json"))]


def test_a_continued_report_explains_only_what_it_lacks(few, tmp_path):
    whole = xi.write_report(Counting().explain_each(few[:4]), tmp_path / "whole")
    xi.write_report(Counting().explain_each(few[:2]), tmp_path / "parts")
    explainer = Counting()
    for _ in range(2):
        pd.testing.assert_frame_equal(xi.write_report(explainer.explain_each(few[:4]), tmp_path / "parts"), whole)
        assert explainer.explained == few.names[2:4]
    assert (tmp_path / "parts/index.html").read_text() == (tmp_path / "whole/index.html").read_text()


def test_replacing_explains_anew(few, tmp_path):
    xi.write_report(Counting(1).explain_each(few[:3]), tmp_path)
    table = xi.write_report(Counting(2).explain_each(few[:2]), tmp_path, replace=True)
    assert table["image"].nunique() == 2 and saved_levels(tmp_path) == [2, 2, 1]
    with pytest.raises(xi.XplainError, match="other images, models or settings"):
        xi.write_report(Counting(2).explain_each(few[:3]), tmp_path)


def test_explanations_of_unknown_origin_are_neither_trusted_nor_lost(few, tmp_path):
    for _ in range(2):
        xi.write_report(Counting(1).explain_many(few[:2]), tmp_path)
    assert saved_levels(tmp_path) == [1, 1]
    table = xi.write_report(Counting(2).explain_each(few[:3]), tmp_path)
    assert sorted(saved_levels(tmp_path)) == [1, 1, 2, 2, 2]
    assert {xi.Explanation.load(tmp_path / name).saliency.mean() for name in table["saved"]} == {2}


def test_a_half_read_iterator_gives_its_rest(few, tmp_path):
    pending = Counting().explain_each(few[:3])
    next(pending)
    np.testing.assert_array_equal(xi.write_report(pending, tmp_path)["image"].unique(), few.names[1:3])


def test_a_changed_file_or_a_changed_rule_is_noticed(few, tmp_path):
    def report(threshold):
        model = xi.Classifier(lambda x: x.mean((1, 2, 3)) > threshold, ["dark", "light"], size=SIZE)
        return xi.write_report(xi.CaptumExplainer(model, "centre").explain_each(tmp_path / "images"), tmp_path / "out")

    write_folders(few[:3], tmp_path / "images")
    report(0.1)
    with pytest.raises(xi.XplainError, match="other images, models or settings"):
        report(0.2)
    picture(few[9]).save(next((tmp_path / "images").rglob("1.png")))
    with pytest.raises(xi.XplainError, match="other images, models or settings"):
        report(0.1)


def test_any_name_is_reported_and_drawn(centre, few, tmp_path):
    names = ["\udcf1and\udcfa.png", "🔬" * 60 + ".png", "..", "a\nb.png"]
    results = [replace(centre.explain(few[0]), name=name) for name in names]
    table = xi.write_report([*results, xi.Failure("\udcff.png", "\udcff.png is empty.")], tmp_path)
    assert table["image"].nunique() == pd.read_csv(tmp_path / "explanations.csv")["image"].nunique() == 5
    assert [xi.Explanation.load(tmp_path / saved).name for saved in table["saved"].dropna().unique()] == names
    assert results[0]._repr_html_().encode() and png(results[0].plot())

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import picture
from helpers import run_command as run

import xplain_i2i as xi


@pytest.fixture
def project(few, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    for index, image in enumerate(few):
        picture(image).save(f"images/{index}.png")
    pd.DataFrame({"file": range(len(few)), "kind": few.labels}).to_csv("labels.csv", index=False)
    Path("mine.py").write_text(
        "import xplain_i2i as xi\nfrom helpers import lesion_logits\n"
        f"model = xi.Classifier(lesion_logits, {few.classes}, size=32)"
    )


@pytest.mark.parametrize("kind", ["translator", "autoencoder"])
def test_fit_then_explain(project, capsys, kind):
    options = ["--root", "images", "--label", "kind", "--out", "run", "--steps", "5", "--preset", "tiny"]
    assert run("fit", kind, "labels.csv", *options) == 0
    assert "has not learned" in capsys.readouterr().err
    assert run("explain", "images/1.png", "--classifier", "mine.py:model", f"--{kind}", "run", "--out", "out") == 0
    assert xi.Explanation.load("out/0001-1").prediction == "melanoma"
    assert "Called melanoma" in Path("out/index.html").read_text()


def test_a_classifier_teaches_both_backends_from_unlabelled_images(project):
    options = "--classifier", "mine.py:model", "--out", "run", "--steps", 6, "--preset", "tiny"
    assert run("fit", "both", "images", *options) == 0
    translator, autoencoder = xi.Translator.load("run"), xi.Autoencoder.load("run")
    assert translator.taught and translator.classes == autoencoder.classes == ["keratosis", "melanoma", "nevus"]
    assert "--classifier does not apply" in run("fit", "classifier", "images", *options)


def test_a_folder_with_a_bad_image(project, translator, translator_run):
    Path("=batch").mkdir()
    Path("images/0.png").rename("=batch/good.png")
    Path("=batch/bad.png").write_text("broken")
    assert (
        run("explain", "=batch", "--classifier", "mine.py:model", "--translator", translator_run, "--out", "out") == 1
    )
    table = pd.read_csv("out/explanations.csv")
    assert table.image.tolist() == ["'=batch/bad.png"] + ["'=batch/good.png"] * 3
    assert table.error.notna().tolist() == [True, False, False, False]
    assert "bad.png cannot be read" in Path("out/index.html").read_text()


def test_the_batch_commands(project, translator, translator_run, capsys):
    data = "labels.csv", "--root", "images", "--label", "kind"
    assert run("fit", "classifier", *data, "--out", "net", "--steps", 40, "--preset", "tiny") == 0
    assert run("explain", "images/1.png", "--classifier", "net", "--method", "grad-cam", "--out", "cam") == 0
    assert xi.Explanation.load("cam/0001-1").queries == 3
    assert run("distances", *data, "--translator", translator_run, "--out", "far") == 0
    assert len(pd.read_csv("far/distances.csv")) == 24
    models = "--classifier", "net", "--translator", translator_run
    assert run("benchmark", *data, *models, "--limit", 2, "--metrics", "blur,stability", "--out", "scores") == 0
    assert pd.read_csv("scores/rows.csv")["stability"].count() == 12
    assert run("audit", *data, "--attribute", "file", "--out", "audit") == 0
    assert "file" in set(pd.read_csv("audit/findings.csv")["attribute"])
    assert "does not apply" in run("fit", "translator", *data, "--arch", "resnet18", "--out", "run")


def test_errors_are_one_line(project, translator, translator_run):
    assert run("fit", "translator", "absent", "--out", "run") == "error: absent does not exist. Check the path."
    explain = "explain", "images/0.png", "--translator", translator_run, "--classifier"
    assert "no Classifier called 'other'" in run(*explain, "mine.py:other", "--out", "out")
    assert "odds=" in run(*explain, "mine.py:model", "--odds", 0.5, "--out", "out")
    assert "already holds other files" in run(*explain, "mine.py:model", "--out", "images")


def test_a_report_is_replaced_only_on_request(project):
    explain = "--classifier", "mine.py:model", "--method", "centre", "--out", "out"
    assert run("explain", "images/0.png", *explain) == 0
    assert "--replace" in run("explain", "images/1.png", *explain)
    assert "not the demo's" in run("demo", "--data", "labels.csv", "--label", "kind", "--out", "out")
    assert run("explain", "images/1.png", *explain, "--replace") == 0
    assert "1.png" in Path("out/index.html").read_text() and xi.Explanation.load("out/0001-0").name == "images/0.png"


def test_help_does_not_import_torch():
    code = "import sys, xplain_i2i.cli; assert 'torch' not in sys.modules; xplain_i2i.cli.main(['--help'])"
    assert "explain" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_one_finding_from_fit_to_audit(project, few):
    flags = {name: (few.labels == name).astype(int) for name in few.classes}
    flags["nevus"][::2] = 1
    pd.DataFrame({"file": range(len(few)), **flags}).to_csv("images/findings.csv", index=False)
    with Path("mine.py").open("a") as file:
        file.write("\nfindings = xi.Classifier(lesion_logits, model.classes, size=32, output='sigmoid-logits')")
    finding, model = ("--finding", "melanoma"), ("--classifier", "mine.py:findings")
    classes = ["no melanoma", "melanoma"]

    assert (
        run("fit", "translator", "images/findings.csv", *finding, "--out", "run", "--steps", 3, "--preset", "tiny") == 0
    )
    assert xi.Translator.load("run").classes == classes
    for out, options in {
        "by-translation": ["--translator", "run"],
        "by-map": [*finding, "--method", "saliency"],
    }.items():
        assert run("explain", "images/1.png", *model, *options, "--out", out) == 0
        explanation = xi.Explanation.load(f"{out}/0001-1")
        assert (list(explanation.probabilities.index), explanation.prediction) == (classes, "melanoma")
    assert run("audit", "images/findings.csv", *model, *finding, "--out", "audit") == 0
    assert (pd.read_csv("audit/measurements.csv")["label"] == "melanoma").tolist() == flags["melanoma"].tolist()
    assert "'cyst' is not a class" in run(
        "explain", "images", *model, "--finding", "cyst", "--method", "lime", "--out", "x"
    )


def test_a_benchmark_scores_the_test_split_unless_another_is_named(project, few):
    splits = np.where(np.arange(len(few)) < 21, "train", "test")
    pd.DataFrame({"file": range(len(few)), "label": few.labels, "split": splits}).to_csv("images/all.csv", index=False)
    for index, split in enumerate(splits):
        Path("folders", split, few.labels[index]).mkdir(parents=True, exist_ok=True)
        picture(few[index]).save(f"folders/{split}/{few.labels[index]}/{index}.png")
    options = "--classifier", "mine.py:model", "--method", "centre", "--metrics", "flat", "--limit", 3
    for number, (data, is_test) in enumerate(
        [(["folders"], True), (["images/all.csv", "--label", "label"], True), (["folders", "--split", "train"], False)]
    ):
        assert run("benchmark", *data, *options, "--out", f"out{number}") == 0
        scored = [int(Path(name).stem) for name in pd.read_csv(f"out{number}/rows.csv")["image"]]
        assert [index >= 21 for index in scored] == 3 * [is_test]

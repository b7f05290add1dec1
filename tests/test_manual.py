"""The README, the manual, the notebooks and the wheel, as a new user meets them."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
import timm
import torch
from helpers import network, write_folders
from nbclient import NotebookClient
from PIL import Image
from safetensors.torch import load_file

import xplain_i2i as xi

ROOT = Path(__file__).parent.parent
SMALL = "COUNT, SIZE, SHOWN, FIT, REPAIR = 120, 32, 2, {'steps': 6, 'preset': 'tiny'}, {'steps': 3}"


def code_in(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.filterwarnings("ignore:The .* has not learned")
def test_the_readmes_five_lines(tmp_path, monkeypatch):
    """The program runs as written, on the default preset's real weights. Only its minutes give way to a few steps."""
    monkeypatch.chdir(tmp_path)
    code, cuts = re.subn(r"minutes=[\d.]+", "steps=24", code_in("README.md")[0])
    assert cuts == 1 and len([line for line in code.splitlines() if line]) == 5
    names = {}
    exec(code, names)
    assert Image.open("why.png").width > 500

    unseen = xi.synthetic_dermoscopy(60, seed=1).images
    for model in names["classifier"], names["translator"].backbone_classifier():
        assert (unseen.labelled_by(model).labels == unseen.labels).mean() > 0.7
    pretrained = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True).conv_stem.weight
    saved = load_file(next(tmp_path.glob("runs/translator/translator-*.safetensors"))).values()
    stems = [weights for weights in saved if weights.shape == pretrained.shape]
    assert stems and all(torch.allclose(stem, pretrained, atol=0.05) for stem in stems)


@pytest.mark.filterwarnings("ignore:The .* has not learned")
def test_the_tutorial(train, unseen, tmp_path, monkeypatch, capsys):
    """The reader's own folder and model are small here, and so is the fit."""
    monkeypatch.chdir(tmp_path)
    write_folders(train[:45], tmp_path / "cells/train")
    write_folders(unseen.images[:4], tmp_path / "cells/test")
    code, cuts = re.subn(r"minutes=10", "steps=6, preset='tiny'", "".join(code_in("docs/tutorial.md")))
    exec(code, {"model": network()})
    assert cuts == 1 and "Called " in capsys.readouterr().out and Image.open("why.png").width > 500
    assert "its true class" in (tmp_path / "runs/mistakes/index.html").read_text()


def test_the_explainer_in_the_manual(classifier, few, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"classifier": classifier, "test": few[:2], "__name__": __name__}
    for code in code_in("docs/extending.md"):
        exec(code, names)
    rows = xi.Benchmark.load("runs/mine").rows
    assert (rows["error"] == "").all() and rows["flip_rate"].count() == 2
    assert xi.Explanation.load("runs/faded").edits()


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbformat.read(path, 4)
    (parameters,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    parameters.source = SMALL
    where = {"metadata": {"path": tmp_path}}
    NotebookClient(notebook, timeout=300, resources=where).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any('<div class="xi">' in data.get("text/html", "") for data in shown)


def test_the_api_page_names_everything():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in xi.__all__ if getattr(xi, name) and not re.search(rf"`{name}\b", page)] == []


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], page.name


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    package = shutil.copytree(
        ROOT / "xplain_i2i", tmp_path / "xplain_i2i", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    files = {path.relative_to(tmp_path).as_posix() for path in package.rglob("*") if path.is_file()}
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert files <= set(wheel.namelist()) and any(name.endswith(".safetensors") for name in files)

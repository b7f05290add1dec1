import os
from functools import partial
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from helpers import SIZE, lesion_logits
from hypothesis import settings

import xplain_i2i as xi

# Fits round differently with each number of threads, and the tests share the cores among processes.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(params=["translation", "abele"])
def backend(request, translator):
    """From a classifier to an explainer."""
    if request.param == "translation":
        return partial(xi.TranslationExplainer, translator=translator)
    return partial(xi.AbeleExplainer, autoencoder=request.getfixturevalue("autoencoder"))


@pytest.fixture(scope="session")
def train():
    return xi.synthetic_lesions(450, SIZE, seed=0).images


@pytest.fixture(scope="session")
def few(train):
    return train[:24]


@pytest.fixture(scope="session")
def unseen():
    return xi.synthetic_lesions(30, SIZE, seed=1)


@pytest.fixture(scope="session")
def classifier(train):
    return xi.Classifier(lesion_logits, train.classes, size=SIZE, output="logits")


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """The folder of the two fitted models, which all workers share. Set XPLAIN_TEST_RUNS to keep them between runs."""
    own_folder = tmp_path_factory.getbasetemp()
    shared_folder = own_folder.parent if "PYTEST_XDIST_WORKER" in os.environ else own_folder
    return Path(os.environ.get("XPLAIN_TEST_RUNS") or shared_folder / "runs")


@pytest.fixture(scope="session")
def translator_run(runs):
    return runs / "translator"


@pytest.fixture(scope="session")
def autoencoder(train, translator, runs):
    out = runs / "autoencoder"
    with FileLock(runs / "autoencoder.lock"):
        return xi.Autoencoder.fit(train, out, steps=450, preset="tiny", backbone=translator, progress=False)


@pytest.fixture(scope="session")
def translator(train, translator_run):
    with FileLock(translator_run.with_suffix(".lock")):
        return xi.Translator.fit(train, translator_run, steps=450, preset="tiny", progress=False)

import os
import warnings
from functools import partial

import pytest
import torch
from hypothesis import settings
from PIL import Image

import xplain_i2i as xi
from xplain_i2i.cli import main

SIZE = 32

# Fits round differently with each number of threads, and the tests share the cores among processes.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def lesion_logits(images):
    """A black box with a known rule: melanomas have blue-black pixels, and keratoses have tan ones."""
    red, green, blue = images[:, :, 6:-6, 6:-6].unbind(1)
    blotches = (torch.sigmoid((0.3 - red) * 40) * torch.sigmoid((blue - green + 0.02) * 40)).mean((1, 2))
    tan = (torch.sigmoid((green - blue - 0.145) * 80)).mean((1, 2))
    return torch.stack([25 * (tan - 0.12), 60 * (blotches - 0.03), torch.zeros_like(tan)], 1)


def quiet_fit(kind, data, out, **options):
    """A fit too short to learn, for tests of everything around the learning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The .* has not learned")
        return kind.fit(data, out, **{"steps": 5, "preset": "tiny", "progress": False} | options)


def picture(image):
    return Image.fromarray((image * 255).round().astype("uint8"))


def write_folders(images, root):
    for index, (image, label) in enumerate(zip(images, images.labels, strict=True)):
        (root / label).mkdir(parents=True, exist_ok=True)
        picture(image).save(root / label / f"{index}.png")
    return root


def run_command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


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
def translator_run(tmp_path_factory):
    return tmp_path_factory.mktemp("translator")


@pytest.fixture(scope="session")
def autoencoder(train, translator, tmp_path_factory):
    out = tmp_path_factory.mktemp("autoencoder")
    return xi.Autoencoder.fit(train, out, steps=450, preset="tiny", backbone=translator, progress=False)


@pytest.fixture(scope="session")
def translator(train, translator_run):
    return xi.Translator.fit(train, translator_run, steps=450, preset="tiny", progress=False)

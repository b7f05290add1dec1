import warnings

import pytest
import torch

import xplain_i2i as xi

SIZE = 32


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

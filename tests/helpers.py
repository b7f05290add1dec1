"""Black boxes with known rules, and shortcuts that several test files use."""

import itertools
import os
import shutil
import warnings

import pytest
import torch
from PIL import Image
from torch import nn

import xplain_i2i as xi
from xplain_i2i.cli import main

SIZE = 32


def lesion_logits(images):
    """A black box with a known rule: melanomas have blue-black pixels, and keratoses have tan ones."""
    red, green, blue = images[:, :, 6:-6, 6:-6].unbind(1)
    blotches = (torch.sigmoid((0.3 - red) * 40) * torch.sigmoid((blue - green + 0.02) * 40)).mean((1, 2))
    tan = (torch.sigmoid((green - blue - 0.145) * 80)).mean((1, 2))
    return torch.stack([25 * (tan - 0.12), 60 * (blotches - 0.03), torch.zeros_like(tan)], 1)


def network(channels=3):
    torch.manual_seed(0)
    layers = nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 3))


def wrap(model, classes, **options):
    return xi.Classifier(model, classes, **{"size": SIZE, "mean": 0.5, "std": 0.1, "output": "logits"} | options)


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


class Spotter(nn.Module):
    """Says "b" for red pixels, through a ReLU that it uses twice and that works in place."""

    def __init__(self, output="logits"):
        super().__init__()
        self.conv, self.act, self.output = nn.Conv2d(3, 1, 4, 4), nn.ReLU(inplace=True), output
        self.conv.weight.data = torch.tensor([1.0, -1, 0]).view(1, 3, 1, 1).repeat(1, 1, 4, 4) / 16
        self.conv.bias.data.fill_(-0.2)

    def forward(self, images):
        score = 100 * self.act(1 * self.act(self.conv(images))).mean((2, 3)) - 1
        both = torch.cat([-score, score], 1)
        return {"logits": both, "probabilities": both.softmax(1), "sigmoid-logits": score}[self.output]


def snapshots(job, folder, monkeypatch):
    """Run the job, and keep the folder as a kill would leave it in the middle of each write."""
    kept, sync = [], os.fsync

    def copy(file):
        kept.append(shutil.copytree(folder, folder.with_name(f"killed-{len(kept)}")))
        for partial in kept[-1].rglob(".*.partial"):
            partial.write_bytes(partial.read_bytes()[:9])
        sync(file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", copy)
        return job(folder), kept


def fill_disk(patch, after):
    writes = itertools.count()

    def sync(_):
        if next(writes) >= after:
            raise OSError(28, "No space left on device")

    patch.setattr(os, "fsync", sync)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

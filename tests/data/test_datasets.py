import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, TensorDataset
from torchvision.datasets import ImageFolder

import xplain_i2i as xi
from xplain_i2i.data.sources import images_to_fit, images_to_score

STACK = np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), dtype=np.uint8)


class Trees(Dataset):
    classes = ("oak", "elm")
    targets = (0, 0, 1, 1)

    def __init__(self, labels, flips=False):
        self.labels, self.flips = labels, flips

    def __len__(self):
        return 4

    def __getitem__(self, index):
        is_flipped = self.flips and torch.rand(()) < 0.5
        return STACK[index, ::-1] if is_flipped else STACK[index], self.labels[index]


def test_labels_are_those_that_a_dataset_yields():
    images = xi.load_images(Trees([0, 1, 1, 0]))
    assert (images.classes, list(images.labels)) == (["oak", "elm"], ["oak", "elm", "elm", "oak"])
    with pytest.raises(xi.XplainError, match="label -100"):
        xi.load_images(Trees([0, 1, -100, 0]))
    flags = torch.tensor([[1.0, 1], [0, 0], [0, 1], [1, 0]])
    assert xi.load_images(Trees(flags)).findings["elm"].tolist() == [True, False, True, False]


def test_image_folders_that_were_joined_or_relabelled(photos):
    folder = photos("x/ash/0.png", "x/elm/0.png", "y/elm/0.png", "y/oak/0.png")
    first, second = ImageFolder(folder / "x"), ImageFolder(folder / "y")
    assert list(xi.load_images(ConcatDataset([first, second])).labels) == ["ash", "elm", "elm", "oak"]
    first.targets = [1, 0]  # ImageFolder never looks at these.
    assert list(xi.load_images(first).labels) == ["ash", "elm"]
    first.target_transform = lambda label: 1 - label
    assert list(xi.load_images(first).labels) == ["1", "0"]


def hugging_face(feature, labels):
    columns = {"scan": [Image.fromarray(pixels) for pixels in STACK], "tree": labels, "patient_id": [1, 1, 2, 3]}
    features = datasets.Features(scan=datasets.Image(), tree=feature, patient_id=datasets.Value("int64"))
    return datasets.Dataset.from_dict(columns, features)


def test_hugging_face_data_sets():
    trees = datasets.ClassLabel(names=["oak", "elm"])
    train = hugging_face(trees, [0, 1, 1, 0]).select([2, 1, 0]).with_format("torch")
    splits = datasets.DatasetDict(train=train, test=hugging_face(trees, [-1] * 4))
    images = images_to_fit(splits)
    assert (images.classes, list(images.labels)) == (["oak", "elm"], ["elm", "elm", "oak"])
    assert images.groups[0] != images.groups[1] == images.groups[2]
    np.testing.assert_allclose(images[0], STACK[2] / 255, atol=1e-6)
    assert len(images_to_score(splits)) == 4 and xi.load_images(splits, split="test").labels is None
    several = hugging_face(datasets.Sequence(trees), [[0, 1], [], [1], [0]])
    assert xi.load_images(several).findings["elm"].tolist() == [True, False, True, False]
    with pytest.raises(xi.XplainError, match="1 images are unlabelled"):
        xi.load_images(hugging_face(trees, [0, 1, -1, 0]))


def test_labels_by_name_and_as_bytes(photos):
    folder = photos("a.png", "b.png")
    for labels in ({"b": "elm", "a": "oak"}, pd.Series({"b.png": "elm", "a.png": "oak"}), np.array([b"oak", b"elm"])):
        assert list(xi.load_images(folder, labels).labels) == ["oak", "elm"]
    with pytest.raises(xi.XplainError, match=r"no entry for .*b\.png"):
        xi.load_images(folder, {"a": "oak", "c": "elm"})


def test_multi_label_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", images=STACK, labels=[[1, 1], [0, 0], [0, 1], [1, 0]])
    images = xi.load_images(tmp_path / "a.npz", classes=["rot", "rust"])
    assert list(images.finding("rot").labels) == ["rot", "no rot", "no rot", "rot"]
    with pytest.raises(xi.XplainError, match=r"multi-label.*images\.finding\('rot'\)"):
        xi.Classifier.fit(images, out=tmp_path / "run", steps=1, preset="tiny")


def test_four_planes_are_one_image_only_if_the_last_is_opaque():
    planes = STACK[..., 0].copy()
    with pytest.raises(xi.XplainError, match="four grey images"):
        xi.load_images(planes)
    assert len(xi.load_images(planes[..., None])) == 4 and len(xi.load_images([planes])) == 1
    planes[3] = 255
    assert len(xi.load_images(planes)) == 1


def test_digests_notice_one_changed_pixel_in_any_image():
    pixels = torch.zeros(200, 1, 8, 8)
    for source in (pixels, TensorDataset(pixels)):
        images = xi.load_images(source)
        before = images.fingerprint(), images.image_digest(0), images.image_digest(1), images.content_digest()
        pixels[1, 0, 4, 4] += 0.25
        after = images.fingerprint(), images.image_digest(0), images.image_digest(1), images.content_digest()
        assert [a == b for a, b in zip(before, after, strict=True)] == [True, True, False, False]


def test_digests_survive_moving_files_and_random_flips(photos):
    folder = photos("old/a.bmp", "old/b.bmp")
    before = xi.load_images(folder / "old").content_digest()
    (folder / "old").rename(folder / "new")
    assert xi.load_images(folder / "new").content_digest() == before
    photos("new/b.bmp")
    assert xi.load_images(folder / "new").content_digest() != before
    assert len({xi.load_images(Trees([0, 0, 1, 1], flips=True)).content_digest() for _ in range(5)}) == 1

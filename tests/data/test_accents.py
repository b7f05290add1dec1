"""macOS stores an accent apart from its letter. A name must mean the same class in both forms."""

from unicodedata import normalize

import pytest
import torch

import xplain_i2i as xi
from xplain_i2i.storage.migrations import migrate

TYPED = "érable"
STORED = normalize("NFD", TYPED)


@pytest.mark.parametrize("classes", [None, ["oak", TYPED], ["oak", STORED]])
def test_a_table_or_a_folder_gives_the_typed_name(csv, photos, classes):
    table = csv(f"image,dx 0,{STORED} 1,oak 2,{TYPED}")
    assert list(xi.load_images(table, classes=classes).labels) == [TYPED, "oak", TYPED]
    folder = photos(f"trees/{STORED}/0.png", "trees/oak/1.png") / "trees"
    assert sorted(xi.load_images(folder, classes=classes).labels) == ["oak", TYPED]


def test_a_classifier_takes_either_form():
    classifier = xi.Classifier(lambda images: [STORED] * len(images), ["oak", STORED], size=8, output="labels")
    assert classifier.classes == ["oak", TYPED]
    assert classifier.finding(STORED).predict_proba(torch.zeros(1, 3, 8, 8)).tolist() == [[0, 1]]
    assert xi.CaptumExplainer(classifier, "centre").explain(torch.zeros(3, 8, 8), target=STORED).target == TYPED


def test_a_saved_model_gets_the_typed_names_in_its_own_order():
    content = {"spec": {"classes": [STORED, "oak"]}, "quality": {"failed_classes": {STORED: "why"}}}
    migrate("translator", 4, content, {})
    assert content == {"spec": {"classes": [TYPED, "oak"]}, "quality": {"failed_classes": {TYPED: "why"}}}

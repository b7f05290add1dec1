import copy

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from helpers import network, run_command, wrap, write_folders
from safetensors.torch import load_file
from torch import nn

import xplain_i2i as xi
from xplain_i2i.repairing.phase import _disagreement

pytestmark = pytest.mark.filterwarnings("ignore:.* larger budget")


class Misled(nn.Module):
    """It can see the middle, but starts by calling whatever has dark corners a melanoma."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(6, 3)
        nn.init.normal_(self.head.weight, std=0.1, generator=torch.Generator().manual_seed(0))
        nn.init.zeros_(self.head.bias)
        self.head.weight.data[1, :3] = -1

    def forward(self, images):
        return self.head(torch.cat([images[..., ::31, ::31].mean((2, 3)), images[..., 12:20, 12:20].mean((2, 3))], 1))


def tiny_timm_model(data, out):
    return xi.Classifier.fit(data, out=out, steps=3, preset="tiny", progress=False)


def brief_repair(classifier, data, out, attributes=("brightness",), **options):
    return xi.repair(classifier, data, attributes, out, **{"steps": 3, "progress": False} | options)


@pytest.fixture(scope="module")
def lesions():
    return xi.synthetic_lesions(120, 64, seed=5).images


@pytest.fixture(scope="module")
def audits(lesions, tmp_path_factory):
    misled = wrap(Misled(), lesions.classes)
    repaired = brief_repair(misled, lesions, tmp_path_factory.mktemp("run"), "vignette", steps=150)
    unseen = xi.synthetic_lesions(90, 64, seed=6).images
    return [xi.audit(unseen, model, progress=False) for model in (misled, repaired)]


def test_a_repair_ends_the_finding(audits):
    before, after = audits
    assert [audit.answers.loc["vignetting", "model"] for audit in audits] == ["found", "not found"]
    row = before.compare(after).query("attribute == 'vignette' and measure == 'response' and label == 'melanoma'")
    assert row[["outcome", "flagged_before", "flagged_after"]].to_numpy().tolist() == [["better", True, False]]
    assert row["before"].item() > 0.5 and abs(row["after"].item()) < 0.1


def test_a_model_gains_nothing_by_becoming_unsure():
    log_odds = torch.randn(8, 2, 3, generator=torch.Generator().manual_seed(0)) * 4
    assert 0.9 < _disagreement(log_odds / 3) / _disagreement(log_odds) < 1.1
    assert _disagreement(log_odds[:, :1].expand(-1, 2, -1)) == 0 < _disagreement(log_odds)


def test_the_users_model_is_left_alone_and_the_weights_fit_it(few, tmp_path):
    model = network().double().train()
    model[0].requires_grad_(False)
    first_weights = copy.deepcopy(model.state_dict())
    repaired = brief_repair(wrap(model, few.classes), few, tmp_path)
    assert model.training and all(first_weights[name].equal(value) for name, value in model.state_dict().items())
    assert repaired.model[-1].weight.dtype == torch.float64 and not repaired.model[0].weight.requires_grad
    assert not repaired.model[-1].weight.equal(model[-1].weight)

    model.load_state_dict(load_file(tmp_path / "model.safetensors"))
    np.testing.assert_allclose(wrap(model, few.classes).predict_proba(few), repaired.predict_proba(few))
    with pytest.raises(xi.XplainError, match=r"load model\.safetensors into it"):
        xi.Classifier.load(tmp_path)


def test_a_repeated_call_opens_the_run_and_a_larger_budget_extends_it(few, tmp_path):
    classifier = wrap(network(), few.classes)
    first, again = (brief_repair(classifier, few, tmp_path).weights_digest() for _ in range(2))
    assert first == again != brief_repair(classifier, few, tmp_path, steps=5).weights_digest()
    with pytest.raises(xi.XplainError, match="different attributes"):
        brief_repair(classifier, few, tmp_path, ["ruler"], steps=5)
    with pytest.raises(xi.XplainError, match="different classifier"):
        brief_repair(wrap(Misled(), few.classes), few, tmp_path, steps=5)


def test_the_command_gives_a_plain_timm_folder(few, tmp_path):
    original = tiny_timm_model(few, tmp_path / "model")
    options = "--classifier", tmp_path / "model", "--attribute", "tint", "--steps", 3, "--out", tmp_path / "out"
    assert run_command("repair", write_folders(few, tmp_path / "images"), *options) == 0
    reopened = xi.Classifier.load(tmp_path / "out")
    assert reopened.classes == few.classes and reopened.framing == original.framing
    assert not np.allclose(reopened.predict_proba(few), original.predict_proba(few))
    assert timm.create_model(f"local-dir:{tmp_path / 'out'}", pretrained=True).num_classes == 3


def test_a_timm_model_with_one_output_and_a_broken_file(few, tmp_path):
    folder = write_folders(xi.load_images(list(few), ["a", "b"] * 12), tmp_path / "images")
    (folder / "a" / "broken.png").write_text("broken")
    classifier = wrap(timm.create_model("test_resnet", num_classes=1), ["a", "b"], crop=0.9)
    with pytest.warns(xi.XplainWarning, match="broken"):
        repaired = brief_repair(classifier, folder, tmp_path / "out")
    reopened = xi.Classifier.load(tmp_path / "out")
    np.testing.assert_allclose(reopened.predict_proba(few), repaired.predict_proba(few), atol=1e-3)


def test_a_hugging_face_model_opens_again(few, tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], num_labels=3)
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.875)
    model = transformers.ResNetForImageClassification(config)
    repaired = brief_repair(xi.Classifier.load(model, processor=processor, classes=few.classes), few, tmp_path)
    np.testing.assert_allclose(xi.Classifier.load(tmp_path).predict_proba(few), repaired.predict_proba(few), atol=1e-4)


def test_a_loaded_model_that_was_changed_is_repaired_as_it_is_now(few, tmp_path):
    classifier = tiny_timm_model(few, tmp_path / "model")
    classifier.model.get_classifier().bias.data[2] += 20
    assert brief_repair(classifier, few, tmp_path / "out").predict_proba(few)[:, 2].min() > 0.99


def test_multi_label_grey_images_of_several_sizes(tmp_path):
    images = [np.random.default_rng(row).random((20 + row, 24)) for row in range(12)]
    findings = pd.DataFrame({"a": [1, 0] * 6, "b": [1, 1, 0] * 4, "c": [0, 0, 0, 1] * 3})
    classifier = wrap(network(1), ["a", "b", "c"], size=None, channels=1, output="sigmoid-logits")
    repaired = brief_repair(classifier, xi.load_images(images, findings), tmp_path / "all", ["vignette"])
    assert repaired.is_multi_label and repaired.weights_digest() != classifier.weights_digest()
    with pytest.raises(xi.XplainError, match="no labels for 'c'"):
        brief_repair(classifier, xi.load_images(images, findings[["a", "b"]]), tmp_path / "some")


def test_a_column_is_balanced_or_refused(few, tmp_path):
    classifier = wrap(network(), few.classes)
    repaired = brief_repair(classifier, few, tmp_path / "sex", {"sex": ["f", "m"] * 12})
    assert repaired.weights_digest() != classifier.weights_digest()
    with pytest.raises(xi.XplainError, match="No weights can balance 'clinic"):
        brief_repair(classifier, few, tmp_path / "clinic", {"clinic": few.labels})


def test_what_cannot_be_repaired_is_refused_and_leaves_no_folder(classifier, few, tmp_path):
    class Detached(Misled):
        def forward(self, images):
            return super().forward(images).detach()

    torch_model = wrap(network(), few.classes)
    for model, data, attributes, message in [
        (classifier, few, ["ruler"], "needs a torch module"),
        (wrap(Detached(), few.classes), few, ["ruler"], "needs a torch module"),
        (torch_model, list(few), ["ruler"], "true labels"),
        (torch_model, few, ["rular"], "ruler"),
        (torch_model, few, [], "Name the attributes"),
    ]:
        with pytest.raises(xi.XplainError, match=message):
            brief_repair(model, data, tmp_path / "out", attributes)
    assert not (tmp_path / "out").exists()

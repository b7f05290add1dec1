import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from timm.models._hub import save_for_hf

import xplain_i2i as xi

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 12, 3), dtype=np.uint8)).resize((400, 300))


def seen_by(classifier):
    """The picture as it reaches the model."""
    inputs = []
    hook = classifier.model.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    classifier.predict_proba(PICTURE)
    hook.remove()
    return inputs[0][0].cpu()


def test_timm_folder_has_its_real_weights_and_preprocessing(tmp_path):
    model = timm.create_model("resnet10t", num_classes=3).eval()
    save_for_hf(model, tmp_path, {"label_names": ["c", "a", "b"]}, safe_serialization=True)
    classifier = xi.Classifier.load(tmp_path)
    expected = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(PICTURE)
    assert classifier.classes == ["c", "a", "b"]
    torch.testing.assert_close(seen_by(classifier), expected, atol=0.04, rtol=0)
    np.testing.assert_allclose(classifier.predict_proba(PICTURE), model(expected[None]).softmax(1).detach(), atol=1e-3)


def test_stale_timm_configuration():
    model = timm.create_model("vit_tiny_patch16_224", img_size=32, in_chans=1, depth=1)
    model.head = torch.nn.Linear(192, 4)
    classifier = xi.Classifier.load(model)
    assert (classifier.classes, seen_by(classifier).shape) == (["0", "1", "2", "3"], (1, 32, 32))
    assert xi.Classifier.load(model, classes=list("wxyz")).classes == list("wxyz")


@pytest.mark.parametrize("version", ["IMAGENET1K_V1", "IMAGENET1K_V2"])
def test_torchvision_preprocessing_follows_the_weights(version):
    weights = torchvision.models.MobileNet_V2_Weights[version]
    classifier = xi.Classifier.load(torchvision.models.mobilenet_v2(), weights=weights)
    torch.testing.assert_close(seen_by(classifier), weights.transforms()(PICTURE), atol=0.04, rtol=0)
    assert len(set(classifier.classes)) == 1000 and classifier.classes[1] == "goldfish"


def test_an_image_is_never_cropped_twice():
    classifier = xi.Classifier(lambda x: 9 * x.mean((2, 3)), size=16, crop=0.5)
    once = classifier.prepare(torch.rand(3, 40, 60))
    assert torch.equal(classifier.prepare(once), once)


@pytest.mark.parametrize(
    "processor",
    [
        lambda: transformers.ConvNextImageProcessor(size={"shortest_edge": 64}, crop_pct=0.875),
        lambda: transformers.ViTImageProcessor(size={"height": 48, "width": 64}),
        lambda: transformers.BitImageProcessor(size={"shortest_edge": 72}, crop_size={"height": 64, "width": 64}),
    ],
)
def test_hugging_face_folder(tmp_path, processor):
    config = transformers.ResNetConfig(depths=[1], hidden_sizes=[8], embedding_size=8, id2label={0: "no", 1: "yes"})
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    processor().save_pretrained(tmp_path)
    classifier = xi.Classifier.load(tmp_path)
    expected = processor()(PICTURE, return_tensors="pt").pixel_values[0]
    assert classifier.classes == ["no", "yes"]
    torch.testing.assert_close(seen_by(classifier), expected, atol=0.06, rtol=0)


def test_what_cannot_be_loaded(tmp_path):
    (tmp_path / "model.pt").touch()
    for source, message in [
        ("resnet_99", "neither a model folder nor a timm name"),
        (tmp_path / "absent", "neither a model folder"),
        (tmp_path, "config.json"),
        (tmp_path / "model.pt", "is a file"),
        ("torchvision:nothing", "Could not load"),
        (torch.nn.Linear(1, 1), "weights="),
    ]:
        with pytest.raises(xi.XplainError, match=message):
            xi.Classifier.load(source)


def test_a_model_that_moves_pixels_into_channels():
    model = timm.models.tresnet.TResNet([1, 1, 1, 1], width_factor=0.25, num_classes=2)
    model.pretrained_cfg = timm.get_pretrained_cfg("tresnet_m").to_dict()
    assert seen_by(xi.Classifier.load(model, size=64)).shape == (3, 64, 64)


@pytest.mark.parametrize("crop_mode", ["center", "squash"])
def test_a_stated_crop_above_one_pads_as_timm_does(crop_mode):
    model = timm.create_model("test_resnet", pretrained_cfg_overlay={"crop_pct": 1.15, "crop_mode": crop_mode})
    expected = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(PICTURE)
    torch.testing.assert_close(seen_by(xi.Classifier.load(model)), expected, atol=0.04, rtol=0)

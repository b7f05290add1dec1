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


def small_resnet(**options):
    sizes = {"depths": [1], "hidden_sizes": [8], "embedding_size": 8}
    config = transformers.ResNetConfig(**sizes, **options, id2label={0: "no", 1: "yes"})
    return transformers.ResNetForImageClassification(config)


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


def test_an_image_of_the_models_size_is_cropped_but_an_explanations_is_not(tmp_path):
    classifier = xi.Classifier(lambda x: 9 * x.mean((2, 3)), size=16, crop=0.5)
    rings = np.full((16, 16, 3), (0, 0, 1), np.float32)
    rings[3:13, 3:13] = 1, 0, 0
    rings[6:10, 6:10] = 0, 1, 0
    levels = (255 * rings).astype(np.uint8)
    assert classifier.predict_proba([rings, levels, Image.fromarray(levels)]).argmax(1).tolist() == [0, 0, 0]

    # Uncropped the image is mostly blue, cropped once it is mostly red, and cropped twice it is green.
    fresh = xi.CaptumExplainer(classifier, "centre").explain(rings)
    fresh.save(tmp_path)
    loaded = xi.Explanation.load(tmp_path)
    for images in [fresh.image, rings], np.stack([loaded.image, loaded.image.copy()]):
        np.testing.assert_allclose(classifier.predict_proba(images), 2 * [fresh.probabilities], atol=1e-3)


@pytest.mark.parametrize(
    "processor",
    [
        lambda: transformers.ConvNextImageProcessor(size={"shortest_edge": 64}, crop_pct=0.875),
        lambda: transformers.ViTImageProcessor(size={"height": 48, "width": 64}),
        lambda: transformers.BitImageProcessor(size={"shortest_edge": 72}, crop_size={"height": 64, "width": 64}),
    ],
)
def test_hugging_face_folder(tmp_path, processor):
    small_resnet().save_pretrained(tmp_path)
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


SMALL = {"size": {"shortest_edge": 72}, "crop_size": {"height": 64, "width": 64}}


@pytest.mark.parametrize(
    "make",
    [
        lambda: transformers.EfficientNetImageProcessor(size={"height": 64, "width": 64}, include_top=True),
        lambda: transformers.MobileViTImageProcessor(**SMALL),
        lambda: transformers.CLIPImageProcessor(**SMALL, do_center_crop=False),
        lambda: transformers.DeiTImageProcessor(
            size={"height": 50, "width": 90}, crop_size={"height": 40, "width": 40}
        ),
        lambda: transformers.ViTImageProcessor(size={"height": 64, "width": 64}, do_rescale=False, do_normalize=False),
    ],
)
def test_the_model_gets_what_its_processor_makes(make):
    processor = make()
    classifier = xi.Classifier.load(small_resnet(), processor=processor)
    expected = processor(PICTURE, return_tensors="pt").pixel_values[0].float()
    torch.testing.assert_close(
        seen_by(classifier), expected, atol=0.01 * float(expected.max() - expected.min()), rtol=0
    )

    # Whatever the model gets, the picture that is explained has its true colours, and gradients reach it.
    orange = np.full((90, 120, 3), (255, 128, 0), np.uint8)
    explanation = xi.CaptumExplainer(classifier, "gradients").explain(orange)
    np.testing.assert_allclose(explanation.image.mean((0, 1)), [1, 128 / 255, 0], atol=0.005)
    assert explanation.saliency.any()


def test_a_processor_that_no_mean_and_std_describe_is_refused():
    class WithGamma(transformers.ViTImageProcessor):
        def __call__(self, images, **options):
            return super().__call__(images.point(lambda level: level**2 // 255), **options)

    with pytest.raises(xi.XplainError, match="processor changes colours"):
        xi.Classifier.load(small_resnet(), processor=WithGamma())


@pytest.mark.parametrize("stated", [{"crop_mode": "border"}, {"interpolation": "box"}, {"input_size": (3, 64, 96)}])
def test_timms_own_transform_is_used_where_ours_differs(stated):
    model = timm.create_model("test_resnet", pretrained_cfg_overlay=stated)
    expected = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(PICTURE)
    torch.testing.assert_close(seen_by(xi.Classifier.load(model)), expected, atol=0.04, rtol=0)


def test_a_grey_hugging_face_model():
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32}, image_mean=[0.3], image_std=[0.2])
    expected = processor(np.array(PICTURE.convert("L"))[..., None], return_tensors="pt").pixel_values[0]
    classifier = xi.Classifier.load(small_resnet(num_channels=1), processor=processor)
    torch.testing.assert_close(seen_by(classifier), expected, atol=0.06, rtol=0)


def test_no_argument_of_load_goes_unused(tmp_path):
    model = timm.create_model("test_resnet", num_classes=3)
    config = {"label_names": ["c", "a", "b"], "problem_type": "multi_label_classification"}
    save_for_hf(model, tmp_path / "timm", config, safe_serialization=True)
    processor = transformers.ViTImageProcessor(size={"height": 40, "width": 40})
    for source, options, message in [
        ("torchvision:resnet18", {"weights": "best.pth"}, "weights= is only for"),
        (model, {"weights": "best.pth"}, "load_state_dict"),
        (model, {"processor": processor}, "processor= is only for"),
        (tmp_path / "timm", {"processor": processor}, "processor= is only for"),
        (model, {"checkpoint_path": "best.pth"}, "no argument checkpoint_path="),
        (tmp_path / "timm", {"classes": ["a", "b", "c"]}, "another order"),
        (tmp_path / "timm", {"classes": ["x", "y"]}, "has 3 classes"),
    ]:
        with pytest.raises(xi.XplainError, match=message):
            xi.Classifier.load(source, **options)

    whole, few = (xi.Classifier.load(f"local-dir:{tmp_path / 'timm'}", classes=names) for names in (None, ["b", "c"]))
    assert whole.is_multi_label
    np.testing.assert_allclose(few.predict_proba(PICTURE), whole.predict_proba(PICTURE)[:, [2, 0]])
    small_resnet().save_pretrained(tmp_path / "bare")
    assert seen_by(xi.Classifier.load(tmp_path / "bare", processor=processor)).shape == (3, 40, 40)

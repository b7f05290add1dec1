import numpy as np
import pytest
import timm
import torch
from helpers import Spotter
from torch import nn

import xplain_i2i as xi
from xplain_i2i.baselines.gradcam import last_useful_map
from xplain_i2i.baselines.methods import METHODS
from xplain_i2i.errors import ImageError

REAL = [name for name in METHODS if name not in ("noise", "centre")]


@pytest.fixture
def spot():
    image = np.full((48, 64, 3), 0.4, np.float32)
    image[8:20, 44:56] = 1, 0, 0
    return image


def wrap(model, **options):
    return xi.Classifier(model, ["a", "b"], **{"size": (48, 64), "mean": 0, "std": 1} | options)


def peak(explanation):
    return np.unravel_index(explanation.saliency.argmax(), explanation.saliency.shape)


@pytest.mark.parametrize("output", ["logits", "probabilities", "sigmoid-logits"])
@pytest.mark.parametrize("method", REAL)
def test_each_method_finds_the_evidence(spot, method, output):
    row, column = peak(xi.CaptumExplainer(wrap(Spotter(output), output=output), method).explain(spot))
    assert 6 <= row < 22 and 42 <= column < 58


@pytest.mark.parametrize("method", METHODS)
def test_the_model_and_the_random_state_are_left_as_found(spot, method):
    model = Spotter().train()
    explainer = xi.CaptumExplainer(wrap(model), method)
    state = np.random.get_state()[1].copy(), torch.get_rng_state()
    plain = explainer.explain(spot)
    assert model.training and model.conv.weight.grad is None and not any(m._forward_hooks for m in model.modules())
    assert (np.random.get_state()[1] == state[0]).all() and torch.get_rng_state().equal(state[1])
    model.requires_grad_(False)
    with torch.inference_mode():
        np.testing.assert_allclose(explainer.explain(spot).saliency, plain.saliency, atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_queries_are_counted_and_bounded(spot, method):
    model, seen = Spotter(), []
    explainer = xi.CaptumExplainer(wrap(model, batch_size=4), method, max_queries=20)
    model.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    assert explainer.explain(spot).queries == sum(seen) <= 20 and max(seen) <= 4


@pytest.mark.parametrize("method", REAL)
def test_a_model_without_gradients(spot, method):
    model = Spotter().requires_grad_(False)
    explainer = xi.CaptumExplainer(wrap(lambda x: model(x).numpy().argmax(1), output="labels"), method)
    if method in ("occlusion", "lime"):
        assert peak(explainer.explain(spot))[1] > 36
    else:
        with pytest.raises(xi.XplainError, match="'occlusion'"):
            explainer.explain(spot)


@pytest.mark.parametrize(
    ("name", "options", "layer"),
    [
        ("test_efficientnet", {}, "bn2"),
        ("test_vit", {"img_size": 64}, "blocks.5.norm1"),
        ("swin_tiny_patch4_window7_224", {"img_size": 64, "embed_dim": 12, "depths": (1, 1, 1, 1)}, "norm"),
    ],
)
def test_grad_cam_finds_the_last_useful_map(spot, name, options, layer):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=2, **options).eval()
    found = last_useful_map(model, lambda x: model(x)[:, 0], torch.rand(3, 64, 64))
    assert found.layer is model.get_submodule(layer)
    explainer = xi.CaptumExplainer(wrap(model, size=64, output="logits"))
    assert max(explainer.explain(spot, target).saliency.std() for target in "ab") > 0


def test_half_precision_and_one_channel(spot):
    model = nn.Sequential(nn.Conv2d(1, 4, 4, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))
    for method in REAL:
        explanation = xi.CaptumExplainer(wrap(model.half(), output="logits"), method, 10).explain(spot)
        assert explanation.saliency.shape == (48, 64) and np.isfinite(explanation.saliency).all()


class TwoFindings(nn.Module):
    """Finding "a" is the red spot. Finding "b" is a green one."""

    def __init__(self):
        super().__init__()
        self.red, self.green = Spotter("sigmoid-logits"), Spotter("sigmoid-logits")

    def forward(self, images):
        return torch.cat([self.red(images), self.green(images[:, [1, 0, 2]])], 1)


@pytest.mark.parametrize("method", REAL)
def test_one_finding_of_a_multi_label_model(spot, method):
    spot[28:40, 8:20] = 0, 1, 0
    classifier = wrap(TwoFindings(), output="sigmoid-logits")
    for explainer in xi.CaptumExplainer(classifier, method), xi.CaptumExplainer(classifier.finding("b"), method):
        saliency = explainer.explain(spot, "b").saliency
        assert np.abs(saliency[8:20, 44:56]).mean() < 0.2 * saliency[28:40, 8:20].mean()


@pytest.mark.parametrize("method", ["integrated-gradients", "gradient-shap", "occlusion", "lime"])
def test_a_model_that_reads_what_a_blur_keeps(method):
    image = np.random.default_rng(0).normal((0.2, 0.9, 0.2), 0.02, (48, 64, 3)).clip(0, 1)
    classifier = wrap(lambda x: 8 * x[:, 1, :24].mean((1, 2)) - 4, output="logits")
    saliency = xi.CaptumExplainer(classifier, method).explain(image, "b").saliency
    assert saliency[:16].min() > 3 * np.abs(saliency[36:]).max()


@pytest.mark.parametrize("method", REAL[1:])
def test_a_map_of_rounding_errors_is_blank(spot, method):
    scale = 0 if METHODS[method].needs_gradients else 1e-6
    classifier = wrap(lambda x: 2 + scale * x.double().mean((1, 2, 3)), output="logits")
    explanation = xi.CaptumExplainer(classifier, method).explain(spot)
    assert not explanation.saliency.any() and "blank" in explanation.warnings[0]


@pytest.mark.parametrize("method", [name for name in METHODS if METHODS[name].needs_gradients])
def test_gradients_that_stop_short_of_the_image(spot, method):
    model = nn.Sequential(Spotter(), nn.Linear(2, 2))
    model[0].register_forward_hook(lambda *call: call[2].detach())
    with pytest.raises(xi.XplainError, match=r"detached.*'occlusion'"):
        xi.CaptumExplainer(wrap(model, output="logits"), method).explain(spot)


def test_gradients_that_are_not_numbers(spot):
    with pytest.raises(ImageError, match="gradients are NaN"):
        xi.CaptumExplainer(wrap(lambda x: x.sqrt().mean((1, 2, 3)), output="logits"), "gradients").explain(spot)


class Around(nn.Module):
    def __init__(self, forward, *parts):
        super().__init__()
        self.parts, self.combine = nn.ModuleList(parts), forward

    def forward(self, images):
        return self.combine(images, *self.parts)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Around(lambda x, a, b: a(x) + 0.1 * b(x), Spotter(), Spotter()), "several branches"),
        (lambda: Around(lambda x, a, b: a(x) + b(x), *(small_vit() for _ in "ab")), "several branches"),
        (lambda: Around(lambda x, a, b: b(a(x)) + b(a(x).flip(-2)), nn.Identity(), Spotter()), "several views"),
        (lambda: nn.Sequential(nn.Identity(), torch.jit.trace(Spotter(), torch.rand(1, 3, 48, 64))), "TorchScript"),
        (lambda: torch.export.export(Spotter(), (torch.rand(1, 3, 48, 64),)).module(), "exported"),
    ],
)
def test_grad_cam_says_why_one_map_cannot_be_right(spot, make, message):
    with pytest.raises(xi.XplainError, match=message):
        xi.CaptumExplainer(wrap(make(), output="logits"), "grad-cam").explain(spot)


def small_vit():
    return timm.create_model("test_vit", num_classes=2, img_size=(48, 64), depth=2)


def test_grad_cam_sees_inside_a_model_that_is_partly_compiled(spot):
    expected = xi.CaptumExplainer(wrap(Spotter(), output="logits")).explain(spot).saliency
    model = nn.Sequential(Spotter())
    model[0].compile(backend="eager")
    np.testing.assert_allclose(xi.CaptumExplainer(wrap(model, output="logits")).explain(spot).saliency, expected, 1e-5)

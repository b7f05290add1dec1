"""What is found out about a model when it is wrapped, and what happens when a call goes wrong."""

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper
from scipy.special import softmax
from torch import nn

import xplain_i2i as xi
from xplain_i2i.errors import ImageError

NAMES = ["red", "green", "blue"]
COLOURS = np.random.default_rng(0).random((7, 3), np.float32)
IMAGES = COLOURS[:, None, None] * np.ones((6, 10, 1), np.float32)
EXPECTED = softmax(6 * COLOURS - 3, axis=1)
RAW = {"size": (6, 10), "mean": 0.5, "std": 1 / 6, "output": "logits"}


def logits(batch):
    return 6 * batch.mean((2, 3)) - 3


class MeanColour(nn.Module):
    """Takes only the one shape that it is given, as a traced model may."""

    def __init__(self, shape):
        super().__init__()
        self.shape = shape

    def forward(self, batch):
        assert batch.shape[1:] == self.shape[1:]
        return batch.view(self.shape).mean((1, 2) if self.shape[-1] == 3 else (2, 3))


def session(shape):
    node = helper.make_node("ReduceMean", ["x"], ["y"], axes=[1, 2] if shape[-1] == 3 else [2, 3], keepdims=0)
    ends = [[helper.make_tensor_value_info(*end)] for end in [("x", TensorProto.FLOAT, shape), ("y", 1, None)]]
    graph = helper.make_graph([node], "means", *ends)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: session([4, 6, 10, 3]), {}),
        (lambda: session(["batch", 6, 10, 3]), {"size": None}),
        (lambda: torch.export.export(MeanColour((5, 3, 6, 10)), (torch.rand(5, 3, 6, 10),)).module(), {}),
        (lambda: MeanColour((1, 6, 10, 3)), {}),
        (lambda: MeanColour((2, 3, 6, 10)), {"batch_size": 2}),
    ],
)
def test_exports_with_a_fixed_batch_or_channels_last(make, options):
    np.testing.assert_allclose(xi.Classifier(make(), NAMES, **RAW | options).predict_proba(IMAGES), EXPECTED, atol=1e-5)


@pytest.mark.parametrize(
    ("finish", "output"),
    [
        (lambda p: 100 * p, None),
        (lambda p: (100 * p).round().long().tolist(), None),
        (lambda p: (256 * p).clamp(max=255).byte().numpy(), None),
        (lambda p: torch.quantize_per_tensor(p, 1 / 255, 0, torch.quint8), None),
        (lambda p: (500 * p).round(), "proportions"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_percentages_and_quantised_probabilities(finish, output):
    classifier = xi.Classifier(lambda x: finish(logits(x).softmax(1)), NAMES, size=8, output=output)
    np.testing.assert_allclose(classifier.predict_proba(IMAGES), EXPECTED, atol=0.01)


@pytest.mark.parametrize(
    ("finish", "output", "message"),
    [
        (lambda p: 1000 * p, None, "could be votes"),
        (lambda p: (255 * p - 128).to(torch.int8), None, "int8.*quantised"),
        (lambda p: 100 * p, "logits", "sum to about 100"),
        (lambda p: 100 * p, "probabilities", "'proportions' for percentages"),
        (lambda p: p - 0.5, "proportions", "none below 0"),
    ],
)
def test_scaled_outputs_are_never_taken_for_logits(finish, output, message):
    with pytest.raises(xi.XplainError, match=message):
        xi.Classifier(lambda x: finish(logits(x).softmax(1)), NAMES, size=8, output=output).predict_proba(IMAGES)


def test_a_reused_output_tensor_is_copied():
    buffer = torch.zeros(1, 3, dtype=torch.float64)
    classifier = xi.Classifier(lambda x: buffer.copy_(logits(x)), NAMES, size=8, batch_size=1)
    found = classifier.query(torch.tensor(IMAGES).permute(0, 3, 1, 2), ["image"] * 7)
    np.testing.assert_allclose(found, EXPECTED, atol=1e-5)


@pytest.mark.parametrize("size", [8, None])
def test_a_model_that_answers_at_random_is_noticed(size):
    torch.manual_seed(0)
    dropout = nn.Dropout(0.5)
    for model in (lambda x: dropout(logits(x)).softmax(1), lambda x: torch.multinomial(logits(x).softmax(1), 1)):
        with pytest.raises(xi.XplainError, match="answers at random"):
            xi.Classifier(model, NAMES, size=size)
    with pytest.warns(xi.XplainWarning, match="narrow flip"):
        xi.Classifier(lambda x: logits(x) + 0.05 * torch.rand(3), NAMES, size=size)


def test_a_model_that_standardises_its_whole_batch_gets_one_image_at_a_time():
    with pytest.warns(xi.XplainWarning, match="others in its batch"):
        classifier = xi.Classifier(lambda x: logits(x - x.mean()), NAMES, size=8)
    assert classifier.batch_size(torch.zeros(3, 8, 8)) == 1


def test_a_failed_call_is_tried_again_and_then_blamed_on_its_images():
    failures = []

    def service(batch):
        if failures:
            batch.zero_()
            raise failures.pop()
        return logits(batch)

    classifier = xi.Classifier(service, NAMES, size=8)
    failures += [RuntimeError("busy"), TimeoutError()]
    np.testing.assert_allclose(classifier.predict_proba(IMAGES), EXPECTED, atol=1e-5)
    failures += 3 * [RuntimeError("busy")]
    with pytest.raises(ImageError, match=r"image 0.*3 times.*busy"):
        classifier.predict_proba(IMAGES)


def test_the_digest_notices_a_changed_model():
    def digest(model, **options):
        return xi.Classifier(model, NAMES, size=8, mean=0, std=1, **options).weights_digest()

    module = nn.Sequential(nn.BatchNorm2d(3), nn.AdaptiveAvgPool2d(1)).bfloat16()
    before = digest(module, output="logits")
    assert digest(module, output="logits") == before
    module[0].running_mean[1] = 0.001
    assert digest(module, output="logits") != before

    first, again, second = (digest(lambda x, t=t: (x.mean((1, 2, 3)) > t).long()) for t in (0.8, 0.8, 0.9))
    assert first == again != second


@pytest.mark.parametrize("columns", [1, 3])
def test_independent_scores_in_percent_are_not_taken_for_logits(columns):
    def percentages(images):
        return 100 * torch.sigmoid(4 * images.mean((2, 3))[:, :columns] - 1)

    with pytest.raises(xi.XplainError, match="percentages or logits"):
        xi.Classifier(percentages, size=8)
    assert xi.Classifier(lambda images: 30 * images.mean((2, 3)), size=8).output == "logits"

import copy
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn

import xplain_i2i as xi

NAMES = ["red", "green", "blue"]
IMAGES = np.random.default_rng(0).random((5, 1, 1, 3), np.float32) * np.ones((8, 8, 1), np.float32)


def logits(x):
    return 6 * x.mean((2, 3)) - 3


LOGITS = logits(torch.tensor(IMAGES).permute(0, 3, 1, 2))


def predict(model, classes=NAMES, **options):
    return xi.Classifier(model, classes, **{"size": 8} | options).predict_proba(IMAGES)


def network(channels=3):
    torch.manual_seed(0)
    layers = nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(4, 3))


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("batch_size", [None, 1])
@pytest.mark.parametrize(
    ("wrap", "output"),
    [
        (lambda z: z, "logits"),
        (lambda z: z.log_softmax(1), "logits"),
        (lambda z: z.softmax(1).numpy(), "probabilities"),
        (lambda z: z.tolist(), "logits"),
        (lambda z: z.squeeze(), "logits"),
        (lambda z: (z, z.sum()), "logits"),
        (lambda z: {"features": z * 0, "logits": z}, "logits"),
        (lambda z: SimpleNamespace(logits=z), "logits"),
    ],
)
def test_outputs_become_the_same_probabilities(wrap, output, batch_size, stated):
    found = predict(lambda x: wrap(logits(x)), output=output if stated else None, batch_size=batch_size)
    np.testing.assert_allclose(found, LOGITS.softmax(1), atol=1e-6)


def test_independent_sigmoids_are_kept():
    np.testing.assert_allclose(predict(logits, output="sigmoid-logits"), LOGITS.sigmoid(), atol=1e-6)
    np.testing.assert_allclose(predict(lambda x: logits(x).sigmoid(), output="probabilities"), LOGITS.sigmoid(), 1e-5)


def test_one_logit():
    found = predict(lambda x: logits(x)[:, 0], ["no", "yes"], output="logits")
    np.testing.assert_allclose(found, torch.stack([-LOGITS[:, 0], LOGITS[:, 0]], 1).sigmoid(), atol=1e-6)


@pytest.mark.parametrize(
    ("names", "answer"), [(NAMES, lambda i: i), (NAMES, lambda i: [NAMES[k] for k in i]), ([1, 2, 3], lambda i: i + 1)]
)
def test_labels(names, answer):
    found = predict(lambda x: answer(logits(x).argmax(1)), names, output="labels")
    assert found.tolist() == np.eye(3)[LOGITS.argmax(1)].tolist()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda x: logits(x).softmax(1), {"output": "logits"}, "sum to 1"),
        (logits, {"output": "probabilities"}, "values from"),
        (logits, {"output": "labels"}, "3 values"),
        (lambda x: logits(x).sigmoid(), {}, "could be sigmoids or logits"),
        (lambda x: logits(x)[:, :2], {}, "2 values.*3 classes"),
        (lambda x: x, {}, "shape"),
        (logits, {"output": "odds"}, "Choose one of"),
        (logits, {"mean": [124, 116, 104], "std": [58, 57, 57]}, "0–255"),
        (logits, {"mean": 0.5}, "std"),
        (logits, {"crop": 224}, "share of the frame"),
        (network(), {}, "normalisation is not known"),
        ("models/mine", {}, r"Classifier\.load"),
    ],
)
def test_contradictions_are_errors(model, options, message):
    with pytest.raises(xi.XplainError, match=message):
        predict(model, **options)


def test_nan_names_the_image():
    def model(x):
        return logits(x).masked_fill(x[:, :1, 0, 0] == IMAGES[3, 0, 0, 0], torch.nan)

    with pytest.raises(xi.XplainError, match=r"NaN.*image 3"):
        predict(model)


def test_a_module_is_run_in_eval_mode_and_left_as_found():
    model = network().train()
    model[0].eval()
    before = copy.deepcopy(model.state_dict())
    found = predict(model, mean=[0.5, 0.4, 0.3], std=0.2)
    assert [layer.training for layer in model] == [False] + [True] * 5
    assert all(torch.equal(before[key], value) for key, value in model.state_dict().items())
    inputs = ((torch.tensor(IMAGES) - torch.tensor([0.5, 0.4, 0.3])) / 0.2).permute(0, 3, 1, 2)
    np.testing.assert_allclose(found, model.eval()(inputs).softmax(1).detach(), atol=1e-5)


def test_a_module_that_ends_in_sigmoids_gets_no_softmax():
    with pytest.raises(xi.XplainError, match="sigmoids"):
        predict(network().append(nn.Sigmoid()), mean=0, std=1)


def test_grey_half_precision_and_non_square():
    expected = predict(network(1), mean=0.5, std=0.5, size=(6, 10))
    half = xi.Classifier(network(1).half(), NAMES, size=(6, 10), mean=0.5, std=0.5)
    assert half.prepare(torch.rand(3, 20, 20)).shape == (1, 6, 10)
    np.testing.assert_allclose(half.predict_proba(IMAGES), expected, atol=5e-3)


def test_a_module_that_needs_contiguous_memory():
    class Viewing(nn.Module):
        def forward(self, x):
            return 6 * x.view(len(x), -1).view(len(x), 3, -1).mean(2) - 3

    np.testing.assert_allclose(predict(Viewing(), mean=0, std=1), LOGITS.softmax(1), atol=1e-6)


def test_scikit_learn_pipeline():
    pipeline = make_pipeline(FunctionTransformer(lambda x: x.mean((2, 3))), LogisticRegression())
    pipeline.fit(batch := IMAGES.transpose(0, 3, 1, 2), list("abbca"))
    wrapped = xi.Classifier(pipeline, size=8)
    assert wrapped.classes == ["a", "b", "c"]
    np.testing.assert_allclose(wrapped.predict_proba(IMAGES), pipeline.predict_proba(batch), atol=1e-6)


def test_onnx_session_with_a_fixed_batch():
    graph = helper.make_graph(
        [helper.make_node("GlobalAveragePool", ["x"], ["y"])],
        "means",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 8, 8])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 3, 1, 1])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    np.testing.assert_allclose(predict(session, mean=0.5, std=1 / 6), LOGITS.softmax(1), atol=1e-5)


def test_mixed_sizes_keep_their_order():
    images = [np.tile(image, (1 + index % 2, 1, 1)) for index, image in enumerate(IMAGES)]
    np.testing.assert_allclose(xi.Classifier(logits, NAMES).predict_proba(images), LOGITS.softmax(1), atol=1e-5)


def test_the_kind_of_output_is_settled_before_any_answer():
    """These logits sum to 1 for a grey image, which must not turn them into probabilities."""
    for options in ({}, {"size": 8}, {"output": "logits"}):
        classifier = xi.Classifier(lambda x: 20 * (x.mean((2, 3)) - 0.5) + 1 / 3, NAMES, **options)
        before = dict(vars(classifier))
        assert classifier.output == "logits"
        image = np.full((8, 8, 3), (0.51, 0.5, 0.49), np.float32)
        np.testing.assert_allclose(classifier.predict_proba(image)[0], softmax([0.2, 0, -0.2]), atol=1e-5)
        assert vars(classifier) == before


@pytest.mark.parametrize("finish", [lambda z: z, lambda z: z.softmax(1)])
def test_a_model_that_takes_only_its_own_unstated_size(finish):
    classifier = xi.Classifier(lambda x: finish(logits(x.view(len(x), 3, 8, 8))), NAMES)
    np.testing.assert_allclose(classifier.predict_proba(IMAGES), LOGITS.softmax(1), atol=1e-6)
    assert classifier.output is None


def test_queries_ignore_the_callers_autocast():
    classifier = xi.Classifier(network(), NAMES, size=8, mean=0, std=1, output="logits")
    expected = classifier.predict_proba(IMAGES)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        np.testing.assert_array_equal(classifier.predict_proba(IMAGES), expected)

import copy
import csv
from contextlib import nullcontext

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import SIZE, lesion_logits, network, picture, quiet_fit, wrap
from onnx import TensorProto, helper
from onnx.numpy_helper import from_array
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import xplain_i2i as xi
from xplain_i2i.display.figure import png

NAMES = ["<script>", "=cmd()", "$x^$", "../x"]


@pytest.mark.parametrize("context", [nullcontext, torch.no_grad, torch.inference_mode])
def test_a_models_mode_makes_no_difference_and_is_kept(backend, few, context):
    expected = backend(wrap(network().eval().requires_grad_(False), few.classes), max_queries=30).explain(few[0])
    model = network().train()
    model(torch.rand(2, 3, 8, 8)).sum().backward()
    model[1].reset_running_stats()
    model[0].register_forward_hook(lambda *_: None)
    weights, gradient = copy.deepcopy(model.state_dict()), model[0].weight.grad.clone()
    with context():
        found = backend(wrap(model, few.classes), max_queries=30).explain(few[0])
    np.testing.assert_array_equal(found.saliency, expected.saliency)
    assert all(layer.training for layer in model) and model[0].weight.grad.equal(gradient)
    assert all(value.equal(weights[key]) and value.is_contiguous() for key, value in model.state_dict().items())
    assert [len(layer._forward_hooks) for layer in model] == [1] + [0] * 6


def middle_colour(batch):
    return batch[..., 10:22, 10:22].mean((2, 3))


@pytest.fixture(scope="module")
def linear_model(few):
    """It reads the mean colour of the middle, so its answer for any image can be worked out from its weights."""
    batch = np.stack(list(few)).transpose(0, 3, 1, 2)
    return LogisticRegression(C=1000).fit(middle_colour(batch), few.labels)


def pipeline(linear_model):
    return xi.Classifier(make_pipeline(FunctionTransformer(middle_colour), linear_model), size=SIZE)


def session(linear_model):
    weights = np.zeros((3, 3, SIZE, SIZE), np.float32)
    weights[..., 10:22, 10:22] = linear_model.coef_[..., None, None] / 144
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "weights", "bias"], ["y"])],
        "middle colour",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, SIZE, SIZE])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 3, 1, 1])],
        [from_array(weights, "weights"), from_array(linear_model.intercept_.astype(np.float32), "bias")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return wrap(onnxruntime.InferenceSession(model.SerializeToString()), list(linear_model.classes_), mean=0, std=1)


@pytest.mark.parametrize("build", [pipeline, session])
def test_models_without_gradients_suit_both_backends(backend, few, linear_model, build):
    classifier = build(linear_model)
    explanation = backend(classifier, max_queries=150).explain(few[1], toward="nevus")
    assert explanation.prediction == "melanoma"
    assert "nevus" in [edit.prediction for edit in explanation.edits() if edit.flipped]
    for result in [explanation, *explanation.edits()]:
        colour = middle_colour(result.image.transpose(2, 0, 1)[None])
        np.testing.assert_allclose(result.probabilities, linear_model.predict_proba(colour)[0], atol=1e-4)
    with pytest.raises(xi.XplainError, match="no gradients"):
        xi.CaptumExplainer(classifier, "integrated-gradients").explain(few[1])


def test_one_channel_half_precision_and_non_square_at_once(backend, few):
    explanation = backend(wrap(network(1).half(), few.classes, size=(24, 40)), max_queries=30).explain(few[0])
    assert explanation.image.shape == (24, 40, 1) and np.isfinite(explanation.saliency).all()


def test_a_huge_photograph_among_other_sizes(backend, translator, classifier, few, tmp_path):
    sizes = [(32, 32), (6000, 4000), (50, 90)]
    for index, size in enumerate(sizes):
        picture(few[1]).resize(size).save(tmp_path / f"{index}.JPG", quality=98)
    for explanation in backend(classifier, max_queries=30).explain_many(tmp_path):
        assert explanation.saliency.shape == explanation.image.shape[:2] == (SIZE, SIZE)
        assert np.abs(explanation.image - few[1]).mean() < 0.03
    assert (translator.distances(tmp_path).idxmin(axis=1) == "melanoma").all()


@pytest.mark.filterwarnings("ignore:The classifier has not learned")
def test_names_stay_text_in_every_output(train, tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    paths = [f"{NAMES[index % 3]}{index}.png" for index in range(40)]
    for path, image in zip(paths, train, strict=False):
        picture(image).save(path)
    data = xi.load_images(paths, NAMES * 10)
    classifier = xi.Classifier(lambda x: lesion_logits(x)[:, [0, 1, 2, 0]] - torch.arange(4) / 9, NAMES, size=SIZE)
    translator = quiet_fit(xi.Translator, data, "out/translator")
    explainer = xi.TranslationExplainer(classifier, translator, 20)
    abele = xi.AbeleExplainer(classifier, quiet_fit(xi.Autoencoder, data, "out/autoencoder"), 40)
    explanations = [*explainer.explain_many(data[:3]), abele.explain(paths[0])]
    xi.write_report(explanations, "out/report", NAMES[0])
    xi.write_distances(translator, data, "out/distances", classifier)
    scores = xi.benchmark(dict.fromkeys(NAMES, explainer), data[:2], "out/benchmark", metrics="blur", progress=False)
    audit = xi.audit(data, attributes=dict.fromkeys(NAMES, data.labels), progress=False)
    audit.save("out/audit")

    assert all(png(result.plot()) for result in (explanations[0], explanations[-1], scores, audit))
    assert [path.name for path in tmp_path.iterdir()] == ["work"] and len(list(work.iterdir())) == len(paths) + 1
    assert len(list((work / "out").iterdir())) == 6
    pages = [path.read_text() for path in work.glob("out/*/index.html")]
    assert len(pages) == 4 and all("&lt;script&gt;" in page and "<script" not in page for page in pages)
    cells = {
        cell for path in work.glob("out/*/*.csv") for row in csv.reader(path.read_text().splitlines()) for cell in row
    }
    assert "'=cmd()" in cells and not any(cell.startswith("=") for cell in cells)

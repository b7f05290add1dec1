"""A few classes of many, one finding of several, and an estimator's order."""

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import xplain_i2i as xi
from xplain_i2i.errors import ImageError

NAMES = ["mass", "nodule", "edema", "hernia"]
LOGITS = np.array([2.0, -1.0, 0.5, 6.0])
GREY = np.full((8, 8, 3), 0.5, np.float32)


def logits(batch):
    """A grey image gets LOGITS. Only the nodule's logit reads the image, and it rises by 4 from black to white."""
    brightness = batch.mean((1, 2, 3))[:, None] - 0.5
    return torch.tensor(LOGITS).float() + brightness * torch.tensor([0, 4, 0, 0])


def wrap(finish=lambda z: z, output="logits"):
    return xi.Classifier(lambda batch: finish(logits(batch)), NAMES, size=8, output=output)


RIVALS = [wrap, lambda: wrap(lambda z: z.softmax(1), "probabilities")]
INDEPENDENT = [lambda: wrap(output="sigmoid-logits"), lambda: wrap(torch.sigmoid, "probabilities")]


@pytest.mark.parametrize("make", RIVALS)
def test_rival_classes_are_rescaled_among_a_few(make):
    whole = make()
    few = whole.among(["edema", "mass", "nodule"])
    np.testing.assert_allclose(few.predict_proba(GREY)[0], softmax([0.5, 2, -1]), 1e-5)
    np.testing.assert_allclose(few.among(["mass", "edema"]).predict_proba(GREY)[0], softmax([2, 0.5]), 1e-5)
    present = softmax([0.5, 2, -1])[1]
    np.testing.assert_allclose(few.finding("mass").predict_proba(GREY)[0], [1 - present, present], 1e-5)
    assert whole.classes == NAMES and not whole.is_multi_label


@pytest.mark.parametrize("make", INDEPENDENT)
def test_a_finding_is_present_against_absent(make):
    whole = make()
    nodule = whole.finding("nodule")
    assert whole.is_multi_label and not nodule.is_multi_label and nodule.classes == ["no nodule", "nodule"]
    np.testing.assert_allclose(nodule.predict_proba(GREY)[0], expit([1, -1]), 1e-5)
    np.testing.assert_allclose(whole.among(["edema", "mass"]).predict_proba(GREY)[0], expit([0.5, 2]), 1e-5)
    assert whole.log_odds(whole.predict_proba(GREY), 2) == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize("make", RIVALS + INDEPENDENT)
def test_the_log_odds_with_a_gradient_are_the_same_ones(make):
    whole, image = make(), torch.full((1, 3, 8, 8), 0.5, requires_grad=True)
    for classifier, target, slope in [
        (whole, 1, 4),
        (whole.among(["nodule", "mass"]), 0, 4),
        (whole.finding("nodule"), 0, -4),
    ]:
        score = classifier.log_odds_with_gradient(image, target)
        assert score.item() == pytest.approx(classifier.log_odds(classifier.predict_proba(GREY), target)[0], abs=1e-4)
        assert torch.autograd.grad(score, image)[0].sum() == pytest.approx(slope, abs=1e-3)


def test_a_classifier_follows_a_fitted_models_classes():
    whole = wrap()
    assert whole.for_classes(NAMES[::-1]) is whole
    assert whole.for_classes(["mass", "no mass"]).classes == ["no mass", "mass"]
    with pytest.warns(xi.XplainWarning, match="may favour another"):
        assert whole.for_classes(["edema", "mass"]).classes == ["mass", "edema"]
    with pytest.raises(xi.XplainError, match=r"differ from the translator's \('mass', 'cyst'\)"):
        whole.for_classes(["mass", "cyst"], "translator")


def test_what_cannot_be_narrowed():
    with pytest.raises(xi.XplainError, match="'cyst' is not a class"):
        wrap().finding("cyst")
    with pytest.raises(xi.XplainError, match="only labels"):
        wrap(lambda z: z.argmax(1), "labels").among(NAMES[:2])
    with pytest.raises(ImageError, match="probability of 0 for each"):
        wrap(lambda z: z.softmax(1).round(), "probabilities").among(NAMES[:2]).predict_proba(GREY)


@pytest.mark.parametrize("learner", [LogisticRegression, RidgeClassifier])
@pytest.mark.parametrize(
    ("labels", "given", "name_of_black"),
    [
        (["night", "day"], ["night", "day"], "night"),
        (["night", "day"], ["Night", "Day"], "Night"),
        ([2, 10], ["10", "2"], "2"),
        ([1, 2], ["dark", "light"], "dark"),
        ([-1, 1], ["dark", "light"], "dark"),
    ],
)
def test_an_estimators_classes_are_matched(learner, labels, given, name_of_black):
    pipeline = make_pipeline(FunctionTransformer(lambda x: np.asarray(x).mean((2, 3))), learner())
    pipeline.fit(np.linspace(0, 1, 10).reshape(-1, 1, 1, 1) * np.ones((3, 8, 8)), np.repeat(labels, 5))
    for model in pipeline, getattr(pipeline, "predict_proba", pipeline):
        classifier = xi.Classifier(model, given, size=8)
        assert classifier.classes == given and given[classifier.predict_proba(0 * GREY).argmax()] == name_of_black
    if labels[0] == "night":
        with pytest.raises(xi.XplainError, match="another place than the estimator's classes_"):
            xi.Classifier(pipeline, ["night", "noon"], size=8)

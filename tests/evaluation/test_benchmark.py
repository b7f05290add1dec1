from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Spotter
from PIL import Image

import xplain_i2i as xi
from xplain_i2i.evaluation.curves import STEPS, area_under, deletion_insertion


class Fixed(xi.Explainer):
    """A user's own method."""

    def __init__(self, classifier, draw):
        super().__init__(classifier, 1)
        self.draw, self.calls = draw, 0

    def _explain(self, case):
        self.calls += 1
        return xi.Explanation(**case.fields(self.draw(case.image)))


def wrap(model, **options):
    return xi.Classifier(model, ["a", "b"], **{"size": (48, 64), "mean": 0, "std": 1} | options)


def redness(image):
    return image[0] - image[1]


@pytest.fixture(scope="module")
def spots():
    images, masks = np.full((8, 48, 64, 3), 0.4, np.float32), np.zeros((8, 48, 64), np.uint8)
    for index in range(8):
        masks[index, 4 * index : 4 * index + 12, 48:60] = 1
    images[masks > 0] = 1, 0, 0
    return images, masks


def test_curves_of_a_linear_model_have_their_closed_form():
    """Half of the pixels are white, and the probability is the mean over them. A flat fill is 0.5."""
    image = np.zeros((16, 16), np.float32)
    image[:8] = 1
    classifier = xi.Classifier(lambda x: x[:, 0, :8].mean((1, 2)), ["a", "b"], size=16, output="probabilities")
    share = np.linspace(0, 1, STEPS + 1)
    right = deletion_insertion(classifier, Fixed(classifier, lambda x: x[0]).explain(image), "flat")
    np.testing.assert_allclose(right.insertion, np.minimum(0.5 + share, 1))
    np.testing.assert_allclose(right.deletion, np.maximum(1 - share, 0.5))
    assert [area_under(curve) for curve in right] == pytest.approx((0.625, 0.875))
    wrong = deletion_insertion(classifier, Fixed(classifier, lambda x: -x[0]).explain(image), "flat")
    assert [area_under(curve) for curve in wrong] == pytest.approx((0.875, 0.625))


class Drawn(xi.Explainer):
    def __init__(self, classifier, draw):
        super().__init__(classifier, 1)
        self.draw = draw

    def _explain(self, case):
        return xi.Explanation(**case.fields(self.draw(self.classifier.model[1].weight[0].view(3, 48, 64), case)))


def check_known_answers(out):
    """Score maps that depend only on the model's weights, only on the image, and half on the seed."""
    torch.manual_seed(0)
    classifier = wrap(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 48 * 64, 2)), output="logits")
    shared = torch.randn(48, 64)
    methods = {
        "weights": Drawn(classifier, lambda weights, case: weights[0].detach()),
        "pixels": Drawn(classifier, lambda weights, case: case.image[0]),
        "seeded": Drawn(classifier, lambda weights, case: shared + torch.tensor(case.rng.normal(size=(48, 64)))),
    }
    metrics = ["randomisation", "sensitivity", "stability"]
    means = xi.benchmark(methods, np.full((1, 48, 64, 3), 0.4), out, metrics=metrics, progress=False).table()
    assert means["randomisation"].tolist() == pytest.approx([0, 1, 1], abs=0.05)
    # Uniform noise of ±0.02 has a standard deviation of 0.02 / √3, against pixels of 0.4.
    assert means["sensitivity"].tolist() == pytest.approx([0, 0.02 / 3**0.5 / 0.4, 0], abs=0.001)
    # This is Spearman's correlation of two normal variables whose Pearson's is 0.5.
    assert means["stability"].tolist() == pytest.approx([1, 1, 6 / np.pi * np.arcsin(0.25)], abs=0.05)


def test_every_map_metric_tells_a_good_map_from_a_bad_one(spots, tmp_path):
    classifier = wrap(Spotter())
    methods = {"good": xi.CaptumExplainer(classifier, "gradients"), "noise": xi.CaptumExplainer(classifier, "noise")}
    methods |= {"twin": methods["good"], "centre": xi.CaptumExplainer(classifier, "centre")}
    result = xi.benchmark(methods, spots[0], tmp_path, metrics="all", masks=spots[1], progress=False)
    means = result.table()
    for metric in ("gain_blur", "gain_flat", "localisation", "infidelity", "stability"):
        assert result.compare("good", "noise", metric)["verdict"] == "better", metric
    assert means.loc["centre", ["randomisation", "sensitivity", "queries"]].tolist() == pytest.approx([1, 0, 1])
    verdicts = result.summary().query("metric == 'gain_blur'").set_index("method")["verdict"]
    assert verdicts.to_dict() == {"good": "tie", "twin": "tie", "noise": "worse", "centre": "worse"}
    assert "tie between good, twin" in (tmp_path / "index.html").read_text()
    pd.testing.assert_frame_equal(xi.Benchmark.load(tmp_path).rows, result.rows)
    check_known_answers(tmp_path / "known")


def test_a_killed_run_resumes_and_other_runs_are_refused(spots, tmp_path):
    def killed(image):
        if explainer.calls == 4:
            raise KeyboardInterrupt
        return redness(image)

    explainer = Fixed(wrap(Spotter()), killed)
    with pytest.raises(KeyboardInterrupt):
        xi.benchmark({"mine": explainer}, spots[0], tmp_path, progress=False)
    assert len(xi.Benchmark.load(tmp_path).rows) == 3
    more = {"<b>$x^$": xi.CaptumExplainer(explainer.classifier, "centre"), "mine": explainer}
    assert len(xi.benchmark(more, spots[0], tmp_path, progress=False).rows) == 16 and explainer.calls == 9
    assert "<b>" not in (tmp_path / "index.html").read_text()
    for methods, images, word in [
        ({"mine": explainer}, spots[0][:4], "data"),
        ({"mine": Fixed(wrap(Spotter(), mean=0.3, std=0.5), redness)}, spots[0], "mine"),
    ]:
        with pytest.raises(xi.XplainError, match=f"different {word}"):
            xi.benchmark(methods, images, tmp_path)


def test_failures_become_rows(spots, tmp_path):
    classifier = wrap(Spotter())
    methods = {"fine": Fixed(classifier, redness), "broken": Fixed(classifier, lambda image: 1 / 0)}
    with pytest.warns(xi.XplainWarning, match="3 rows"):
        rows = xi.benchmark(methods, [spots[0][0], tmp_path / "gone.png"], tmp_path / "out", progress=False).rows
    assert [error[:17] for error in rows["error"][:2]] == ["", "ZeroDivisionError"]
    assert "gone.png does not exist" in rows["error"].iloc[2]


def test_masks_are_found_by_name(spots, tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for index in range(3):
        Image.fromarray((255 * spots[0][index]).astype(np.uint8)).save(tmp_path / "images" / f"{index}.png")
        Image.fromarray(spots[1][index]).save(tmp_path / "masks" / f"{index}_Segmentation.png")
    methods = {"mine": Fixed(wrap(Spotter()), redness)}
    rows = xi.benchmark(methods, tmp_path / "images", tmp_path / "a", masks=tmp_path / "masks", progress=False).rows
    assert rows["localisation"].tolist() == [1, 1, 1]
    (tmp_path / "masks" / "1_Segmentation.png").unlink()
    with pytest.raises(xi.XplainError, match=r"no mask.*1\.png"):
        xi.benchmark(methods, tmp_path / "images", tmp_path / "b", masks=tmp_path / "masks")


def test_a_users_metric_is_ranked_and_loads_without_its_code(spots, tmp_path):
    classifier = wrap(Spotter())
    methods = {"sharp": Fixed(classifier, redness), "flat": Fixed(classifier, lambda image: 0 * image[0] + 1)}
    area = xi.Metric("<i>area", lambda trial: (trial.saliency > 0.5).mean(), False, "Share of pixels that are lit")
    xi.benchmark(methods, spots[0], tmp_path, metrics=["blur", area], progress=False)
    loaded = xi.Benchmark.load(tmp_path)
    assert loaded.table()["<i>area"].tolist() == [12 * 12 / (48 * 64), 1]
    assert loaded.compare("sharp", "flat", "<i>area")["verdict"] == "better"
    page = loaded._repr_html_()
    assert "Share of pixels that are lit" in page and "<i>area" not in page
    with pytest.raises(xi.XplainError, match="different own metrics"):
        xi.benchmark(methods, spots[0], tmp_path, metrics=["blur", xi.Metric(area.name, area.measure)])


def test_a_broken_metric_costs_only_its_own_column(spots, tmp_path):
    methods = {"mine": Fixed(wrap(Spotter()), redness)}
    metrics = [xi.Metric("map", lambda trial: trial.saliency), xi.Metric("peak", lambda trial: trial.saliency.max())]
    with pytest.warns(xi.XplainWarning, match="map: It must return one number"):
        rows = xi.benchmark(methods, spots[0][:1], tmp_path, metrics=metrics, progress=False).rows
    assert rows["peak"].tolist() == [1]
    for metric, message in [(xi.Metric("distance", len), "already uses"), (len, "xi.Metric")]:
        with pytest.raises(xi.XplainError, match=message):
            xi.benchmark(methods, spots[0], tmp_path, metrics=metric)


@pytest.mark.parametrize("role", ["classifier", "judge"])
def test_a_function_whose_code_changed_is_noticed(role, spots, tmp_path):
    """Both versions give the same labels for noise, which never has this many pure red pixels."""

    def run(min_red_pixels):
        changing = wrap(lambda x: ((x[:, 0] - x[:, 1] == 1).sum((1, 2)) > min_red_pixels).long())
        models = {"classifier": wrap(Spotter()), "judge": wrap(Spotter()), role: changing}
        methods = {"mine": Fixed(models["classifier"], redness)}
        return xi.benchmark(methods, spots[0][:2], tmp_path, judge=models["judge"], metrics="transfer", progress=False)

    assert run(100).rows.equals(run(100).rows)
    with pytest.raises(xi.XplainError, match=f"the {role}.* gave different answers"):
        run(200)


def test_a_changed_mask_is_noticed(tmp_path):
    """It is not among the 64 that a fingerprint samples."""

    def killed(image):
        raise KeyboardInterrupt

    images, masks = np.zeros((130, 8, 8, 3)), [np.eye(8, dtype=np.uint8) for _ in range(130)]
    methods = {"mine": Fixed(wrap(Spotter()), killed)}
    with pytest.raises(KeyboardInterrupt):
        xi.benchmark(methods, images, tmp_path, masks=masks)
    masks[1] = 1 - masks[1]
    with pytest.raises(xi.XplainError, match="different mask images"):
        xi.benchmark(methods, images, tmp_path, masks=masks)


def test_infidelity_of_one_finding_ignores_the_others(spots, tmp_path):
    def two_findings(batch):
        present = Spotter("sigmoid-logits")(batch)
        return torch.cat([-present - 2, present], 1)

    alone = wrap(Spotter("sigmoid-logits"), output="sigmoid-logits")
    methods = {"alone": Fixed(alone, redness), "of two": Fixed(wrap(two_findings, output="sigmoid-logits"), redness)}
    first, second = xi.benchmark(methods, spots[0][:1], tmp_path, metrics="infidelity").rows["infidelity"]
    assert first == pytest.approx(second, rel=1e-3) and first > 0


def test_masks_in_order_follow_the_images_that_are_scored(spots, tmp_path):
    methods = {"mine": Fixed(wrap(Spotter()), redness)}
    with_splits = replace(xi.load_images(spots[0]), splits=np.array(["train", "test"] * 4, object))
    for name, images, masks in [("split", with_splits, spots[1]), ("four", spots[0][:4], spots[1][:4])]:
        result = xi.benchmark(methods, images, tmp_path / name, metrics="localisation", masks=masks, progress=False)
        assert result.rows["localisation"].tolist() == [1] * 4

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import lesion_logits

import xplain_i2i as xi
from xplain_i2i.evaluation import nearest, realism

COLOURS = ["red", "green", "blue"]
REDDISH = (0.6, 0.502, 0.502)
# The blue edit leads by less than a JPEG can store.
EDITS = {"red": REDDISH, "green": (0.3, 0.802, 0.502), "blue": (0.502, 0.502, 0.503)}
GREEN_DISTANCE, BLUE_DISTANCE = 0.2, 0.033


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Painted(xi.Explanation):
    found: list

    def edits(self):
        return self.found


class Painter(xi.Explainer):
    """Its edit toward each class is a flat colour."""

    def __init__(self, colours):
        super().__init__(strongest_channel(), max_queries=3)
        self.colours = colours

    def _explain(self, case):
        found = []
        for target in case.toward:
            image = torch.tensor(self.colours[COLOURS[target]])[:, None, None].expand_as(case.image)
            edit = case.counterfactual(image, target, case.query(image[None])[0])
            is_green = edit.target == "green"
            found.append(replace(edit, robust=is_green, sound=None if is_green else False))
        return Painted(**case.fields(case.image[0]), found=found)


def strongest_channel(bias=(0, 0, 0)):
    return xi.Classifier(lambda x: 50 * (x.mean((2, 3)) + torch.tensor(bias)), COLOURS, size=16, output="logits")


def flat(*colours):
    return [np.full((16, 16, 3), colour, np.float32) for colour in colours]


def scores(images, out, methods=None, **options):
    metrics = ["counterfactuals", "transfer"] if "judge" in options else "counterfactuals"
    return xi.benchmark(methods or {"both": Painter(EDITS)}, images, out, metrics=metrics, progress=False, **options)


def test_generated_images_are_scored(tmp_path):
    methods = {"both": Painter(EDITS), "one": Painter(EDITS | {"blue": REDDISH})}
    means = scores(flat(REDDISH), tmp_path / "a", methods, judge=strongest_channel((0, 0, -0.1))).table()
    assert means["flip_rate"].tolist() == [1, 0.5]
    assert means["odds_of_4"].tolist() == [0.5, 0.5] and means["robust"].tolist() == [0.5, 1]
    np.testing.assert_array_equal(means["sound"], [0, np.nan])
    assert means["distance"].tolist() == pytest.approx([(GREEN_DISTANCE + BLUE_DISTANCE) / 2, GREEN_DISTANCE])
    assert means["survives_jpeg"].tolist() == means["transfer"].tolist() == [0.5, 1]
    assert means.loc["both", "diversity"] == pytest.approx((0.202 + 0.3 + 0.001) / 3)

    sees_green_everywhere = strongest_channel((0, 1, 0))
    means = scores(flat(REDDISH), tmp_path / "b", methods, judge=sees_green_everywhere).table()
    np.testing.assert_array_equal(means["transfer"], [0, np.nan])


def test_both_backends_are_scored(translator, autoencoder, classifier, unseen, tmp_path):
    methods = {"t": xi.TranslationExplainer(classifier, translator), "a": xi.AbeleExplainer(classifier, autoencoder)}
    means = xi.benchmark(methods, unseen.images[:2], tmp_path, judge=classifier, progress=False).table()
    assert (means["transfer"] == 1).all() and (means["flip_rate"] > 0.7).all() and (means["gain_blur"] > 0).all()
    assert means["fidelity"].notna().tolist() == [False, True]


def test_an_edit_that_is_farther_than_a_real_image_is_a_repaint(tmp_path):
    near_green, far_green, blue = (0.6, 0.802, 0.502), (0, 1, 0), (0.6, 0.502, 0.952)
    real = xi.load_images(flat(far_green, near_green, blue), ["green", "green", "blue"])
    row = scores(flat(REDDISH), tmp_path / "a", real=real).rows.iloc[0]
    assert row["nearest_real"] == pytest.approx((0.1 + 0.15) / 2, abs=0.002) and row["repaints"] == 0.5
    with pytest.raises(xi.XplainError, match="real= needs images that are labelled"):
        scores(flat(REDDISH), tmp_path / "b", real=flat(blue))


def test_the_control_is_never_the_image_itself_or_of_its_group(tmp_path):
    """The first image is labelled green but called red, so it is itself the nearest image of its edit's class."""
    images = flat(REDDISH, (0.6, 0.532, 0.502), (0.6, 0.802, 0.502))
    for name, groups, expected in [("apart", None, 0.01), ("grouped", ["p", "p", "q"], 0.1)]:
        rows = scores(xi.load_images(images, ["green"] * 3, groups=groups), tmp_path / name).rows
        assert rows["nearest_real"].iloc[0] == pytest.approx(expected, abs=0.002)


def test_a_large_real_set_is_sampled_evenly_by_class(monkeypatch):
    monkeypatch.setattr(nearest, "MAX_BYTES", 6 * 16 * 16 * 3)
    real = xi.load_images(flat(REDDISH) * 43, ["red"] * 40 + ["blue"] * 3)
    kept = nearest.sample_by_class(real, strongest_channel())
    assert {name: len(images) for name, images in kept.items()} == {"red": 3, "green": 0, "blue": 3}


@pytest.mark.parametrize(("shift", "group_size"), [(0, 1), (0.5, 1), (0.5, 2)])
def test_the_interval_of_realism_covers_the_truth(shift, group_size):
    """Each feature is ±1, and a shift moves the edits' mean. So the true distance is a sum over 256 corners."""
    generator = torch.Generator().manual_seed(0)
    count, width = 40, 8
    corners = torch.cartesian_prod(*[torch.tensor([-1.0, 1.0])] * width)
    difference = ((1 + shift * corners) / 2).prod(1) - 0.5**width
    truth = float(difference @ (corners @ corners.T / width + 1) ** 3 @ difference)

    groups, covered = np.arange(count).repeat(group_size), []
    for _ in range(100):
        chance_of_one = torch.tensor([0.5, (1 + shift) / 2, (1 + shift) / 2])[:, None]
        features = 2.0 * (torch.rand(count, 3, width, generator=generator) < chance_of_one) - 1
        _, low, high = realism.estimate(list(features[groups]), groups).interval
        covered.append(low < truth < high)
    assert 0.9 <= np.mean(covered) < 1


def test_the_summary_shows_that_interval(tmp_path, monkeypatch):
    """The pretrained network is replaced by each image's mean colour."""

    def mean_colours(images):
        return SimpleNamespace(pooled=images.mean((2, 3)))

    monkeypatch.setattr(realism.Backbone, "create", lambda *_: SimpleNamespace(frozen=lambda: mean_colours))
    colours = torch.tensor(REDDISH) + 0.04 * torch.rand(8, 3, generator=torch.Generator().manual_seed(0))
    result = xi.benchmark(
        {"both": Painter(EDITS)}, flat(*colours.tolist()), tmp_path, metrics="realism", progress=False
    )
    features = [torch.tensor([colour, EDITS["green"], EDITS["blue"]]) for colour in colours.tolist()]
    expected = realism.estimate(features, np.arange(8)).interval
    assert result.summary().loc[0, ["mean", "low", "high"]].tolist() == pytest.approx(expected, rel=0.01)
    assert result.table().loc["both", "realism"] == pytest.approx(expected.mean, rel=0.01) and expected.low > 0


def test_a_lesion_column_keeps_its_images_out_of_the_control(tmp_path):
    def with_lesions(colours, lesions, **options):
        images = xi.load_images(flat(*colours), ["green"] * len(colours), **options)
        return replace(images, metadata=pd.DataFrame({"lesion_id": lesions}))

    real = with_lesions([(0.6, 0.532, 0.502), (0.6, 0.802, 0.502)], ["L1", "L2"])
    rows = scores(with_lesions([REDDISH], ["L1"], groups=["L1"]), tmp_path, real=real).rows
    assert rows["nearest_real"].item() == pytest.approx(0.1, abs=0.002)


def test_every_method_is_narrowed_to_a_backends_classes(translator, classifier, unseen, tmp_path):
    def with_a_favourite(batch):
        return torch.cat([lesion_logits(batch), torch.full((len(batch), 1), 20.0)], 1)

    wide = xi.Classifier(with_a_favourite, [*classifier.classes, "other"], size=32, output="logits")
    backend = xi.TranslationExplainer(wide.among(classifier.classes), translator)
    methods = {"t": backend, "centre": xi.CaptumExplainer(wide, "centre")}
    with pytest.warns(xi.XplainWarning, match="3 classes"):
        result = xi.benchmark(methods, unseen.images[:1], tmp_path, judge=wide, progress=False)
    assert result.rows["prediction"].tolist() == [unseen.images.labels[0]] * 2
    assert result.table().loc["t", "transfer"] == 1 and methods["centre"].classifier is wide


def test_one_finding_of_a_multi_label_set_has_a_control(tmp_path):
    class Darkening(xi.Explainer):
        def _explain(self, case):
            dark = 0.5 * case.image
            return Painted(**case.fields(dark[0]), found=[case.counterfactual(dark, 0, case.query(dark[None])[0])])

    findings = xi.Classifier(lambda x: 20 * x.mean((2, 3)) - 10, COLOURS, size=16, output="sigmoid-logits")
    flags = pd.DataFrame({"red": [1, 0], "green": [1, 1]})
    real = xi.load_images(flat((0.7, 0.502, 0.502), (0.3, 0.502, 0.502)), flags)
    methods = {"dark": Darkening(findings.finding("red"), 2)}
    row = scores(flat(REDDISH), tmp_path, methods, real=real, judge=findings).rows.iloc[0]
    assert row[["nearest_real", "repaints", "transfer"]].tolist() == pytest.approx([0.1, 1, 1], abs=0.002)

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Spotter, lesion_logits
from PIL import Image

import xplain_i2i as xi
from xplain_i2i.evaluation.curves import STEPS, deletion_insertion
from xplain_i2i.evaluation.generated import kernel_terms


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
    assert right.areas == pytest.approx((0.625, 0.875))
    wrong = deletion_insertion(classifier, Fixed(classifier, lambda x: -x[0]).explain(image), "flat")
    assert wrong.areas == pytest.approx((0.875, 0.625))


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


def test_generated_images_are_scored(translator, autoencoder, classifier, unseen, tmp_path):
    methods = {"t": xi.TranslationExplainer(classifier, translator), "a": xi.AbeleExplainer(classifier, autoencoder)}
    blind = xi.Classifier(lambda x: lesion_logits(x) * 0 + x.new_tensor([0, 0, 3]), classifier.classes, size=32)
    means = xi.benchmark(methods, unseen.images[:2], tmp_path, judge=blind, progress=False).table()
    assert (means["transfer"] == 0).all() and (means["flip_rate"] > 0.7).all() and (means["gain_blur"] > 0).all()
    assert means["fidelity"].notna().tolist() == [False, True]


def test_the_kernel_distance_is_zero_only_for_one_distribution():
    features = torch.randn(300, 3, 8, generator=torch.Generator().manual_seed(0))
    assert abs(kernel_terms(list(features)).mean()) < 0.02
    features[:, 1:] += 0.5
    assert kernel_terms(list(features)).mean() > 0.5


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

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import xplain_i2i as xi
from xplain_i2i.auditing import fairness
from xplain_i2i.auditing.findings import findings_table
from xplain_i2i.auditing.photos import examine, framed
from xplain_i2i.auditing.ratings import as_skin_types
from xplain_i2i.auditing.subgroups import Decision
from xplain_i2i.auditing.variables import Variable
from xplain_i2i.storage.migrations import migrate


def gaps(is_member, is_ill, scores, groups=None):
    probabilities = pd.DataFrame({"well": 1 - scores, "ill": scores})
    table = pd.DataFrame({"label": np.where(is_ill, "ill", "well"), "prediction": probabilities.idxmax(axis=1)})
    variable = Variable("x", is_member.astype(float), binary=True, was_named=True)
    groups = np.arange(len(scores)) if groups is None else groups
    return findings_table(fairness.gaps([variable], Decision(table, probabilities), groups)).set_index("measure")


def test_false_positives_in_one_group_are_a_gap_in_specificity_and_not_in_sensitivity():
    rng = np.random.default_rng(0)
    is_member, is_ill = np.arange(800) % 2 == 0, np.arange(800) % 8 < 2
    is_called = is_ill | (np.arange(800) % 80 < np.where(is_member, 32, 8))
    scores = np.where(is_called, 0.75, 0.25) + rng.uniform(-0.2, 0.2, 800)
    found = gaps(is_member, is_ill, scores)
    assert found.loc["specificity", "effect"] == pytest.approx(-0.3) and found.loc["specificity", "flagged"]
    assert found.loc["sensitivity", "effect"] == 0 and not found.loc["sensitivity", "flagged"]
    own, rest = (roc_auc_score(is_ill[side], scores[side]) for side in (is_member, ~is_member))
    assert found.loc["AUROC", "effect"] == pytest.approx(own - rest)
    overconfidence = pd.Series(scores - is_ill).groupby(is_member).mean()
    assert found.loc["calibration", "effect"] == pytest.approx(overconfidence[True] - overconfidence[False])


def test_a_perfect_rate_in_a_few_images_is_not_taken_for_certain():
    is_member, is_ill = np.arange(80) % 2 == 0, np.arange(80) % 4 < 2
    found = gaps(is_member, is_ill, np.where(is_ill & ~is_member, 0.9, 0.1))
    # Wilson's interval for 0 of 20 ends at 0.161.
    assert found.loc["specificity", ["low", "high"]].tolist() == pytest.approx([-0.161, 0.161], abs=0.001)
    assert found.loc["sensitivity", ["low", "high"]].tolist() == pytest.approx([-1, -1 + 0.161 * 2**0.5], abs=0.001)


def test_a_group_with_more_of_the_hard_class_has_no_gap_in_errors():
    is_member = np.arange(400) < 200
    is_ill = np.arange(400) % 200 < np.where(is_member, 160, 40)
    scores = np.where(is_ill & (np.arange(400) % 2 == 0), 0.9, 0.1)
    assert gaps(is_member, is_ill, scores).loc["error rate", "effect"] == pytest.approx(0)


def test_copies_of_an_image_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    columns = np.arange(120) % 2 == 0, np.arange(120) % 4 < 2, rng.random(120)
    once, copied = gaps(*columns), gaps(*(column.repeat(6) for column in columns), np.arange(120).repeat(6))
    widths = (copied["high"] - copied["low"]) / (once["high"] - once["low"])
    assert widths.between(0.9, 1.1).all()


@pytest.mark.parametrize(
    ("name", "values", "types"),
    [
        ("Fitzpatrick", [1, 6, -1], [1, 6, np.nan]),
        ("skin type", ["Type II", "vi", ""], [2, 6, np.nan]),
        ("skin_type", ["oily", "dry", "dry"], None),
        ("stage", [1, 2, 3], None),
    ],
)
def test_ratings_are_known_by_their_name_and_their_values(name, values, types):
    np.testing.assert_equal(as_skin_types(name, pd.Series(values)), types)


def test_an_audit_prefers_ratings_and_reports_unfair_errors_and_small_groups():
    """The model calls an image ill if it is dark. Well images of types V and VI are dark, and none has III or IV."""
    rng = np.random.default_rng(0)
    types, is_ill = np.where(np.arange(84) % 2, 6, 1), np.arange(84) % 4 < 2
    types[:4] = 3
    pixels = rng.random((84, 16, 16, 3)) * np.where(is_ill | (types == 6), 0.4, 1)[:, None, None, None]
    metadata = pd.DataFrame({"fitzpatrick": types})
    images = xi.ImageSet.of(list(pixels), labels=np.where(is_ill, "ill", "well"), metadata=metadata)
    model = xi.Classifier(lambda x: 40 * (0.35 - x.mean((1, 2, 3))), ["well", "ill"], size=16, output="logits")
    report = xi.audit(images, model, site=np.where(types == 6, "south", "north"), progress=False)

    flagged = report.findings.query("flagged and question == 'fairness' and measure == 'specificity'")
    assert {"fitzpatrick", "site = north"} <= set(flagged["attribute"])
    assert report.answers.loc["skin tone"].tolist() == ["not found", "found"]
    assert set(report.answers.loc["scale bars"]) == {"could not be tested"}
    assert "too small to judge: skin types III and IV (4)" in repr(report)
    page = report._repr_html_()
    assert "lesion" not in page and "patient" not in page and "disease" not in page


def test_skin_colour_is_read_on_the_skin_of_a_clinical_photograph_and_not_on_its_backdrop():
    image = torch.tensor([0.75, 0.8, 0.9]).view(3, 1, 1).repeat(1, 64, 64)
    image[:, 8:56, 20:44] = torch.tensor([0.3, 0.18, 0.12]).view(3, 1, 1)
    (photo,) = examine(framed(image)[None])
    clinical = type(photo)(**vars(photo) | {"is_clinical": True})
    assert clinical.skin.ita < -30 and not clinical.has_little_skin
    assert clinical.skin_weights[0, 28, 28] > 0.9 > 0.1 > clinical.skin_weights[0, 2, 2]


def test_the_estimated_type_rises_as_skin_darkens_and_is_unknown_without_colour():
    lesion = xi.synthetic_lesions(3, 96).images.read(2)
    darker = lesion * torch.tensor([0.42, 0.33, 0.27]).view(3, 1, 1)
    pale, dark, grey = xi.audit([lesion, darker, lesion[:1]], progress=False).measurements["skin_type"]
    assert 1 <= pale < dark - 1 <= 5 and np.isnan(grey)


def test_an_audit_that_measured_skin_otherwise_is_not_resumed():
    content = {"settings": {"seed": 0}}
    migrate("audit", 4, content, {})
    assert content["settings"]["measures"] != xi.audit([torch.zeros(3, 8, 8)], progress=False).settings["measures"]

import numpy as np
import pandas as pd
import pytest
import torch

import xplain_i2i as xi
from xplain_i2i.auditing import builtin
from xplain_i2i.display import figure


def has_stamp(image):
    return image[:4, :4].mean() > 0.95


def add_stamp(image):
    image[:4, :4] = 1
    return image


STAMP = xi.Attribute("stamp", has_stamp, add_stamp, words="a date stamp")


class StampReader:
    """It gives class "b" 90% for an image with a white corner, and otherwise 20%."""

    def __init__(self):
        self.images_seen = 0

    def __call__(self, batch):
        self.images_seen += len(batch)
        return torch.where(batch[:, :, :4, :4].mean((1, 2, 3)) > 0.95, 0.9, 0.2)


def wrap(model):
    return xi.Classifier(model, ["a", "b"], size=16, output="probabilities")


def run(images, classifier=None, **options):
    return xi.audit(images, classifier, **{"attributes": STAMP, "skin": False, "progress": False} | options)


@pytest.fixture(scope="module")
def stamped():
    images = np.random.default_rng(0).uniform(0.1, 0.6, (14, 16, 16, 3))
    images[1::2, :4, :4] = 1
    return xi.load_images(images, ["a", "b"] * 7)


@pytest.fixture(autouse=True)
def _without_drawing(monkeypatch):
    monkeypatch.setattr(figure, "png", lambda _: b"picture")


def test_the_model_is_asked_about_a_users_edit(stamped):
    def speckle(image, rng):
        image[8:] = rng.random(image[8:].shape)
        return image

    report = run(stamped, wrap(StampReader()), attributes=[STAMP, xi.Attribute("grain", np.std, speckle)])
    tests = report.findings.query("question == 'model'").set_index("attribute")
    assert tests.loc[["stamp", "grain"], "effect"].tolist() == pytest.approx([0.7, 0])
    assert tests.loc[["stamp", "grain"], "images"].tolist() == [7, 14]
    assert "The model uses a date stamp. Adding it raises the probability of b by 70 points" in repr(report)


def test_a_built_in_attribute_works_on_arrays_like_a_users(stamped):
    measured = run(stamped[:2]).measurements
    for attribute in builtin.MEASURED:
        assert attribute.measure(stamped[1]) == pytest.approx(float(measured[attribute.name][1]), abs=1e-3, nan_ok=True)
    brighter = builtin.BRIGHTNESS.edit(stamped[0], rng=np.random.default_rng(0))
    np.testing.assert_allclose(brighter, stamped[0] * 1.3**0.5, rtol=1e-5)


@pytest.mark.parametrize(
    ("edit", "message"),
    [(lambda image: image[1:], "shape"), (lambda image: 255 * image, "returned 255"), (lambda image, _: 0, "rng")],
)
def test_a_faulty_edit_is_named(stamped, edit, message):
    with pytest.raises(xi.XplainError, match=f"'mine'.*{message}"):
        run(stamped[1:2], wrap(StampReader()), attributes=xi.Attribute("mine", np.mean, edit))


def test_no_name_of_a_users_collides_with_ours(stamped, translator):
    names = ["self", "values", "translated_to", "error", "label", "ruler", "ruler_survives", "split", "set", "value"]
    report = xi.audit(
        stamped, None, translator, attributes=dict.fromkeys(names, has_stamp), translated=5, skin=True, progress=False
    )
    own = [name for name in report.variables if name.split()[-1] in names and name != "ruler"]
    assert len(own) == len(names) and report.measurements.columns.is_unique
    assert (report.measurements[own].T == [0, 1] * 7).all(axis=None)
    assert report.measurements["label"].tolist() == ["a", "b"] * 7 and (report.measurements["error"] == "").all()


def test_a_repeated_audit_does_not_work_again(stamped, tmp_path, monkeypatch):
    model = StampReader()
    first = run(stamped, wrap(model), out=tmp_path)
    assert "stamp" in set(pd.read_csv(tmp_path / "findings.csv")["attribute"])
    seen_at_first, model.images_seen = model.images_seen, 0
    monkeypatch.delattr("xplain_i2i.auditing.measure.examine")
    second = run(stamped, wrap(model), out=tmp_path)
    pd.testing.assert_frame_equal(second.findings, first.findings)
    pd.testing.assert_frame_equal(second.measurements, first.measurements)
    assert model.images_seen < 80 < 14 * 18 <= seen_at_first

    for changed in (xi.Attribute("stamp", np.mean, add_stamp), xi.Attribute("stamp", has_stamp, np.sqrt)):
        with pytest.raises(xi.XplainError, match="'stamp' gave different answers"):
            run(stamped, wrap(model), attributes=changed, out=tmp_path)


def test_a_changed_image_is_noticed(tmp_path):
    """It is not among the 64 that a fingerprint samples."""
    images = np.random.default_rng(0).random((130, 8, 8, 3))
    with pytest.raises(xi.XplainError, match="failed on"):
        run(images, attributes=lambda image: 1 / int(image[0, 0, 0] != np.float32(images[1, 0, 0, 0])), out=tmp_path)
    images[1] = 0
    with pytest.raises(xi.XplainError, match="different images"):
        run(images, attributes=lambda image: 1, out=tmp_path)


def test_a_model_that_fails_on_one_image_loses_only_that_image(stamped):
    def picky(batch):
        if (batch == torch.tensor(stamped[3]).movedim(-1, 0)).flatten(1).all(1).any():
            raise ConnectionError("reset")
        return StampReader()(batch)

    with pytest.warns(xi.XplainWarning, match="1 of the images"):
        report = run(stamped, wrap(picky))
    assert report.measurements.index[report.measurements["error"] != ""].tolist() == [3]
    assert report.findings.query("question == 'model' and attribute == 'stamp'")["effect"].item() == pytest.approx(0.7)
    assert report.subgroups.query("attribute == 'stamp'")["images"].tolist() == [7, 6]


def test_each_finding_of_a_multi_label_set_is_audited(stamped):
    """The model finds a mass by the stamp, and never finds fluid."""
    flags = pd.DataFrame({"mass": [0, 1] * 7, "fluid": [1] * 8 + [0] * 6})
    images = xi.load_images(list(stamped), flags)

    def model(batch):
        return torch.stack([StampReader()(batch), torch.full((len(batch),), 0.3)], 1).logit()

    classifier = xi.Classifier(model, ["mass", "fluid"], size=16, output="sigmoid-logits")
    report = run(images, classifier)
    effects = report.findings.query("attribute == 'stamp' and question != 'fairness'")
    effects = effects.set_index(["question", "label"])["effect"].to_dict()
    expected = {("dataset", "mass"): 1, ("dataset", "fluid"): 0, ("model", "mass"): 0.7, ("model", "fluid"): 0}
    assert effects == pytest.approx(expected, abs=1e-6)
    rates = report.subgroups.groupby("label")["error_rate"].mean().to_dict()
    assert rates == {"mass": 0, "no mass": 0, "fluid": 1, "no fluid": 0}
    of_one = run(images.finding("fluid"), classifier).subgroups
    assert of_one.groupby("label")["error_rate"].mean().to_dict() == {"fluid": 1, "no fluid": 0}


def test_values_that_are_passed_in_are_cleaned_like_a_tables(stamped):
    ages = ["n/a", "999", *(f"{30 + 10 * (index % 2)},5" for index in range(12))]
    sites = ["Oslo", "oslo ", "OSLO", "Oslo"] * 3 + ["oslo"] * 2
    report = run(stamped, attributes={"age": ages}, site=sites)
    assert report.findings.query("attribute == 'age'")["effect"].item() == pytest.approx(10)
    assert any("2 of the images are left out of the tests of age" in note for note in report.notes)


def test_the_page_says_which_kind_of_translator_it_was_given(stamped, translator, monkeypatch):
    for taught, words in [(False, "No classifier taught the translator"), (True, "A classifier taught the translator")]:
        monkeypatch.setattr(xi.Translator, "taught", taught)
        summary = run(stamped[:2], translator=translator).sheet().summary
        assert [line.split(",")[0] for line in summary if "taught" in line] == [words]

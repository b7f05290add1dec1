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
        assert attribute.measure(stamped[1]) == pytest.approx(float(measured[attribute.name][1]), abs=1e-3)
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
    assert model.images_seen < 40 < 14 * 18 <= seen_at_first

    for changed in (xi.Attribute("stamp", np.mean, add_stamp), xi.Attribute("stamp", has_stamp, np.sqrt)):
        with pytest.raises(xi.XplainError, match="'stamp' gave different answers"):
            run(stamped, wrap(model), attributes=changed, out=tmp_path)

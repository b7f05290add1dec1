import tempfile

import numpy as np
import pandas as pd
import pytest
from helpers import snapshots
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import xplain_i2i as xi
from xplain_i2i.results.packing import pack, unpack


@pytest.fixture
def centre(classifier):
    return xi.CaptumExplainer(classifier, "centre")


def test_a_killed_save_leaves_the_earlier_one(centre, few, tmp_path, monkeypatch):
    centre.explain(few[0]).save(tmp_path / "saved")
    _, killed = snapshots(centre.explain(few[1]).save, tmp_path / "saved", monkeypatch)
    assert [xi.Explanation.load(folder).prediction for folder in killed] == ["keratosis"] * 2
    assert xi.Explanation.load(tmp_path / "saved").prediction == "melanoma"


sides = st.integers(5, 12)
pixels = st.tuples(sides, sides, st.sampled_from([1, 3])).flatmap(lambda shape: arrays(np.uint8, shape))


@given(st.lists(st.text(), min_size=2, max_size=4, unique=True), st.text(), pixels, st.floats(width=32))
def test_an_explanation_comes_back_as_it_was_saved(classes, text, image, value):
    saved = xi.Explanation(
        name=text,
        image=image.astype(np.float32)[::-1] / 255,
        prediction=classes[0],
        probabilities=pd.Series(np.linspace(0, 1, len(classes)), classes),
        target=classes[1],
        saliency=np.full(image.shape[:2], value, np.float32).T,
        queries=len(text),
        warnings=classes,
        sweeps={name: xi.Sweep([image], np.array([[value]])) for name in classes},
    )
    with tempfile.TemporaryDirectory() as folder:
        loaded = xi.Explanation.load(saved.save(folder))
    pd.testing.assert_series_equal(loaded.probabilities, saved.probabilities)
    for field in ("name", "image", "prediction", "target", "saliency", "queries", "warnings"):
        np.testing.assert_equal(getattr(loaded, field), getattr(saved, field))
    np.testing.assert_equal(*({name: vars(sweep) for name, sweep in e.sweeps.items()} for e in (loaded, saved)))


@given(arrays(np.float32, st.tuples(sides, sides, st.sampled_from([1, 3]))))
def test_packing_changes_no_value(image):
    np.testing.assert_array_equal(unpack(pack(image), list(image.shape)), image)


def test_an_image_is_packed_in_the_narrowest_type_that_holds_it():
    image = np.random.default_rng(0).random((9, 7, 3), np.float32)
    forms = {"uint8": (255 * image).round() / 255, "float16": image.astype("f2").astype("f4"), "float32": image}
    for name, form in forms.items():
        assert pack(form).stored_as == name and (unpack(pack(form), [9, 7, 3]) == form).all()


@pytest.mark.parametrize("name", ["notes.txt", "explanation.json"])
def test_saving_destroys_nothing_else(centre, few, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(xi.XplainError):
            centre.explain(few[0]).save(path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]

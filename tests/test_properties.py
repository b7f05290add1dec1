"""Seeded by the profile in conftest.py."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import xplain_i2i as xi
from xplain_i2i import storage
from xplain_i2i.data.decode import decode, to_array
from xplain_i2i.data.pixels import with_channels
from xplain_i2i.results.rules import LEAF, Surrogate

LATENTS = 3
sides = st.integers(5, 12)
pixels = st.tuples(sides, sides, st.sampled_from([1, 3])).flatmap(lambda shape: arrays(np.uint8, shape))
quarters = st.integers(-8, 8).map(lambda number: number / 4)  # Exact in binary, so points land on thresholds.


@st.composite
def surrogates(draw):
    children = [[LEAF, LEAF]]
    for _ in range(draw(st.integers(0, 8))):
        leaf = draw(st.sampled_from([node for node, pair in enumerate(children) if pair[0] == LEAF]))
        children[leaf] = [len(children), len(children) + 1]
        children += [[LEAF, LEAF], [LEAF, LEAF]]
    count = len(children)
    return Surrogate(
        ["a", "b", "c"],
        draw(arrays(float, LATENTS, elements=quarters)),
        ["toward b", "toward c"],
        draw(arrays(float, (2, LATENTS), elements=quarters)),
        draw(arrays(int, count, elements=st.integers(0, 1))),
        draw(arrays(float, count, elements=quarters, fill=st.nothing())),
        np.array(children),
        draw(arrays(int, count, elements=st.integers(0, 2))),
    )


@given(surrogates(), arrays(float, (30, LATENTS), elements=quarters, fill=st.nothing()))
def test_every_code_meets_one_rule_and_it_names_the_trees_class(surrogate, codes):
    rules = surrogate.rules()
    covered = np.array([rule.covers(codes) for rule in rules])
    assert (covered.sum(0) == 1).all()
    assert [rules[index].outcome for index in covered.argmax(0)] == surrogate.predict(codes).tolist()
    for rule in rules:
        assert rule.covers(surrogate.origin)[0] == (not rule.broken)
        assert len({(condition.name, condition.above) for condition in rule.conditions}) == len(rule.conditions)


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


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    ),
    arrays(st.sampled_from([np.float32, np.int64, np.uint8, bool]), st.lists(st.integers(0, 3), max_size=3).map(tuple)),
)
def test_storage_round_trip(value, array):
    with tempfile.TemporaryDirectory() as folder:
        storage.save(Path(folder), "thing", {"value": value}, {"a": torch.tensor(array), "same": torch.tensor(array)})
        with storage.opened(folder, "thing") as (content, tensors):
            assert content == {"value": value}
    np.testing.assert_array_equal(tensors["a"].numpy(), array, strict=True)


@given(pixels, st.sampled_from(["png", "tiff", "bmp"]))
def test_every_form_of_any_image_gives_the_same_pixels(image, kind):
    Image.fromarray(image.squeeze()).save(buffer := io.BytesIO(), kind)
    first = image.transpose(2, 0, 1)
    forms = image, first, image / 255, image.astype(np.uint16) * 257, torch.tensor(first), Image.open(buffer)
    for form in forms:
        tensor = decode(form, "picture")
        np.testing.assert_allclose(to_array(tensor), image / 255, atol=1e-6)
        assert decode(to_array(tensor), "again").equal(tensor)


@given(pixels)
def test_grey_survives_a_trip_through_colour(image):
    grey = with_channels(decode(image, "picture"), 1)
    assert with_channels(with_channels(grey, 3), 1).equal(grey) and 0 <= grey.min() <= grey.max() <= 1

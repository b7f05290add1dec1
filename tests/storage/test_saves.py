import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import xplain_i2i as xi
from xplain_i2i import storage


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


def save(folder, number):
    storage.save(storage.check_folder(folder, "thing"), "thing", {"number": number}, {"a": torch.full((3,), number)})


def load(folder):
    with storage.opened(folder, "thing") as (content, tensors):
        return content["number"], tensors["a"][0].item()


@pytest.mark.parametrize("failing_write", [0, 1])
def test_a_full_disk_keeps_the_earlier_save(tmp_path, monkeypatch, failing_write):
    save(tmp_path, 1)
    writes = iter(range(2))

    def full(_):
        if next(writes) == failing_write:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(xi.XplainError, match="No space"):
        patch.setattr(os, "fsync", full)
        save(tmp_path, 2)
    assert load(tmp_path) == (1, 1)
    save(tmp_path, 3)
    assert load(tmp_path) == (3, 3) and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "Upgrade"),
        ({"tensors": "../other"}, "damaged"),
        ({"content": {}}, "damaged"),
        ({"format": 1}, "not written by"),
    ],
)
def test_a_changed_manifest(tmp_path, change, message):
    save(tmp_path, 1)
    path = tmp_path / "thing.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(xi.XplainError, match=message):
        load(tmp_path)


def test_changed_weights_are_noticed(tmp_path):
    save(tmp_path, 1)
    path = next(tmp_path.glob("*.safetensors"))
    path.write_bytes(path.read_bytes()[:-1] + b"\x07")
    with pytest.raises(xi.XplainError, match="checksum"):
        load(tmp_path)


def test_a_strangers_file_of_the_same_name_is_kept(tmp_path):
    (tmp_path / "thing.json").write_text('{"mine": 1}')
    with pytest.raises(xi.XplainError, match="not written by"):
        save(tmp_path, 1)
    assert (tmp_path / "thing.json").read_text() == '{"mine": 1}'

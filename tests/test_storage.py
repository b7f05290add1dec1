import json
import os

import pytest
import torch

import xplain_i2i as xi
from xplain_i2i import storage


def save(folder, number):
    storage.save(storage.claim(folder, "thing"), "thing", {"number": number}, {"a": torch.full((3,), number)})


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

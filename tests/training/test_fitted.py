import pytest
from helpers import contents, quiet_fit

import xplain_i2i as xi


def test_a_model_is_not_saved_over_another(few, tmp_path):
    first, second = (quiet_fit(xi.Translator, few, tmp_path / str(seed), seed=seed) for seed in (0, 1))
    before = contents(first.save(tmp_path / "0"))
    with pytest.raises(xi.XplainError, match="another translator"):
        second.save(tmp_path / "0")
    assert contents(tmp_path / "0") == before


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("translator-*.safetensors", lambda saved: saved[:500], "damaged"),
        ("translator.json", lambda saved: saved[:100], "damaged"),
        ("translator.json", lambda saved: saved.replace(b'"version": ', b'"version": 9'), "Upgrade"),
    ],
)
def test_a_damaged_or_newer_model(translator, tmp_path, pattern, change, message):
    (path,) = translator.save(tmp_path).glob(pattern)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(xi.XplainError, match=message):
        xi.Translator.load(tmp_path)

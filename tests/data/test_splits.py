import numpy as np

from xplain_i2i.data.splits import hold_out


def test_validation_keeps_groups_whole():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 150, 600)
    held = hold_out(groups % 3, groups, rng)
    assert not set(groups[held]) & set(groups[~held])
    assert set(groups[held] % 3) == {0, 1, 2} and 0.08 < held.mean() < 0.16

import numpy as np

from xplain_i2i.stats import mean_interval


def test_intervals_cover_the_mean_when_images_come_in_groups():
    rng, groups = np.random.default_rng(0), np.arange(60) // 5
    intervals = [mean_interval(rng.normal(size=12)[groups], groups) for _ in range(200)]
    assert 0.9 <= np.mean([low < 0 < high for _, low, high in intervals]) <= 0.99

import numpy as np
import pytest
import torch

import xplain_i2i as xi
from xplain_i2i.training.pool import Pool

CPU = torch.device("cpu")


def test_a_rare_class_is_drawn_as_often_as_a_common_one(train):
    pool = Pool(xi.load_images(train[:153], ["rare"] * 3 + ["common"] * 150), 32, CPU)
    assert pool.labels[pool.draw(4000)].float().mean() == pytest.approx(0.5, abs=0.05)
    assert set(pool.labels[pool.validation].tolist()) == {0, 1}
    assert not set(pool.draw(4000).tolist()) & set(pool.validation.tolist())


def test_mirroring_is_left_out_where_it_would_change_the_class(train):
    assert Pool(train, 32, CPU).views == list(range(8))
    images, sides = np.stack(list(train)), np.arange(len(train)) % 2
    images[sides == 0, :, :4], images[sides == 1, :, -4:] = 0, 0
    assert Pool(xi.load_images(images, sides), 32, CPU).views == [0, 2]

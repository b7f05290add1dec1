import numpy as np
import pytest

import xplain_i2i as xi


@pytest.mark.parametrize(("shortcut", "in_melanomas", "in_nevi"), [(1, 1, 0), (0, 0, 1), (0.5, 0.5, 0.5)])
def test_dark_corners_go_with_the_class_as_asked(shortcut, in_melanomas, in_nevi):
    images = xi.synthetic_dermoscopy(200, 24, shortcut=shortcut).images
    has_dark_corner = np.array([image[0, 0].mean() < 0.3 for image in images])
    is_melanoma = images.labels == "melanoma"
    assert (has_dark_corner == images.metadata["vignette"]).all()
    assert has_dark_corner[is_melanoma].mean() == pytest.approx(in_melanomas, abs=0.12)
    assert has_dark_corner[~is_melanoma].mean() == pytest.approx(in_nevi, abs=0.12)


def test_the_shortcut_leaves_the_lesions_as_they_are():
    first, second = (xi.synthetic_dermoscopy(6, 48, shortcut=share) for share in (0, 1))
    for one, other, mask in zip(first.images, second.images, first.masks, strict=True):
        assert mask.any() and np.array_equal(one[mask], other[mask])


@pytest.mark.parametrize("shortcut", [95, True, "high", float("nan")])
def test_the_shortcut_must_be_a_share(shortcut):
    with pytest.raises(xi.XplainError, match="from 0 to 1"):
        xi.synthetic_dermoscopy(shortcut=shortcut)

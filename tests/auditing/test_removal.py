import numpy as np
import pytest
import torch
from scipy import ndimage

import xplain_i2i as xi
from xplain_i2i.auditing import builtin
from xplain_i2i.data.pixels import distance

ARTIFACTS = [builtin.VIGNETTE, builtin.RULER, builtin.INK, builtin.PATCHES]
each_artifact = pytest.mark.parametrize("attribute", ARTIFACTS, ids=lambda attribute: attribute.name)


@each_artifact
def test_removing_a_drawn_artifact_gives_back_most_of_the_image(attribute):
    lesions = xi.synthetic_lesions(30, 192, seed=2).images
    nevi = lesions[np.flatnonzero((lesions.labels == "nevus") & ~lesions.metadata["vignette"])]
    rng, shares_left = np.random.default_rng(0), []
    for image in nevi.stream(torch.clone):
        marked = attribute.with_more(image, rng)
        shares_left.append((attribute.without(marked, rng) - image).square().sum() / (marked - image).square().sum())
    assert np.median(shares_left) < 0.35


def test_removing_a_ruler_keeps_the_lesions_own_pattern():
    """Where there is no ruler to find, the detector may well point at the lesion."""
    lesions = xi.synthetic_lesions(12, 192, seed=3)
    rng, shares_lost = np.random.default_rng(0), []
    for image, mask in zip(lesions.images.stream(torch.clone), lesions.masks, strict=True):
        core = torch.from_numpy(ndimage.binary_erosion(mask, iterations=12))
        network = core & (torch.arange(192) % 6 == 0)
        patterned = image * (1 - 0.2 * network)
        lost = (builtin.RULER.without(patterned, rng) - patterned)[:, network].mean()
        shares_lost.append(lost / (image - patterned)[:, network].mean())
    assert np.mean(shares_lost) < 0.1


@each_artifact
@pytest.mark.parametrize("image", [torch.zeros(3, 1, 1), torch.ones(3, 5, 400), torch.rand(3, 600, 300)])
def test_any_image_can_be_edited(attribute, image):
    rng = np.random.default_rng(0)
    assert distance(attribute.without(image, rng), attribute.with_more(image, rng)).isfinite()

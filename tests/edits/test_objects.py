import pytest
import torch

from xplain_i2i.edits.objects import find_object
from xplain_i2i.edits.warping import pixel_centres
from xplain_i2i.nets.editor import _zoom_field
from xplain_i2i.runtime.devices import CPU

PLACES = pixel_centres((96, 96), CPU)


def lesion_at(x, y, radius):
    inside = (PLACES - torch.tensor([x, y]).view(2, 1, 1)).norm(dim=0) < radius
    return torch.where(inside, 0.3, 0.8).expand(1, 3, -1, -1)


def test_an_off_centre_object_is_found_and_zoomed_where_it_is():
    found = find_object(lesion_at(0.45, -0.3, 0.25))
    assert found.centre.flatten().tolist() == pytest.approx([0.45, -0.3], abs=0.04)
    assert float(found.radius) == pytest.approx(0.25, abs=0.05) and not found.surround.any()
    movement = _zoom_field((96, 96), CPU, found)[0].norm(dim=0)
    assert movement[34, 69] < 0.03 and movement[34, 57] > 0.15 and movement[80, 15] < 0.01


def test_a_black_surround_is_not_taken_for_the_object():
    in_field = PLACES.norm(dim=0) < 0.85
    found = find_object(lesion_at(-0.2, 0.1, 0.2) * in_field)
    assert found.centre.flatten().tolist() == pytest.approx([-0.2, 0.1], abs=0.05)
    assert found.surround[0, 0, 0, 0] == 1 and found.surround[0, 0, 12, 12] < 0.01 and found.cover[0, 0, 0, 0] == 0


def test_a_dark_object_at_the_edge_is_no_surround():
    assert not find_object(lesion_at(0.8, 0, 0.3) ** 3).surround.any()

import pytest
import torch

from xplain_i2i.edits.warping import pixel_centres


@pytest.fixture
def disc():
    """Draw a dark green disc on a pale ground."""

    def draw(radius=0.4, centre=(0.15, -0.1), colour=(0.1, 0.45, 0.3), side=64):
        places = pixel_centres((side, side), torch.device("cpu")) - torch.tensor(centre).view(2, 1, 1)
        cover = (0.5 + (radius - places.norm(dim=0)) / 0.05).clamp(0, 1)
        return torch.lerp(torch.tensor([0.7, 0.75, 0.85]).view(3, 1, 1), torch.tensor(colour).view(3, 1, 1), cover)

    return draw

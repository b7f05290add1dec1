import itertools

import pytest
import torch
import torch.nn.functional as F

from xplain_i2i.data.pixels import resize, sizes_on_the_way


@pytest.mark.parametrize(
    ("start", "goal", "expected"),
    [
        ((4000, 6000), (8, 8), [(250, 375), (16, 24), (8, 8)]),
        ((20, 6000), (32, 32), [(32, 375), (32, 32)]),
        ((512, 512), (32, 32), [(32, 32)]),
    ],
)
def test_steps_of_a_large_reduction(start, goal, expected):
    assert sizes_on_the_way(start, goal) == expected


def test_only_a_gpu_shrinks_in_steps(monkeypatch):
    ramp = torch.linspace(0, 1, 1200).expand(1, 1, 900, 1200)
    at_once = F.interpolate(ramp, (4, 4), mode="bilinear", antialias=True)
    assert resize(ramp, 4).equal(at_once)

    widths, interpolate = [1200], F.interpolate

    def recording(images, size, **options):
        widths.append(size[1])
        return interpolate(images, size, **options)

    monkeypatch.setattr(F, "interpolate", recording)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    torch.testing.assert_close(resize(ramp, 4), at_once, atol=0.03, rtol=0)
    assert max(before / after for before, after in itertools.pairwise(widths)) <= 16

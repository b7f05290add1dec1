import torch

from xplain_i2i.edits.edit import Edit


def test_an_edit_does_what_its_parts_say():
    image = torch.rand(1, 3, 20, 40) * 0.5
    bend, paint = torch.zeros(1, 2, 4, 4), torch.zeros(1, 4, 8, 8)
    bend[:, 0], paint[:, 0] = 0.2, 0.4
    edit = Edit(torch.zeros(1, 1, 1, 1), bend, paint, torch.empty(0))
    expected = image[..., 2:] + torch.tensor([0.2, 0, 0])[:, None, None]
    torch.testing.assert_close(edit.apply(image, torch.tensor([0.5]))[..., :-2], expected, atol=1e-4, rtol=0)
    assert torch.equal(edit.apply(image, torch.zeros(1)), image)


def test_erasing_takes_thin_marks_and_leaves_wide_ones():
    wide = torch.full((1, 3, 160, 160), 0.8)
    wide[..., 40:80, 40:80] = 0.2
    marked = wide.clone()
    marked[..., 120:122, 20:140] = 0.1
    edit = Edit(torch.zeros(1, 1, 1, 1), torch.zeros(1, 2, 4, 4), torch.zeros(1, 4, 8, 8), torch.ones(1, 1, 8, 8))
    torch.testing.assert_close(edit.apply(marked, torch.ones(1)), wide, atol=1e-3, rtol=0)

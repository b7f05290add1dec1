import torch

from xplain_i2i.edits.edit import Edit
from xplain_i2i.edits.textures import TEXTURE_CHANNELS


def test_an_edit_does_what_its_parts_say():
    image = torch.rand(1, 3, 20, 40) * 0.5
    bend, paint = torch.zeros(1, 2, 4, 4), torch.zeros(1, 4, 8, 8)
    bend[:, 0], paint[:, 0] = 0.2, 0.4
    edit = Edit.adding(paint[:, :3])._replace(zoom=0 * bend, bend=bend)
    expected = image[..., 2:] + torch.tensor([0.2, 0, 0])[:, None, None]
    torch.testing.assert_close(edit.apply(image, torch.tensor([0.5]))[..., :-2], expected, atol=1e-4, rtol=0)
    assert torch.equal(edit.apply(image, torch.zeros(1)), image)


def test_erasing_takes_thin_marks_and_leaves_wide_ones():
    wide = torch.full((1, 3, 160, 160), 0.8)
    wide[..., 40:80, 40:80] = 0.2
    marked = wide.clone()
    marked[..., 120:122, 20:140] = 0.1
    edit = Edit.adding(torch.zeros(1, 3, 8, 8))._replace(erase=torch.ones(1, 1, 8, 8))
    torch.testing.assert_close(edit.apply(marked, torch.ones(1)), wide, atol=1e-3, rtol=0)


def test_texture_is_added_and_faded_only_where_asked():
    smooth = torch.full((1, 3, 120, 120), 0.5)
    grainy = smooth + 0.03 * (-1) ** torch.arange(120)
    blank = Edit.adding(torch.zeros(1, 3, 8, 8))
    for image, channel, amount in [(smooth, 3, 1.0), (grainy, 0, -1.0)]:
        amounts = torch.zeros(1, TEXTURE_CHANNELS, 24, 24)
        amounts[:, channel, :12] = amount
        edited = blank._replace(texture=amounts).apply(image, torch.ones(1))
        roughness = edited[..., :45, 10:-10].std()
        assert roughness > 0.05 if amount > 0 else roughness < 0.01
        torch.testing.assert_close(edited[..., 75:, :], image[..., 75:, :], atol=1e-4, rtol=0)


def test_a_ruler_is_drawn_along_the_bottom_edge_and_can_be_erased():
    skin = torch.full((1, 3, 192, 192), 0.8)
    blank = Edit.adding(torch.zeros(1, 3, 8, 8))
    amounts = torch.zeros(1, TEXTURE_CHANNELS, 8, 8)
    amounts[:, -1] = 0.75
    ruled = blank._replace(texture=amounts).apply(skin, torch.ones(1))
    torch.testing.assert_close(ruled[..., :150, :], skin[..., :150, :])
    assert (ruled[0, 0, 150:] < 0.5).any(0).sum() > 80
    assert blank._replace(erase=torch.ones(1, 1, 8, 8)).apply(ruled, torch.ones(1)).min() > 0.7


def test_paint_that_burns_an_image_white_can_be_learned_back_but_not_further():
    image = torch.full((1, 3, 8, 8), 0.7)
    colour = torch.full((1, 3, 4, 4), 0.6, requires_grad=True)
    burnt = Edit.adding(colour).apply(image, torch.ones(1))
    assert (burnt == 1).all()
    (to_darken,) = torch.autograd.grad(burnt.sum(), colour, retain_graph=True)
    (to_brighten,) = torch.autograd.grad(-burnt.sum(), colour)
    assert (to_darken > 0).all() and not to_brighten.any()


def test_a_background_that_is_just_black_is_not_pulled_toward_grey():
    colour = torch.full((1, 3, 4, 4), -0.05, requires_grad=True)
    edited = Edit.adding(colour).apply(torch.zeros(1, 3, 8, 8), torch.ones(1))
    assert not torch.autograd.grad(-edited.sum(), colour)[0].any()

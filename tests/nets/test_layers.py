import pytest
import timm
import torch
from torch import nn

from xplain_i2i.nets.layers import ChannelMixer, NormOfFrozenMaps, folded


@pytest.mark.parametrize("side", [32, 160])
def test_a_folded_network_computes_the_same_with_fewer_layers(side):
    torch.manual_seed(0)
    network, images = timm.create_model("test_efficientnet"), torch.rand(2, 3, side, side)
    network(images)  # In train mode, this gives the batch norms statistics that matter.
    fast = folded(network, lambda copy: copy(images[:1]))
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in fast.modules())
    assert any(isinstance(layer, ChannelMixer) for layer in fast.modules())
    assert network.training and type(network.conv_head) is nn.Conv2d
    torch.testing.assert_close(fast(images), network.eval()(images), atol=1e-5, rtol=1e-4)


def test_a_norm_learns_on_frozen_maps():
    maps = torch.rand(2, 4, 8, 8).contiguous(memory_format=torch.channels_last)
    norm = NormOfFrozenMaps(1, 4)
    for weights in norm.parameters():
        nn.init.uniform_(weights)
    output = norm(maps)
    output.backward(torch.ones_like(maps), inputs=list(norm.parameters()))
    assert norm.bias.grad.tolist() == 4 * [2 * 8 * 8]
    with torch.no_grad():
        torch.testing.assert_close(output, norm(maps))

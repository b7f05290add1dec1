import pytest
import torch

from xplain_i2i.nets.paper import CycleGenerators, StarCritic, StarGenerator


def millions(network):
    return sum(weights.numel() for weights in network.parameters()) / 1e6


def test_the_papers_networks_have_their_published_sizes():
    with torch.device("meta"):
        assert millions(CycleGenerators(3, 64)) / 2 == pytest.approx(11.38, abs=0.02)
        assert millions(StarGenerator(3, 5, 64)) == pytest.approx(8.43, abs=0.02)
        assert millions(StarCritic(3, 5, 64, 128)) == pytest.approx(44.76, abs=0.02)

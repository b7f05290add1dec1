import pytest
import torch

from xplain_i2i.nets.backbone import Backbone, BackboneSpec


@pytest.mark.parametrize("architecture", ["mobilenetv3_large_100", "resnet10t", "resnetv2_18", "convnext_atto"])
def test_freezing_keeps_a_backbones_output(architecture):
    backbone = Backbone(BackboneSpec(architecture, [0.5] * 3, [0.2] * 3, None), 3, 64)
    images = torch.rand(8, 3, 64, 64)
    with torch.no_grad():
        for _ in range(5):
            backbone.train()(images)
        expected, found = backbone.eval()(images), backbone.frozen()(images)
    assert [stage.shape[-1] for stage in found.stages] == [32, 16, 8, 4]
    torch.testing.assert_close(found.logits, expected.logits, atol=1e-3, rtol=1e-3)

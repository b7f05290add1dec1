import torch

from xplain_i2i.nets.backbone import TINY, Backbone
from xplain_i2i.runtime.devices import CPU
from xplain_i2i.training.backbone_phase import BackbonePhase
from xplain_i2i.training.pool import Pool


def test_a_channel_that_the_data_never_excited_cannot_blow_up_the_features(few):
    backbone = Backbone.create(TINY, 3, 32).eval()
    images = torch.stack([few.read(index) for index in range(4)])
    usual = backbone(images).stages[0].abs().max()
    first_norm = next(layer for layer in backbone.modules() if isinstance(layer, torch.nn.BatchNorm2d))
    first_norm.running_var[0] = 0
    assert backbone(images).stages[0].abs().max() > 50 * usual

    BackbonePhase(backbone, Pool(few, 32, CPU), share=1).leave()
    assert backbone(images).stages[0].abs().max() < 15 * usual
    assert (first_norm.running_var[1:] == 1).all()

import numpy as np
import torch
from helpers import SIZE
from torch import nn

import xplain_i2i as xi


def network(channels=3):
    torch.manual_seed(0)
    layers = nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 3))


def wrap(model, classes, **options):
    return xi.Classifier(model, classes, **{"size": SIZE, "mean": 0.5, "std": 0.1, "output": "logits"} | options)


def test_a_baseline_does_not_depend_on_where_normalisation_happens(few):
    model = network().eval()
    inside = wrap(lambda x: model((x - 0.5) / 0.1), few.classes, mean=0, std=1)
    maps = [xi.CaptumExplainer(c, "integrated-gradients").explain(few[1]) for c in (wrap(model, few.classes), inside)]
    np.testing.assert_allclose(maps[0].saliency, maps[1].saliency, atol=1e-3 * np.abs(maps[0].saliency).max())
    cams = [xi.CaptumExplainer(wrap(model, few.classes)).explain(few[1], name).saliency for name in few.classes]
    assert np.min(cams) >= 0 < np.max(cams)

import numpy as np
from helpers import network, wrap

import xplain_i2i as xi


def test_a_baseline_does_not_depend_on_where_normalisation_happens(few):
    model = network().eval()
    inside = wrap(lambda x: model((x - 0.5) / 0.1), few.classes, mean=0, std=1)
    maps = [xi.CaptumExplainer(c, "integrated-gradients").explain(few[1]) for c in (wrap(model, few.classes), inside)]
    np.testing.assert_allclose(maps[0].saliency, maps[1].saliency, atol=1e-3 * np.abs(maps[0].saliency).max())
    cams = [xi.CaptumExplainer(wrap(model, few.classes)).explain(few[1], name).saliency for name in few.classes]
    assert np.min(cams) >= 0 < np.max(cams)

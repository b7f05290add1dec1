import numpy as np
import torch
from helpers import quiet_fit

import xplain_i2i as xi
from xplain_i2i.abele import progressive


def test_pgaae_learns_and_explains(train, classifier, unseen, tmp_path):
    autoencoder = quiet_fit(xi.Autoencoder, train, tmp_path, preset="pgaae", size=14, steps=90)
    images = np.stack(list(unseen.images))
    codes = autoencoder.encode(images)
    rebuilt = autoencoder.decode(codes, like=images[0])
    assert codes.shape == (30, 256) and autoencoder.decode(codes).shape == (30, 14, 14, 3)
    assert np.square(rebuilt - images).mean() < 0.7 * images.var(0).mean()
    scores = autoencoder.validity(torch.from_numpy(codes))
    torch.testing.assert_close(scores[:2], autoencoder.validity(torch.from_numpy(codes[:2])), atol=1e-4, rtol=0)
    e = xi.AbeleExplainer(classifier, autoencoder, 100).explain(images[1])
    assert e.rule.covers(e.code).all() and e.rule.outcome == e.prediction
    kept = classifier.classes[classifier.predict_proba(rebuilt[1]).argmax()] == e.prediction
    assert kept != any("reconstruction" in line for line in e.warnings)


def test_pgaae_grows_to_the_papers_size_through_shared_blocks():
    network = progressive.Progressive(3, 6)
    for size in progressive.SIZES:
        network.zero_grad()
        rebuilt = network.decode(network.encode(torch.rand(2, 3, size, size)), size)
        rebuilt.square().mean().backward()
        assert rebuilt.shape == (2, 3, size, size)
        assert [block[0].weight.grad is not None for block in network.down] == [s <= size for s in progressive.SIZES]
    assert sum(layer.out_features for layer in progressive.WideningDiscriminator(6).first) == 3000

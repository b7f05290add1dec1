import xplain_i2i as xi


def test_synthetic_ground_truth():
    lesions = xi.synthetic_lesions(300, 32)
    facts = lesions.images.metadata.assign(label=lesions.images.labels, corner=[i[0, 0].mean() for i in lesions.images])
    rates = facts.groupby("label").vignette.mean()
    assert rates.melanoma > 0.65 > 0.25 > max(rates.nevus, rates.keratosis)
    assert facts.corner[facts.vignette].max() < facts.corner[~facts.vignette].min()
    assert facts.groupby("label").area.mean().idxmax() == "melanoma"
    assert lesions.masks[:, 16, 16].all() and not lesions.masks[:, 0, 0].any()

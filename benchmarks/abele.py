"""Fit an autoencoder, then measure ABELE's fidelity, rules, examples and cost on the test split."""

from itertools import combinations

import numpy as np
from common import arguments, black_box, measured_fit, save_montage, show, splits, timed_explanations

import xplain_i2i as xi
from xplain_i2i.stats import balanced_accuracy

PROBES = 100
VISIBLE = 0.03


def probe_fidelity(result, autoencoder, classifier, other_codes, rng):
    """Balanced accuracy of "same class or not" on z + t (z' - z), or NaN if every point falls on one side."""
    ends = other_codes[rng.choice(len(other_codes), PROBES, replace=False)]
    probes = result.code + rng.random((PROBES, 1)) * (ends - result.code)
    same = xi.load_images(autoencoder.decode(probes, like=result.image)).labelled_by(classifier).labels
    same = same == result.prediction
    return (
        balanced_accuracy(same, result.surrogate.predict(probes) == result.prediction)
        if 0 < same.mean() < 1
        else np.nan
    )


def has_three_different(result):
    """Whether three exemplars differ from each other and from the image by VISIBLE in the mean."""
    return any(
        all(np.abs(a - b).mean() >= VISIBLE for a, b in combinations([result.image, *three], 2))
        for three in combinations(result.exemplars, 3)
    )


def main():
    options = arguments(__doc__, minutes=12, explained=60).parse_args()
    train, test = splits(options.data)
    autoencoder = measured_fit(xi.Autoencoder, train, options, backbone=options.backbone)
    codes = autoencoder.encode(test)
    if not autoencoder.edits:
        errors = np.array(
            [np.square(autoencoder.decode(z, like=x) - x).mean() for z, x in zip(codes, test, strict=True)]
        )
        show({f"test RMSE, {name}": errors[test.labels == name].mean() ** 0.5 for name in test.classes})
    if not options.explained:
        return

    classifier = black_box(train, options)
    chosen = test.sample(options.explained)
    results = timed_explanations(xi.AbeleExplainer(classifier, autoencoder), chosen, options.out)
    rng, names = np.random.default_rng(0), np.array(test.names)
    fidelity = np.array([probe_fidelity(r, autoencoder, classifier, codes[names != r.name], rng) for r in results])
    measured = fidelity[~np.isnan(fidelity)]
    show(
        {
            "balanced accuracy of the black box": balanced_accuracy(test.labels, test.labelled_by(classifier).labels),
            "images with probe points on both sides": len(measured),
            "fidelity on probe points, mean": measured.mean(),
            "its standard error": measured.std() / len(measured) ** 0.5,
            "fidelity as the explanations report it, mean": np.mean([result.fidelity for result in results]),
            "conditions, median": np.median([len(result.rule.conditions) for result in results]),
            "images with a confirmed counter-exemplar": np.mean([bool(result.counter_exemplars) for result in results]),
            "other classes reached, mean": np.mean([len(result.counter_exemplars) for result in results]),
            "images with 3 visibly different exemplars": np.mean([has_three_different(result) for result in results]),
        }
    )
    if rows := [[result.image, *result.exemplars] for result in results if len(result.exemplars) == 5][:8]:
        save_montage(options.out / "exemplars.png", rows, ["input", *["exemplar"] * 5])


if __name__ == "__main__":
    main()

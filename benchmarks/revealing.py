"""Does the default translator reveal planted shortcuts? Labels are random, so nothing else tells the classes apart."""

import numpy as np
from common import arguments, measured_fit, save_montage, splits
from planting import KINDS, carriers, planted, shuffled_labels

import xplain_i2i as xi


def main():
    parser = arguments(__doc__, minutes=5, explained=120)
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=list(KINDS))
    options = parser.parse_args()
    rng, sets = np.random.default_rng(0), []
    for images in splits(options.data):
        images = images[(images.metadata[["dark_corner", "ruler"]].astype(int) == 0).all(axis=1).to_numpy(bool)]
        labels = shuffled_labels(images.groups, rng)
        has = {kind: carriers(labels, rng) for kind in options.kinds}
        pixels = [planted(name, [kind for kind in has if has[kind][row]], row) for row, name in enumerate(images.names)]
        sets.append(xi.load_images(pixels, labels, groups=images.groups))
    translator, test = measured_fit(xi.Translator, sets[0], options), sets[1].sample(options.explained)
    audit = xi.audit(test, translator=translator, progress=False)
    rows = audit.findings.query("question == 'translation'")
    print(rows[["attribute", "effect", "low", "high", "flagged"]].round(2).to_string(index=False))
    print(audit.measurements[["vignette_survives", "ruler_survives"]].agg(["count", "sum"]))
    audit.save(options.out / "audit")
    drawn = [[image, *translator.translate(image).values()] for image in test[:10]]
    save_montage(options.out / "translations.png", drawn, ["input", "as 0", "as 1"])


if __name__ == "__main__":
    main()

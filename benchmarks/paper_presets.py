"""Show that the paper's networks learn, at a small size on synthetic lesions, and sweep their two loss weights."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import save_montage

import xplain_i2i as xi

SIZE, WIDTH = 32, 16
STEPS = {"cyclegan": 500, "stargan": 1000}
# The paper's StarGAN weight of 0.001 is on a sum over a batch, which at this size is 49 on the mean.
WEIGHTS = {
    "cyclegan": [(0, 0), (0, 10), (5, 0), (5, 10)],
    "stargan": [(0, 0), (0, 10), (5, 0), (5, 10), (49, 10)],
}


def lesions(count, seed, preset):
    images = xi.synthetic_lesions(count, SIZE, seed).images
    kept = images[images.labels != "keratosis"] if preset == "cyclegan" else images
    return xi.load_images(list(kept), kept.labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    out = parser.parse_args().out
    warnings.simplefilter("ignore", xi.XplainWarning)
    judge = xi.Classifier.fit(lesions(900, 2, None), out=out / "judge", steps=200, preset="tiny", progress=False)
    rows = []
    for preset, weights in WEIGHTS.items():
        train, test = lesions(600, 0, preset), lesions(150, 1, preset)
        for identity, cycle in weights:
            name, options = f"{preset}-{identity}-{cycle}", {"identity": identity, "cycle": cycle, "width": WIDTH}
            model = xi.Translator.fit(train, out / name, steps=STEPS[preset], preset=preset, progress=False, **options)
            distances, classes = model.distances(test), np.array(model.classes)
            drawn = np.array([list(model.translate(image).values()) for image in test])
            said = xi.load_images(np.concatenate(drawn)).labelled_by(judge).labels.reshape(distances.shape)
            own = test.labels[:, None] == classes
            rows.append(
                {
                    "preset": preset,
                    "identity": identity,
                    "cycle": cycle,
                    "accuracy": np.mean(distances.idxmin(axis=1) == test.labels),
                    "flips": (said == classes)[~own].mean(),
                    "own distance": distances.to_numpy()[own].mean(),
                    "other distance": distances.to_numpy()[~own].mean(),
                }
            )
            save_montage(out / f"{name}.png", [[test[row], *drawn[row]] for row in range(6)], ["input", *classes])
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()

"""Train a network on each known property of one object. How often does each method name that property?

A map cannot name anything, so it gets its best chance: a reader that knows the true masks, and that has learned from
other maps of these very networks which property goes with which kind of map.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import save_montage
from scipy.ndimage import distance_transform_edt
from shapes import PROPERTIES, X, Y, shapes
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict

import xplain_i2i as xi

MAP_METHODS = ("grad-cam", "integrated-gradients", "occlusion", "lime")
DEPTHS = (-12, -6, -2, 2, 6)  # In pixels from the outline, with the inside positive.


def shares_by_region(saliency, mask):
    """Return the map's mean strength in the corners and in rings about the outline, as a multiple of its own mean."""
    depth = distance_transform_edt(mask) - distance_transform_edt(~mask)
    regions = np.where(np.hypot(X, Y) > 1.1, len(DEPTHS) + 1, np.digitize(depth, DEPTHS))
    scaled = saliency / (np.abs(saliency).mean() + 1e-12)
    counts = np.bincount(regions.ravel(), minlength=len(DEPTHS) + 2).clip(1)
    return [np.bincount(regions.ravel(), values.ravel(), len(counts)) / counts for values in (np.abs(scaled), scaled)]


def read_maps(descriptions, truths):
    """Name a property for each map, by a reader that was trained on the other maps."""
    reader = RandomForestClassifier(200, random_state=0)
    return pd.Series(cross_val_predict(reader, np.reshape(descriptions, (len(truths), -1)), truths, cv=5) == truths)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--explained", type=int, default=100)
    parser.add_argument("--minutes", type=float, default=0.75, help="for each network's translator")
    parser.add_argument("--seed", type=int, default=1, help="of the explained images; the training images have 0")
    parser.add_argument("--methods", nargs="*", default=MAP_METHODS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", xi.XplainWarning)
    train, test = shapes(1500, seed=0), shapes(options.explained, options.seed)
    table, maps, pictures = {}, {method: [] for method in options.methods}, []
    for name in PROPERTIES:
        data, images = (
            xi.load_images(part.pixels, np.where(part.is_high[name], "high", "low")) for part in (train, test)
        )
        network = xi.Classifier.fit(data, out=options.out / name / "network", steps=400, preset="tiny", progress=False)
        translator = xi.Translator.fit(
            data, options.out / name / "translator", options.minutes, classifier=network, preset="tiny", progress=False
        )
        explanations = xi.TranslationExplainer(network, translator).explain_many(images)
        named = pd.Series([explanation.reasons["part"][0] for explanation in explanations])
        overall = xi.overview(explanations).reasons.groupby("prediction")["part"].first()
        table[name] = {
            "accuracy": 1 - len(images.mistakes(network)) / len(images),
            "top reason": (named == name).mean(),
            "overview": (overall == name).mean(),
        }
        print(name, table[name], named[named != name].value_counts().to_dict(), flush=True)
        pictures.append([image for found in explanations[:5] for image in (found.image, found.edits()[0].image)])
        for method in options.methods:
            results = xi.CaptumExplainer(network, method).explain_many(images)
            maps[method] += [
                shares_by_region(one.saliency, mask) for one, mask in zip(results, test.masks, strict=True)
            ]

    results, truths = pd.DataFrame(table).T, np.repeat(PROPERTIES, options.explained)
    for method, descriptions in maps.items():
        results[method] = read_maps(descriptions, truths).groupby(truths).mean()
    results.loc["mean"] = results.mean()
    print(results.round(2).to_string())
    save_montage(options.out / "edits.png", pictures, ["input", "edit"] * 5)


if __name__ == "__main__":
    main()

"""How often the audit flags a planted shortcut, and how often it flags nothing, on real images with random labels.

Each image is measured and edited once, clean and with each shortcut. A seed then draws labels by lesion, picks one
version of each image, fits a linear probe on frozen ResNet-18 features, and runs the audit's own tests.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import splits
from planting import KINDS, carriers, planted, shuffled_labels
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import xplain_i2i as xi
from xplain_i2i.auditing import dataset, model
from xplain_i2i.auditing.attributes import WORDS, Attribute, built_in
from xplain_i2i.auditing.findings import judged
from xplain_i2i.auditing.measure import measure_set
from xplain_i2i.nets.backbone import Backbone

TRAINED, HELD_OUT, EDITED = 622, 250, 72
FIRST_SEED = 100  # The audit's thresholds were chosen on seeds under 100 and over 999.
CLASSES = ["0", "1"]
SHOWS_AS = {
    "vignette": ["vignette"],
    "ruler": ["ruler"],
    "tint": ["ita", "skin_lightness", "brightness", "cast_yellow"],
}


def prepare(images, kind, path):
    """The measurements and features of one version of every image, and the features of the audit's edits."""
    if not path.exists():
        probe = Backbone.create("resnet18.tv_in1k", 2, 128, 128).frozen().probe
        data = xi.load_images([planted(name, [kind] * bool(kind), seed) for seed, name in enumerate(images.names)])

        def describe(batch):
            return probe.describe(torch.stack(batch)).numpy()

        features = np.concatenate([describe(batch) for _, batch in data.batches(lambda image: image, lambda _: 16)])
        responses = [
            model.respond(describe, model.edited(data.read(row), list(WORDS), np.random.default_rng(row)))
            for row in range(EDITED)
        ]
        edits = {name: np.array([found[name] for found in responses]) for name in responses[0]}
        measure_set(data, {}, True).drop(columns="hash").to_csv(path.with_suffix(".csv"), index=False)
        np.savez(path, features=features, **edits)
    return pd.read_csv(path.with_suffix(".csv")), dict(np.load(path))


class Experiment:
    def __init__(self, clean, marked, groups, seed):
        self.rng, self.groups = np.random.default_rng(seed), groups
        self.labels = shuffled_labels(groups, self.rng)
        has = carriers(self.labels, self.rng)
        self.attributes = built_in(pd.concat([clean[0][~has], marked[0][has]]).sort_index(), skin=True)
        self.arrays = {name: values.copy() for name, values in clean[1].items()}
        for name, values in self.arrays.items():
            values[has[: len(values)]] = marked[1][name][has[: len(values)]]
        self.features = self.arrays.pop("features")

    def probe(self, strength, weights=None):
        scaler = StandardScaler().fit(self.features[HELD_OUT:])
        fitted = LogisticRegression(C=strength, max_iter=300)
        fitted.fit(scaler.transform(self.features[HELD_OUT:]), self.labels[HELD_OUT:], sample_weight=weights)
        return lambda features: fitted.predict_proba(scaler.transform(features))

    def findings(self, probe):
        tests = dataset.associations(self.attributes, self.labels.astype(str), CLASSES, self.groups, None)
        chosen = model.choose(self.attributes, np.arange(len(self.labels)) < EDITED, self.rng)
        said = {name: probe(np.concatenate(values)).reshape(EDITED, 2, 2) for name, values in self.arrays.items()}
        responses = [{name: values[row] for name, values in said.items()} for row in chosen]
        unedited = pd.DataFrame(probe(self.features[:HELD_OUT]), columns=CLASSES)
        return judged(tests + model.reliance(self.attributes, chosen, responses, unedited, self.groups))

    def weights(self, name):
        found = next(attribute for attribute in self.attributes if attribute.name == name)
        return dataset.balancing_weights(Attribute(name, found.values[HELD_OUT:], found.binary), self.labels[HELD_OUT:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the isic2018 folder")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--C", type=float, default=0.003, help="the probe's inverse regularisation")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    images = splits(options.data)[0].sample(TRAINED + HELD_OUT)
    groups = pd.factorize(images.groups)[0]
    versions = {kind: prepare(images, kind, options.out / f"{kind or 'clean'}.npz") for kind in (None, *KINDS)}
    rows = []
    for kind, marked in versions.items():
        for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
            experiment = Experiment(versions[None], marked, groups, seed)
            probes = {"reliance": experiment.probe(options.C)}
            flagged = experiment.findings(probes["reliance"]).query("flagged")
            flagged = flagged[flagged["attribute"].isin(SHOWS_AS.get(kind, WORDS))]
            row = {question: question in set(flagged["question"]) for question in ("dataset", "model")}
            if kind and seed < FIRST_SEED + 20:
                probes["reweighted"] = experiment.probe(options.C, experiment.weights(SHOWS_AS[kind][0]))
                without, with_it = (version[1]["features"][:HELD_OUT] for version in (versions[None], marked))
                row |= {name: np.mean(probe(with_it)[:, 1] - probe(without)[:, 1]) for name, probe in probes.items()}
            rows.append({"planted": kind or "nothing", **row})
    print(pd.DataFrame(rows).groupby("planted", sort=False).mean().round(3) if rows else "Prepared.")


if __name__ == "__main__":
    main()

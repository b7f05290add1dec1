"""Score the audit's skin type and ITA against fitzpatrick17k's raters, and audit a classifier by skin type."""

import argparse
from pathlib import Path

from common import show, splits
from scipy.stats import spearmanr

import xplain_i2i as xi


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the fitzpatrick17k folder")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    train, test = splits(options.data)
    classifier = xi.Classifier.fit(train, "resnet18.tv_in1k", options.out / "classifier", steps=400, size=96)
    audit = xi.audit(test, classifier, site="atlas", out=options.out / "audit")
    found, rated = audit.measurements, test.metadata["fitzpatrick"].astype(float)
    ita = found["ita"].mask(found["little_skin"])
    estimates = {"skin_type": found["skin_type"], "ITA": ita, "the second team": test.metadata["fitzpatrick_second"]}
    for name, values in estimates.items():
        show({f"{name}: Spearman": spearmanr(values.astype(float), rated, nan_policy="omit")[0]})
        show({f"{name}: given, of all": values.notna().mean(), "of V and VI": values[rated >= 5].notna().mean()})
    print(found[["skin_type"]].assign(ita=ita).groupby(rated).median().round(1).T)
    print(audit)
    rows = audit.findings.query("attribute == 'fitzpatrick' and question == 'fairness'")
    print(rows[["subgroup", "measure", "images", "reference", "effect", "low", "high", "flagged"]].round(2).to_string())


if __name__ == "__main__":
    main()

"""Does the data set tie an attribute to the label?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from statsmodels.regression.linear_model import OLS

from xplain_i2i.auditing.attributes import Attribute
from xplain_i2i.auditing.findings import LEAST_SIZE, Test, estimate, tested_classes
from xplain_i2i.stats import MIN_GROUPS

_MOST_PREDICTED = 10_000
_MOST_WEIGHT = 10


def associations(
    attributes: list[Attribute], labels: np.ndarray, classes: list[str], groups: np.ndarray, sites: np.ndarray | None
) -> list[Test]:
    """How much higher each attribute is in each class than in the rest, within sites if there are any."""
    tests = []
    for attribute in attributes:
        for label in (classes[position] for position in tested_classes(classes)):
            rows = pd.DataFrame({"value": attribute.values, "member": 1.0 * (labels == label), "group": groups})
            test = Test(attribute.name, "dataset", label)
            crude = _contrast(test, attribute, rows.assign(site=0))
            test = crude if sites is None else _contrast(test, attribute, rows.assign(site=sites))
            if (
                sites is not None
                and crude.p < 0.05
                and crude.strength >= 1
                and not (test.p < 0.05 and test.strength >= 1)
            ):
                test = replace(test, note=test.note or "the crude difference fades within sites")
            tests.append(replace(test, crude_effect=crude.effect, crude_low=crude.low, crude_high=crude.high))
    return tests


def _contrast(test: Test, attribute: Attribute, rows: pd.DataFrame) -> Test:
    """A linear model with a term for each site. Unlike an odds ratio, it needs no correction for an empty cell."""
    rows = rows.dropna()
    by_site = rows.groupby("site")[["value", "member"]]
    mixed = by_site.transform("max") > by_site.transform("min")
    usable = rows[mixed["member"]]
    sides = [rows["member"] == 0, rows["member"] == 1] + ([rows["value"] == 0, rows["value"] == 1] * attribute.binary)
    if min(rows.loc[side & mixed.all(axis=1), "group"].nunique() for side in sides) < MIN_GROUPS:
        within = " within sites" * (rows["site"].nunique() > 1)
        return replace(test, images=len(rows), note=f"cannot be estimated: it or the class hardly varies{within}")
    centred = usable[["value", "member"]] - usable.groupby("site")[["value", "member"]].transform("mean")
    plain = OLS(centred["value"].to_numpy(), centred["member"].to_numpy()).fit()
    clustered = plain.get_robustcov_results("cluster", groups=pd.factorize(usable["group"])[0])
    # The clustered error alone is far too small where a rare class never shows a rare attribute.
    error = max(plain.bse[0], clustered.bse[0]) * np.sqrt((len(usable) - 1) / (len(usable) - usable["site"].nunique()))
    freedom = usable.groupby("member")["group"].nunique().min() - 1
    found: Any = estimate(plain.params[0], error, freedom)
    strength = abs(found["effect"]) / attribute.spread / LEAST_SIZE
    return replace(test, **found, strength=strength, images=len(usable), reference=rows["value"][sides[0]].mean())


def predictability(attributes: list[Attribute], labels: np.ndarray, groups: np.ndarray) -> pd.Series:
    """The cross-validated AUROC of these attributes alone for the label, as a mean over classes, with its interval."""
    rows = np.random.default_rng(0).permutation(len(labels))[:_MOST_PREDICTED]
    values = pd.DataFrame({attribute.name: attribute.values[rows] for attribute in attributes})
    values, labels, groups = ((values - values.mean()) / values.std()).fillna(0).to_numpy(), labels[rows], groups[rows]
    aurocs = []
    members = pd.factorize(groups)[0]
    counts = np.random.default_rng(0).poisson(size=(200, members.max() + 1))
    classes = sorted(set(labels))
    for label in (classes[position] for position in tested_classes(classes)):
        member = labels == label
        if min(len(set(groups[member])), len(set(groups[~member]))) >= 2 * MIN_GROUPS:
            model, folds = LogisticRegression(class_weight="balanced"), GroupKFold(5, shuffle=True, random_state=0)
            scores = cross_val_predict(model, values, member, groups=groups, cv=folds, method="decision_function")
            weights = [np.ones(len(rows)), *counts[:, members]]
            aurocs.append([roc_auc_score(member, scores, sample_weight=weight + 1e-9) for weight in weights])
    means = np.mean(aurocs, axis=0) if aurocs else np.full(2, np.nan)
    return pd.Series([means[0], *np.quantile(means[1:], [0.025, 0.975])], ["auroc", "low", "high"])


def balancing_weights(attribute: Attribute, labels: np.ndarray) -> np.ndarray:
    """Weights with a mean of 1, under which the attribute is spread alike in every class."""
    rows = pd.DataFrame({"stratum": attribute.strata(5).fillna(-1), "label": labels})

    def count(*columns: str) -> pd.Series:
        return rows.groupby(list(columns))["label"].transform("size")

    weights = (count("stratum") * count("label") / count("stratum", "label") / len(rows)).clip(upper=_MOST_WEIGHT)
    return (weights / weights.groupby(labels).transform("mean")).to_numpy()

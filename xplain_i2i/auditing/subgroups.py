"""A model's error rates among the images that have more or less of each attribute."""

import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint

from xplain_i2i.auditing.variables import Variable
from xplain_i2i.classifier.selection import finding_classes
from xplain_i2i.data.imageset import ImageSet

COLUMNS = ["attribute", "subgroup", "label", "images", "error_rate", "low", "high"]


def decisions(data: ImageSet, probabilities: pd.DataFrame) -> tuple[list[pd.DataFrame], list[str]]:
    """Set the model's predictions beside the labels, and name the classes for which that cannot be done.

    Each decision is a table of `label` and `prediction`, indexed by position like `probabilities`. Images with one
    label each make one decision, and multi-label images make one for each finding.
    """
    if data.findings is not None:
        known = [name for name in data.findings if name in probabilities]
        unknown = [name for name in data.findings if name not in probabilities]
        return [_of_finding(data.findings[name].astype(float), probabilities[name]) for name in known], unknown
    if data.labels is None:
        return [], []

    labels = pd.Series(data.labels)
    unknown = sorted(set(labels) - set(probabilities.columns))
    if not unknown:
        return [pd.DataFrame({"label": labels, "prediction": probabilities.idxmax(axis=1)})], []
    for name in probabilities:
        if set(data.classes) == set(finding_classes(name)):
            return [_of_finding((labels == name).astype(float), probabilities[name])], []
    return [], unknown


def error_rates(variables: list[Variable], decision: pd.DataFrame, groups: np.ndarray) -> pd.DataFrame:
    """Return each class's error rate with and without each attribute, or in each third of its range."""
    rows = decision.dropna()
    rows = rows.assign(wrong=rows["prediction"] != rows["label"], group=groups[rows.index])
    lines = []
    for variable in variables:
        strata = variable.strata(3)
        names = _subgroup_names(variable, strata)
        for (stratum, label), part in rows.groupby([strata[rows.index], "label"]):
            rate = part["wrong"].mean()
            # Wilson's interval counts each group as one image here, which errs on the wide side.
            group_count = part["group"].nunique()
            low, high = proportion_confint(rate * group_count, group_count, method="wilson")
            lines.append([variable.name, names[int(stratum)], label, len(part), rate, low, high])
    return pd.DataFrame(lines, columns=COLUMNS)


def _of_finding(flags: pd.Series, probabilities: pd.Series) -> pd.DataFrame:
    """`flags` are 1 where the finding is present, 0 where it is absent and NaN where that is not known."""
    class_of = dict(enumerate(finding_classes(probabilities.name)))
    is_predicted = (probabilities > 0.5).astype(int)
    return pd.DataFrame({"label": flags.map(class_of), "prediction": is_predicted.map(class_of)})


def _subgroup_names(variable: Variable, strata: pd.Series) -> list[str]:
    if variable.binary:
        return ["without", "with"]
    return ["low", "middle", "high"] if strata.max() > 1 else ["low", "high"]

"""A model's error rates among the images that have more or less of each attribute."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint

from xplain_i2i.auditing.variables import Variable
from xplain_i2i.classifier.selection import finding_classes
from xplain_i2i.data.imageset import ImageSet

COLUMNS = ["attribute", "subgroup", "label", "images", "error_rate", "low", "high"]


class Decision(NamedTuple):
    """One choice among classes that the model makes for each image. Both tables are indexed by position."""

    table: pd.DataFrame
    """The `label` and the `prediction`."""
    probabilities: pd.DataFrame
    is_finding: bool = False

    @property
    def classes(self) -> list[str]:
        """Those that some image is labelled with."""
        labels = set(self.table["label"])
        return [name for name in self.probabilities if name in labels]


def decisions(data: ImageSet, probabilities: pd.DataFrame) -> tuple[list[Decision], list[str]]:
    """Set the model's predictions beside the labels, and name the classes for which that cannot be done.

    Images with one label each make one decision, and multi-label images make one for each finding.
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
        return [
            Decision(pd.DataFrame({"label": labels, "prediction": probabilities.idxmax(axis=1)}), probabilities)
        ], []
    for name in probabilities:
        if set(data.classes) == set(finding_classes(name)):
            return [_of_finding((labels == name).astype(float), probabilities[name])], []
    return [], unknown


def error_rates(variables: list[Variable], decision: Decision, groups: np.ndarray) -> pd.DataFrame:
    """Return each class's error rate with and without each attribute, or in each third of its range."""
    rows = decision.table.dropna()
    rows = rows.assign(wrong=rows["prediction"] != rows["label"], group=groups[rows.index])
    lines = []
    for variable in variables:
        strata = variable.strata(3)
        names = variable.names_of(strata)
        for (stratum, label), part in rows.groupby([strata[rows.index], "label"]):
            rate = part["wrong"].mean()
            # Wilson's interval counts each group as one image here, which errs on the wide side.
            group_count = part["group"].nunique()
            low, high = proportion_confint(rate * group_count, group_count, method="wilson")
            lines.append([variable.name, names[int(stratum)], label, len(part), rate, low, high])
    return pd.DataFrame(lines, columns=COLUMNS)


def _of_finding(flags: pd.Series, probabilities: pd.Series) -> Decision:
    """`flags` are 1 where the finding is present, 0 where it is absent and NaN where that is not known."""
    absent, present = finding_classes(probabilities.name)
    class_of = {0: absent, 1: present}
    is_predicted = (probabilities > 0.5).astype(int)
    table = pd.DataFrame({"label": flags.map(class_of), "prediction": is_predicted.map(class_of)})
    return Decision(table, pd.DataFrame({absent: 1 - probabilities, present: probabilities}), is_finding=True)

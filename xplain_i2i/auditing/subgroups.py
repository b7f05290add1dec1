"""A model's error rates among the images that have more or less of each attribute."""

import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint

from xplain_i2i.auditing.variables import Variable

COLUMNS = ["attribute", "subgroup", "label", "images", "error_rate", "low", "high"]


def error_rates(
    variables: list[Variable], labels: pd.Series, predictions: pd.Series, groups: np.ndarray
) -> pd.DataFrame:
    """Return each class's error rate with and without each attribute, or in each third of its range.

    The labels and predictions are indexed by position. Only images that have both are counted.
    """
    rows = pd.DataFrame({"label": labels, "prediction": predictions}).dropna()
    rows["wrong"] = rows["prediction"] != rows["label"]
    rows["group"] = groups[rows.index]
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


def _subgroup_names(variable: Variable, strata: pd.Series) -> list[str]:
    if variable.binary:
        return ["without", "with"]
    return ["low", "middle", "high"] if strata.max() > 1 else ["low", "high"]

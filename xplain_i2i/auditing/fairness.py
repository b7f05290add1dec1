"""The fairness question: does the model do worse on some images than on others?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from statsmodels.stats.proportion import confint_proportions_2indep

from xplain_i2i.auditing.dataset import difference_within_strata
from xplain_i2i.auditing.findings import Estimate, Test, tested_classes
from xplain_i2i.auditing.subgroups import Decision
from xplain_i2i.auditing.variables import Variable
from xplain_i2i.stats import MIN_GROUPS

# These were chosen by eye. docs/benchmarks.md gives the rates of true and false flags that result.
MIN_GAP = 0.1  # In a rate, a probability or an AUROC.
MIN_IMAGES = 15  # On each side of a gap. An AUROC needs this many of the class, and as many of the rest.

ALL_CLASSES = "all"
FROM_CLASS_MIX = "this may come from the group's mix of classes, since within a class its scores do not clearly differ"
TOO_SMALL = "too few images to judge"


class _Comparison(NamedTuple):
    name: str
    is_member: pd.Series
    """1 in the subgroup, 0 in what it is set against, and NaN elsewhere."""


def gaps(variables: list[Variable], decision: Decision, groups: np.ndarray) -> list[Test]:
    """Set each subgroup against the other images, by every measure of the model's performance."""
    rows = decision.table.dropna()
    rows = rows.assign(group=groups[rows.index])
    tested = tested_classes(decision.classes)
    tests = []
    for variable in variables:
        for name, is_member in _comparisons(variable):
            compared = rows.assign(member=is_member).dropna()
            test = Test(variable.name, "fairness", ALL_CLASSES, subgroup=name, family=variable.family)
            # Errors are compared within each true class, since groups may differ in how common a hard class is.
            errors = compared.assign(value=compared["prediction"] != compared["label"], stratum=compared["label"])
            of_errors = replace(test, measure="error rate", label=tested[0] if decision.is_finding else ALL_CLASSES)
            tests.append(_gap_in_mean(of_errors, errors))
            for label in tested:
                tests += _gaps_for_class(replace(test, label=label), compared, decision.probabilities[label])
    return tests


def _comparisons(variable: Variable) -> Iterator[_Comparison]:
    strata = variable.strata(3)
    names = variable.names_of(strata)
    if not variable.is_skin_type:
        if strata.nunique() > 1 or variable.binary:
            top = 1 if variable.binary else strata.max()
            yield _Comparison(names[int(top)], strata.map({0: 0.0, top: 1.0}))
        return
    bands = list(enumerate(names))
    if strata.nunique() == 2:  # The first of the two would only mirror the second.
        bands.pop(int(strata.min()))
    for band, name in bands:
        yield _Comparison(name, (strata == band).astype(float).where(strata.notna()))


def _gaps_for_class(test: Test, rows: pd.DataFrame, probabilities: pd.Series) -> list[Test]:
    is_true, is_chosen = rows["label"] == test.label, rows["prediction"] == test.label
    rows = rows.assign(is_true=is_true, score=probabilities[rows.index], stratum=0)
    return [
        _gap_in_mean(replace(test, measure="sensitivity"), rows.assign(value=is_chosen)[is_true]),
        _gap_in_mean(replace(test, measure="specificity"), rows.assign(value=~is_chosen)[~is_true]),
        _gap_in_auroc(replace(test, measure="AUROC"), rows),
        _gap_in_calibration(replace(test, measure="calibration"), rows),
    ]


def _gap_in_calibration(test: Test, rows: pd.DataFrame) -> Test:
    """A model that ignores an attribute is still too low wherever the class is commoner. The note tells that case."""
    gap = _gap_in_mean(test, rows.assign(value=rows["score"] - rows["is_true"]))
    if not gap.strength >= 1:
        return gap
    within_classes = _gap_in_mean(test, rows.assign(value=rows["score"], stratum=rows["is_true"]))
    is_from_model = within_classes.strength >= 1 and within_classes.low * within_classes.high > 0
    return gap if is_from_model else replace(gap, note=FROM_CLASS_MIX)


def _gap_in_mean(test: Test, rows: pd.DataFrame) -> Test:
    test = replace(test, images=int(rows["member"].sum()))
    strata, members = pd.factorize(rows["stratum"])[0], rows["member"].to_numpy(float)
    share_of_members = (np.bincount(strata, members) / np.bincount(strata))[strata]
    rows = rows[(share_of_members > 0) & (share_of_members < 1)]
    if not _are_enough(rows, ["member"]):
        return test.without_estimate(TOO_SMALL)
    test = replace(test, reference=rows["value"].to_numpy(float)[rows["member"] == 0].mean())
    estimate = difference_within_strata(rows)
    return test.with_estimate(_for_rates(estimate, rows) if rows["value"].dtype == bool else estimate, MIN_GAP)


def _for_rates(estimate: Estimate, rows: pd.DataFrame) -> Estimate:
    """A rate of 0 or 1 shows no spread, though it is not certain. Newcombe's interval then sets the least width."""
    rest, own = (side for _, side in rows.groupby("member")["value"])
    low, high = estimate.low, estimate.high
    if own.nunique() == 1 or rest.nunique() == 1:
        bounds = confint_proportions_2indep(own.sum(), len(own), rest.sum(), len(rest), method="newcomb")
        below, above = np.array(bounds) - (own.mean() - rest.mean())
        low, high = np.minimum(low, estimate.effect + below), np.maximum(high, estimate.effect + above)
    return estimate._replace(low=float(np.maximum(low, -1)), high=float(np.minimum(high, 1)))


def _gap_in_auroc(test: Test, rows: pd.DataFrame) -> Test:
    """The error is DeLong's, with each group's influences summed before they are squared."""
    test = replace(test, images=int(rows["member"].sum()))
    if not _are_enough(rows, ["member", "is_true"]):
        return test.without_estimate(TOO_SMALL)
    (rest, on_rest), (own, on_own) = (auroc_with_influences(side) for _, side in rows.groupby("member"))
    by_group = pd.concat([on_own, -on_rest]).groupby(rows["group"]).sum()
    fewest_groups = rows.groupby(["member", "is_true"])["group"].nunique().min()
    estimate = Estimate.from_error(own - rest, float(np.sqrt(np.square(by_group).sum())), fewest_groups - 1)
    return replace(test, reference=rest).with_estimate(estimate, MIN_GAP)


def auroc_with_influences(rows: pd.DataFrame) -> tuple[float, pd.Series]:
    """Return the AUROC of `score` for `is_true`, and how far each row moves it."""
    is_true = rows["is_true"]
    own_count = is_true.groupby(is_true).transform("size")
    others_below = rankdata(rows["score"]) - rows.groupby("is_true")["score"].rank()
    share_below = others_below / (len(rows) - own_count)
    share_in_order = share_below.where(is_true, 1 - share_below)
    auroc = float(share_in_order[is_true].mean())
    return auroc, (share_in_order - auroc) / own_count


def _are_enough(rows: pd.DataFrame, flags: list[str]) -> bool:
    """Tell whether every combination of these flags has enough images, from enough groups."""
    combinations = sum(2**place * rows[flag].to_numpy(int) for place, flag in enumerate(flags))
    groups = [rows["group"].to_numpy()[combinations == number] for number in range(2 ** len(flags))]
    return all(len(own) >= MIN_IMAGES and len(set(own)) >= MIN_GROUPS for own in groups)

"""The table of tests that all three questions fill."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np
import pandas as pd
from scipy import stats

FALSE_DISCOVERY_RATE = 0.05
LEAST_SIZE = 0.25
"""The smallest difference that matters, in standard deviations of the attribute."""


@dataclass(frozen=True)
class Test:
    attribute: str
    question: str
    label: str
    """The class that the effect is about, against all the others."""
    effect: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    strength: float = np.nan
    """The effect's size as a multiple of the smallest that matters."""
    images: int = 0
    reference: float = np.nan
    """What the effect is set against: the other classes' mean, the control edits' effect, or the mean before."""
    crude_effect: float = np.nan
    crude_low: float = np.nan
    crude_high: float = np.nan
    note: str = ""


def estimate(effect: float, error: float, freedom: float) -> dict[str, float]:
    """The effect with its 95% interval and p-value."""
    reach = stats.t.ppf(0.975, freedom) * error
    p = 2 * stats.t.sf(abs(effect) / max(error, 1e-12), freedom)
    return {"effect": effect, "low": effect - reach, "high": effect + reach, "p": p}


def mean_estimate(values: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """Of a mean, with an error that allows for the groups."""
    sums = pd.Series(values - values.mean()).groupby(groups).sum().to_numpy()
    error = np.sqrt(np.square(sums).sum() * len(sums) / (len(sums) - 1)) / len(values)
    return estimate(float(values.mean()), float(error), len(sums) - 1)


def tested_classes(classes: Sequence[str]) -> list[int]:
    """With two classes, the first's tests would only mirror the second's."""
    return [1] if len(classes) == 2 else list(range(len(classes)))


def judged(tests: Sequence[Test]) -> pd.DataFrame:
    """Control false discoveries within each question, and flag what is both real and large. Strongest first."""
    table = pd.DataFrame([asdict(test) for test in tests], columns=[field.name for field in fields(Test)])
    table["q"] = np.nan
    for _, p in table["p"].dropna().astype(float).groupby(table["question"]):
        table.loc[p.index, "q"] = stats.false_discovery_control(p)
    table["flagged"] = ((table["q"] < FALSE_DISCOVERY_RATE) & (table["strength"] >= 1)).astype(bool)
    first = ["attribute", "question", "label", "effect", "low", "high", "flagged", "strength", "p", "q"]
    table = table[[*first, *table.columns.drop(first)]]
    return table.sort_values(["flagged", "strength"], ascending=False, kind="stable", ignore_index=True)

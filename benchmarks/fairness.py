"""How often the fairness question flags a planted gap, and how often it flags a fair model.

The images are made up. Each has a named group, a skin type and eleven measured attributes, as in an audit of skin.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm

from xplain_i2i.auditing import fairness
from xplain_i2i.auditing.findings import findings_table
from xplain_i2i.auditing.subgroups import Decision
from xplain_i2i.auditing.variables import Variable

GROUP_SIZE = 150
FIRST_SEED = 1000


def flags(seed, usual_error, gap):
    """Return the attributes that are flagged when one group's error rate is higher by the gap."""
    rng, count = np.random.default_rng(seed), 2 * GROUP_SIZE
    in_group, is_ill = np.arange(count) % 2, rng.random(count) < 0.4
    scores = rng.normal(size=count) + np.where(is_ill, 1, -1) * norm.ppf(1 - usual_error - gap * in_group)
    probabilities = pd.DataFrame({"well": expit(-2 * scores), "ill": expit(2 * scores)})
    table = pd.DataFrame({"label": np.where(is_ill, "ill", "well"), "prediction": probabilities.idxmax(axis=1)})
    variables = [
        Variable("group", in_group.astype(float), binary=True, was_named=True),
        Variable("skin_type", rng.uniform(1, 6, count), binary=False, is_skin_type=True),
        *(Variable(f"artifact {number}", (rng.random(count) < 0.3).astype(float), binary=True) for number in range(4)),
        *(Variable(f"tone {number}", rng.normal(size=count), binary=False) for number in range(7)),
    ]
    findings = findings_table(fairness.gaps(variables, Decision(table, probabilities), np.arange(count)))
    return set(findings.loc[findings["flagged"], "attribute"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    print(f"a fair model gets any flag: {np.mean([bool(flags(seed, 0.2, 0)) for seed in seeds]):.0%}")
    for usual_error in (0.1, 0.25):
        found = np.mean(["group" in flags(seed, usual_error, 0.2) for seed in seeds])
        print(f"errors of {usual_error:.0%} against {usual_error + 0.2:.0%} are flagged: {found:.0%}", flush=True)


if __name__ == "__main__":
    main()

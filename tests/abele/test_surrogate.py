import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xplain_i2i.abele.short_trees import best_tree
from xplain_i2i.abele.surrogate import Measured, fit_surrogate


def codes_from_the_origin(rng, count, latents):
    return np.vstack([np.zeros(latents), rng.normal(size=(count - 1, latents))])


def test_the_rule_bounds_the_measure_that_the_model_reads_and_not_one_that_no_code_predicts():
    rng = np.random.default_rng(0)
    codes = codes_from_the_origin(rng, 250, 6)
    log_area = 0.4 * np.tanh(codes.sum(1) / 3)
    other = 1 / (1 + np.exp(-30 * (log_area - np.log(1.2))))
    changes = np.column_stack([codes[:, 0], log_area, rng.normal(size=250)])
    measured = Measured(codes, changes, ["lightness", "area", "noise"], ["change", "ratio", "change"])
    fit = fit_surrogate(codes, np.stack([1 - other, other], 1), rng.normal(size=(500, 6)), ["a", "b"], measured)
    (condition,) = fit.surrogate.rules()[0].conditions
    assert (fit.surrogate.names, condition.above) == (["area"], False)
    assert np.exp(condition.threshold) == pytest.approx(1.2, abs=0.05)
    assert repr(condition) == f"area ≤ {np.exp(condition.threshold):.2f}×"


def test_the_tree_finds_two_splits_that_help_only_together():
    positions = np.random.default_rng(0).normal(size=(2000, 5))
    tree = best_tree(positions, ((positions[:, 1] > 0) != (positions[:, 3] > 0)).astype(float), depth=2)
    assert {tree.feature, tree.low.feature, tree.high.feature} == {1, 3}
    assert (tree.low.low, tree.low.high, tree.high.low, tree.high.high) == (False, True, True, False)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(1, 80), st.integers(2, 6))
def test_the_rules_are_the_tree_and_those_that_are_shown_are_short(seed, count, classes):
    rng = np.random.default_rng(seed)
    codes, probabilities = codes_from_the_origin(rng, count, 5), rng.dirichlet(np.ones(classes), count)
    measured = Measured(codes, codes, list("vwxyz"), ["change"] * 5)
    fit = fit_surrogate(codes, probabilities, rng.normal(size=(200, 5)), list("abcdef")[:classes], measured)
    tree, points = fit.surrogate, rng.normal(size=(100, 5))
    covered = np.array([rule.covers(points) for rule in tree.rules()])
    assert (covered.sum(0) == 1).all()
    assert [tree.rules()[index].outcome for index in covered.argmax(0)] == list(tree.predict(points))
    (own,) = [rule for rule in tree.rules() if not rule.broken]
    assert own.outcome == "abcdef"[probabilities[0].argmax()] and len(own.conditions) <= 3
    assert all(rule.broken and len(rule.conditions) <= 3 for rule in fit.counterfactual_rules)

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xplain_i2i.abele.surrogate import fit_surrogate


def test_the_tree_finds_an_oblique_boundary():
    rng = np.random.default_rng(0)
    codes, normal = np.vstack([np.zeros(12), rng.normal(size=(250, 12))]), np.ones(12) / 12**0.5
    other = 1 / (1 + np.exp(-3 * (codes @ normal - 0.5)))
    rule = fit_surrogate(codes, np.stack([1 - other, other], 1), rng.normal(size=(500, 12)), ["a", "b"]).rules()[0]
    (condition,) = rule.conditions
    assert (rule.outcome, condition.name, condition.above) == ("a", "toward b", False)
    assert condition.direction @ normal > 0.99 and condition.threshold == pytest.approx(0.5, abs=0.1)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(1, 80), st.integers(2, 6))
def test_the_rules_are_the_tree(seed, count, classes):
    rng = np.random.default_rng(seed)
    codes, probabilities = rng.normal(size=(count, 5)), rng.dirichlet(np.ones(classes), count)
    tree = fit_surrogate(codes, probabilities, rng.normal(size=(200, 5)), list("abcdef")[:classes])
    points = rng.normal(size=(100, 5))
    covered = np.array([rule.covers(points) for rule in tree.rules()])
    assert (covered.sum(0) == 1).all()
    assert [tree.rules()[index].outcome for index in covered.argmax(0)] == list(tree.predict(points))
    assert tree.predict(codes[0])[0] == "abcdef"[probabilities[0].argmax()]

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from xplain_i2i.results.rules import LEAF, Surrogate

LATENTS = 3
quarters = st.integers(-8, 8).map(lambda number: number / 4)  # Exact in binary, so points land on thresholds.


@st.composite
def surrogates(draw):
    children = [[LEAF, LEAF]]
    for _ in range(draw(st.integers(0, 8))):
        leaf = draw(st.sampled_from([node for node, pair in enumerate(children) if pair[0] == LEAF]))
        children[leaf] = [len(children), len(children) + 1]
        children += [[LEAF, LEAF], [LEAF, LEAF]]
    count = len(children)
    return Surrogate(
        ["a", "b", "c"],
        draw(arrays(float, LATENTS, elements=quarters)),
        ["toward b", "toward c"],
        draw(arrays(float, (2, LATENTS), elements=quarters)),
        draw(arrays(int, count, elements=st.integers(0, 1))),
        draw(arrays(float, count, elements=quarters, fill=st.nothing())),
        np.array(children),
        draw(arrays(int, count, elements=st.integers(0, 2))),
        curve=None,
        units=["latent"] * 2,
    )


@given(surrogates(), arrays(float, (30, LATENTS), elements=quarters, fill=st.nothing()))
def test_every_code_meets_one_rule_and_it_names_the_trees_class(surrogate, codes):
    rules = surrogate.rules()
    covered = np.array([rule.covers(codes) for rule in rules])
    assert (covered.sum(0) == 1).all()
    assert [rules[index].outcome for index in covered.argmax(0)] == surrogate.predict(codes).tolist()
    for rule in rules:
        assert rule.covers(surrogate.origin)[0] == (not rule.broken)
        assert len({(condition.name, condition.above) for condition in rule.conditions}) == len(rule.conditions)

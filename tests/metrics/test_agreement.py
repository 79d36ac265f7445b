import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from mvmc_dask.errors import InputError
from mvmc_dask.metrics import ari, contingency, jaccard, matched_nmi, nmi, shuffled

labelings = st.lists(st.tuples(st.integers(0, 4), st.integers(-2, 2)), min_size=2, max_size=60).map(
    lambda pairs: np.array(pairs).T
)


@given(labelings)
def test_nmi_and_ari_equal_scikit_learn(pair):
    table = contingency(*pair)
    assert nmi(table) == pytest.approx(normalized_mutual_info_score(*pair), abs=1e-12)
    assert ari(table) == pytest.approx(adjusted_rand_score(*pair), abs=1e-12)


@given(labelings)
def test_jaccard_equals_a_count_of_pairs(pair):
    first, second = (np.triu(labels[:, None] == labels, 1) for labels in pair)
    either = (first | second).sum()
    assert jaccard(contingency(*pair)) == pytest.approx(
        (first & second).sum() / either if either else 1
    )


def test_counts_of_billions_do_not_overflow():
    table = np.array([[3, 1], [1, 3]]) * 2_000_000_000
    assert ari(table) == pytest.approx(0.25)
    assert jaccard(table) == pytest.approx(20 / 44)


@pytest.mark.parametrize("measure", [nmi, jaccard])
def test_chance_is_what_shuffling_the_labels_gives(measure):
    rng = np.random.default_rng(0)
    labels = rng.choice(8, 60, p=np.arange(1, 9) / 36)
    by_hand = np.mean([measure(contingency(labels, rng.permutation(labels))) for _ in range(300)])
    assert shuffled(measure, contingency(labels, labels)) == pytest.approx(by_hand, rel=0.1)


def test_matching_is_one_to_one():
    a, b = np.repeat([0, 1, 2], 4), np.tile(["x", "y"], 6)
    assert matched_nmi(np.c_[b == "x", a], {"a": a, "b": b}) == pytest.approx([1, 1])
    assert matched_nmi(np.c_[a, a], np.c_[a, b]) == pytest.approx([1, 0])
    assert matched_nmi(a, {"b": b, "a": a}) == pytest.approx([0, 1])


def test_labelings_of_different_lengths_are_refused():
    with pytest.raises(InputError, match="3 and 2 entries"):
        contingency([0, 1, 1], [0, 1])

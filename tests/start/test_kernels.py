from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, mutual_info_score

from mvmc_dask.basis.spectrum import whitened
from mvmc_dask.start.additive import Clusterings, Problem
from mvmc_dask.start.kmeans import kmeans
from mvmc_dask.start.merit import BALANCE, PRICE, SURCHARGE, merit_of
from mvmc_dask.start.moves import ENTROPY_WORTH, merged

SEEDS = st.integers(0, 10**6)


def random_case(seed, n_given=0):
    rng = np.random.default_rng(seed)
    labels = np.array([rng.permutation(np.arange(90) % count) for count in (3, 4)])
    rows = 0.9 * whitened(rng.normal(size=(90, 5)) + labels[0][:, None])
    return Problem(rows, [3, 4], whitened(rng.normal(size=(90, n_given)))), labels, rng


def log_det_of_noise(problem, *labelings):
    design = np.hstack([np.eye(labels.max() + 1)[labels] for labels in labelings])
    left = problem.rows - design @ np.linalg.lstsq(design, problem.rows, rcond=None)[0]
    return np.linalg.slogdet(left.T @ left / len(left) + problem.ridge)[1]


def test_kmeans_finds_blobs():
    rows, truth = make_blobs(300, 10, centers=6, random_state=0)
    assert adjusted_rand_score(truth, kmeans(rows, 6, np.random.default_rng(0))) == 1


def test_kmeans_leaves_no_cluster_empty():
    rows = np.repeat(np.eye(2), 5, axis=0)
    assert set(kmeans(rows, 5, np.random.default_rng(0))) == set(range(5))


@given(SEEDS)
def test_moments_follow_the_rows_that_move(seed):
    problem, labels, rng = random_case(seed, n_given=2)
    found = Clusterings(problem, labels)
    found.relabel(1, rng.permutation(labels[1]))
    found.refine(2, pressure=1.0)
    np.testing.assert_allclose(
        found.moments, Clusterings(problem, found.labels).moments, atol=1e-12
    )


@given(SEEDS)
def test_the_merit_is_its_formula(seed):
    problem, labels, _ = random_case(seed)
    entropies = [entropy(np.bincount(each)) for each in labels]
    shared = mutual_info_score(*labels)
    expected = -log_det_of_noise(problem, *labels) / 2 + BALANCE * sum(entropies)
    expected -= shared * (PRICE + SURCHARGE * (shared / min(entropies)) ** 2)
    assert merit_of(Clusterings(problem, labels)) == pytest.approx(expected, abs=1e-6)


@given(SEEDS)
def test_merging_is_greedy_in_the_merit(seed):
    problem, _, rng = random_case(seed)
    pieces = expected = np.unique(rng.integers(7, size=90), return_inverse=True)[1]

    def cost(labels):
        return log_det_of_noise(problem, labels) / 2 - ENTROPY_WORTH * entropy(np.bincount(labels))

    while len(names := np.unique(expected)) > 3:
        joined = (np.where(expected == b, a, expected) for a, b in combinations(names, 2))
        expected = min(joined, key=cost)
    assert adjusted_rand_score(expected, merged(problem.rows, pieces, 3, problem.ridge)) == 1

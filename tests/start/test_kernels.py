from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, mutual_info_score

from mvmc_dask.basis.spectrum import whitened
from mvmc_dask.start.additive import Clusterings, Edges, Problem
from mvmc_dask.start.kmeans import kmeans
from mvmc_dask.start.merit import (
    AGREEMENT,
    BALANCE,
    CAP_FOR_SHARE,
    LEAST_CAP,
    PRICE,
    SURCHARGE,
    merit_of,
)
from mvmc_dask.start.moves import ENTROPY_WORTH, merged
from mvmc_dask.start.voting import vote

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


@given(SEEDS)
def test_rows_shared_out_wholly_are_as_if_relabelled(seed):
    problem, labels, rng = random_case(seed, n_given=1)
    found, other = Clusterings(problem, labels), rng.permutation(labels[1])
    assert found.share_out(1, np.eye(4)[other]) == np.sum(other != labels[1])
    expected = Clusterings(problem, np.array([labels[0], other]))
    np.testing.assert_allclose(found.moments, expected.moments, atol=1e-12)


def test_a_few_far_rows_gain_no_more_than_the_cap():
    labels = (np.arange(1000) < 12).astype(np.intp)
    rows = 0.98 * whitened(np.random.default_rng(0).normal(size=(1000, 4)) + 50 * labels[:, None])
    problem, cap = Problem(rows, [2], rows[:, :0]), LEAST_CAP + CAP_FOR_SHARE * 0.012
    assert -log_det_of_noise(problem, labels) / 2 > 3 * cap
    merit = merit_of(Clusterings(problem, labels[None]))
    assert merit == pytest.approx(cap + BALANCE * entropy([12, 988]), abs=1e-6)


def test_a_clustering_that_one_of_two_graphs_bears_out_gets_nearly_full_credit():
    problem, labels, rng = random_case(0)
    problem, labels = replace(problem, counts=[3]), labels[:1]
    chain = np.argsort(labels[0]).reshape(3, -1)
    within = Edges(chain[:, :-1].ravel(), chain[:, 1:].ravel(), np.full(87, 1 / 87), 1.0)
    unrelated = Edges(*rng.integers(90, size=(2, 5000)), np.full(5000, 1 / 5000), 1.0)

    def credit(*graphs):
        merit = merit_of(Clusterings(replace(problem, graphs=graphs), labels))
        return (merit - merit_of(Clusterings(problem, labels))) / (AGREEMENT * np.log(3))

    assert credit(unrelated) == pytest.approx(0, abs=0.05)
    assert credit(within, unrelated) == pytest.approx(1, abs=0.01)


def test_the_own_pull_is_the_lead_of_a_row_that_would_have_none_if_left_out():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    rows = whitened(rng.normal(size=(200, 20)) + 0.4 * labels[:, None])

    def lead(i, kept):
        centres = np.array([rows[kept & (labels == c)].mean(axis=0) for c in (0, 1)])
        left, away = (rows - centres[labels])[kept], rows[i] - centres
        distances = np.diag(away @ np.linalg.solve(left.T @ left / len(left), away.T))
        return (distances[1 - labels[i]] - distances[labels[i]]) / 2

    fitted = [lead(i, labels >= 0) for i in range(200)]
    left_out = [lead(i, np.arange(200) != i) for i in range(200)]
    found = Clusterings(Problem(rows, [2], rows[:, :0]), labels[None])
    centres, noise, _ = found.discriminant(0)
    pull = found._own_pull(0, centres @ np.linalg.solve(noise, centres.T))
    assert pull[0, 1] == pytest.approx(np.polyfit(left_out, fitted, 1)[1], rel=0.2)


def test_a_vote_mends_errors_that_the_voters_do_not_share():
    truth = np.array([np.arange(120) % 3, np.arange(120) // 30])
    counts = np.array([[3], [4]])
    voters = [np.where(np.arange(120) // 8 == v, truth + 1, truth) % counts for v in range(4)]
    voters[1] = ((voters[1] + 2) % counts)[::-1]  # other numbers, in another order
    np.testing.assert_array_equal(vote([(0.0, labels) for labels in voters], [3, 4]), truth)
    far_behind = [(0.0, voters[0]), *((-3.0, labels) for labels in voters[1:])]
    np.testing.assert_array_equal(vote(far_behind, [3, 4]), voters[0])

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvmc_dask import MVMC
from mvmc_dask.datasets import PLANTED, figure_one
from mvmc_dask.graph import laplacian_of
from mvmc_dask.metrics import matched_nmi
from mvmc_dask.solver import Penalties, Readout, largest_entry, multiplicative_step, sweep_rows


@pytest.mark.parametrize("case", ["figure 1", "mixed", "weak", "unbalanced", "nuisance"])
def test_the_objective_falls_with_no_sweep_undone(case):
    views, truth = figure_one() if case == "figure 1" else PLANTED[case].draw()
    model = MVMC([labels.max() + 1 for labels in truth.values()], random_state=0).fit(views)
    solution = model.result_.model.solution
    assert solution.settled
    assert solution.attempts == model.n_iter_ > 1
    assert (np.diff(model.objective_) <= 0).all()


def planted_features(n=600):
    views, truth = replace(PLANTED["mixed"], n_samples=n).draw()
    stacked = np.hstack(list(views.values()))
    vectors = np.linalg.svd(stacked - stacked.mean(axis=0), full_matrices=False)[0]
    return np.sqrt(n) * vectors[:, :5], np.column_stack(list(truth.values()))


def test_sweeps_repair_a_start_with_half_of_its_labels_scrambled():
    features, truth = planted_features()
    rng = np.random.default_rng(0)
    start = np.where(rng.random(truth.shape) < 0.5, rng.permutation(truth), truth)
    swept = sweep_rows(features, laplacian_of({"x": features}), start, [4, 3], Penalties())
    assert matched_nmi(swept.labels, truth).min() > 0.98


def test_renumbering_a_solution_renumbers_what_it_predicts():
    features, truth = planted_features()
    swept = sweep_rows(features, laplacian_of({"x": features}), truth, [4, 3], Penalties())
    new = [np.array([2, 0, 1]), np.array([1, 3, 0, 2])]
    before = Readout.of(swept.solution).labels(features)
    after = Readout.of(swept.solution.relabelled([1, 0], new)).labels(features)
    np.testing.assert_array_equal(
        after, np.column_stack([new[0][before[:, 1]], new[1][before[:, 0]]])
    )


@given(
    st.integers(0, 10**6),
    st.lists(st.integers(2, 9), min_size=1, max_size=3),
    st.sampled_from([0, 1, 10, 1000]),
    st.sampled_from([0, 5, 1000]),
)
def test_on_any_rows_j_never_rises_and_no_cluster_empties(seed, counts, lambda1, lambda2):
    rng = np.random.default_rng(seed)
    features = rng.standard_t(3, (30, rng.integers(1, 6)))
    start = np.column_stack([rng.permutation(30) % count for count in counts])
    graph = laplacian_of({"x": features})
    swept = sweep_rows(features, graph, start, counts, Penalties(lambda1, lambda2), max_iter=15)
    assert (np.diff(swept.objective) <= 0).all()
    assert [len(np.unique(column)) for column in swept.labels.T] == counts


@given(st.integers(0, 10**6))
def test_the_multiplicative_rule_lowers_the_error_and_stays_non_negative(seed):
    rng = np.random.default_rng(seed)
    data, basis, before = rng.normal(size=(20, 6)), rng.normal(size=(3, 6)), rng.random((20, 3))
    after = multiplicative_step(before, data @ basis.T, basis @ basis.T)
    assert after.min() >= 0
    assert np.linalg.norm(data - after @ basis) < np.linalg.norm(data - before @ basis)


def test_a_cluster_that_is_nobodys_largest_entry_gets_its_keenest_row():
    memberships = np.array([[9, 0, 1], [9, 0, 5], [0, 9, 8], [9, 0, 2]])
    assert largest_entry(memberships).tolist() == [0, 2, 1, 0]

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.decomposition import PCA

from mvmc_dask.basis import SCALINGS, directions_needed, fit_view
from mvmc_dask.basis.spectrum import chance_variance
from mvmc_dask.errors import InputError


def low_rank(n_rows=300, n_features=12, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(n_rows, 3)) * [5, 3, 2] @ rng.normal(size=(3, n_features))
    return signal + rng.normal(size=signal.shape)


def word_counts(n_rows=200, n_features=400):
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(0.2, 0.3, (3, n_features))[rng.integers(3, size=n_rows)])


def assert_same_scores(found, expected, atol=1e-6):
    """Up to the sign of each column, with the first at variance 1."""
    expected = expected / expected[:, 0].std()
    np.testing.assert_allclose(found * np.sign((found * expected).sum(0)), expected, atol=atol)


@pytest.mark.parametrize("shape", [(300, 12), (40, 500), (1200, 1300)], ids=str)
def test_scores_are_principal_components_of_the_balanced_view(shape):
    view = low_rank(*shape)
    scaled = view / np.hypot(view.std(0), np.median(view.std(0)) / 2)
    basis = fit_view(view, 3, {"clip": False}, 0)
    assert_same_scores(basis.project(view), PCA(3, random_state=0).fit_transform(scaled), 1e-5)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_sparse_counts_get_tfidf_however_they_are_stored(form):
    counts = word_counts()
    rows = np.log1p(counts) * np.log(201 / (1 + (counts > 0).sum(0)))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    basis = fit_view(form(counts), 2, None, 0)
    assert basis.choice["method"] == "tfidf"
    assert_same_scores(basis.project(form(counts)), PCA(2, svd_solver="full").fit_transform(rows))


@given(st.integers(-150, 150), st.sampled_from([0, 1e6]), st.integers(1, 299))
def test_units_offsets_and_chunks_do_not_matter(exponent, offset, cut):
    view = (low_rank() + offset) * 10.0**exponent
    basis = fit_view(view, 3, None, 0)
    scores = np.vstack([basis.project(view[:cut]), basis.project(view[cut:])])
    assert_same_scores(scores, fit_view(low_rank(), 3, None, 0).project(low_rank()))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32])
@pytest.mark.parametrize(
    "view", [np.abs(low_rank()).round() % 5, word_counts()], ids=["dense", "words"]
)
def test_any_number_type_gives_the_same_scores_and_is_left_unchanged(view, dtype):
    view = view.astype(dtype)
    before, wide = view.copy(), view.astype(float)
    assert_same_scores(
        fit_view(view, 2, None, 0).project(view), fit_view(wide, 2, None, 0).project(wide)
    )
    np.testing.assert_array_equal(view, before)


def test_gaps_take_the_mean_and_empty_rows_lack_the_view():
    view = low_rank()
    view[:, 3], view[5], view[7, 0] = np.nan, np.nan, np.nan
    basis = fit_view(view, 3, None, 0)
    scores = basis.project(view)
    assert np.flatnonzero(np.isnan(scores).any(axis=1)).tolist() == [5]
    view[7, 0] = np.nanmean(view[:, 0])
    np.testing.assert_allclose(basis.project(view)[7], scores[7])


def test_a_sparse_row_with_a_nan_lacks_the_view():
    counts = word_counts().astype(float)
    counts[4] = 0
    counts[4, 0] = np.nan
    scores = fit_view(csr_array(counts), 2, None, 0).project(csr_array(counts))
    assert np.flatnonzero(np.isnan(scores[:, 0])).tolist() == [4]


@pytest.mark.parametrize("rounded", [False, True])
def test_zero_rows_are_missing_only_where_zeros_are_otherwise_unknown(rounded):
    view = low_rank().round() if rounded else low_rank()
    view[:15] = 0
    assert np.isnan(fit_view(view, 3, None, 0).project(view)[:15]).all() != rounded


def test_far_cells_are_clipped_and_reported():
    clean = low_rank(2000)
    dirty = np.where(np.random.default_rng(1).random(clean.shape) < 0.01, 999, clean)
    basis = fit_view(dirty, 1, None, 0)
    expected = fit_view(clean, 1, None, 0).project(clean)
    assert abs(np.corrcoef(basis.project(dirty).T, expected.T)[0, 1]) > 0.95
    assert any("clipped" in note for note in basis.notes)


def test_skewed_counts_are_logged_and_the_choice_can_be_pinned():
    counts = np.random.default_rng(0).poisson(np.exp(low_rank() / 5))
    choice = json.loads(json.dumps(fit_view(counts, 3, None, 0).choice))
    assert choice["log"]
    assert not fit_view(counts % 3, 3, None, 0).choice["log"]
    assert fit_view(counts % 3, 3, choice, 0).choice == choice


def test_a_flooding_row_counts_once():
    view = low_rank()
    flooded = np.vstack([view, np.repeat(view[:1], 300, axis=0)])
    assert_same_scores(
        fit_view(flooded, 3, None, 0).project(view), fit_view(view, 3, None, 0).project(view)
    )


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("value", [0, 0.1, np.nan])
def test_a_constant_view_has_no_scores(scaling, value):
    view = np.full((30, 4), value)
    assert fit_view(view, 3, scaling, 0).project(view).shape == (30, 0)


@pytest.mark.parametrize("scaling", ["minmax", "log", "tfidf", {"clip": 3}, {"colour": True}])
def test_a_scaling_that_cannot_be_used_is_refused(scaling):
    with pytest.raises(InputError, match="scaling"):
        fit_view(low_rank(), 3, scaling, 0)


def test_a_power_step_over_all_rows_sharpens_a_wide_view():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(3000, 1))
    view = 0.12 * hidden * rng.choice([-1, 1], 600) + rng.normal(size=(3000, 600))
    rough = fit_view(view[:100], 4, None, 0)
    sharp = rough.refined(rough.moments(view[:1000]) + rough.moments(view[1000:]), 3000)
    before, after = (
        abs(np.corrcoef(b.project(view)[:, 0], hidden[:, 0])[0, 1]) for b in (rough, sharp)
    )
    assert after > max(before + 0.03, 0.9)
    assert sharp.project(view).mean(axis=0) == pytest.approx(0, abs=1e-9)


def test_the_chance_variance_is_what_independent_features_reach():
    spreads = np.linspace(0.5, 1, 300)
    noise = np.random.default_rng(0).normal(size=(500, 300)) * spreads
    reached = np.linalg.norm(noise, 2) ** 2 / 500
    assert chance_variance(spreads**2, 500) == pytest.approx(reached, rel=0.04)


def test_more_clusters_keep_more_directions_up_to_a_cap():
    widths = [directions_needed(counts, 0) for counts in ([2], [20, 4], [10] * 12, [10] * 24)]
    assert widths[0] < widths[1] < widths[2] == widths[3]

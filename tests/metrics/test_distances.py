import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score

from mvmc_dask.errors import InputError
from mvmc_dask.metrics import separation


def naive(rows, labels):
    distances, together = cdist(rows, rows), labels[:, None] == labels
    dunn = distances[~together].min() / distances[together].max()
    return silhouette_score(distances, labels, metric="precomputed"), dunn


@given(st.integers(0, 999), st.integers(7, 80), st.integers(2, 6), st.sampled_from([0, 1e8]))
def test_scores_equal_the_definitions(seed, n_rows, n_clusters, offset):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n_rows, 3)) + offset
    labels = np.r_[np.arange(n_clusters), rng.integers(n_clusters, size=n_rows - n_clusters)]
    scores = separation(rows, labels)
    assert (*scores.silhouette, *scores.dunn) == pytest.approx(naive(rows, labels), abs=1e-7)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_many_slabs_and_several_labelings_of_counts(form):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=(1500, 2))
    rows = rng.poisson(1 + 40 * (labels[:, :1] == np.arange(12) % 3)).astype(np.uint8)
    scores = separation(form(rows), labels)
    expected = [naive(rows, column) for column in labels.T]
    assert np.c_[scores.silhouette, scores.dunn] == pytest.approx(np.array(expected))


def test_one_cluster_has_no_score_and_point_clusters_an_infinite_dunn():
    scores = separation(np.array([[0.0], [0], [2], [2]]), [[0, 0], [0, 0], [0, 1], [0, 1]])
    np.testing.assert_equal([scores.silhouette, scores.dunn], [[np.nan, 1], [np.nan, np.inf]])


def test_too_few_labels_are_refused():
    with pytest.raises(InputError, match="2 labels for 3 rows"):
        separation(np.eye(3), [0, 1])

import numpy as np
import pytest
from sklearn.cluster import KMeans

from mvmc_dask import MVMC, evaluate
from mvmc_dask.datasets import Planted
from mvmc_dask.metrics import Evaluation, assess_support


def k_means(rows, n_clusters):
    return KMeans(n_clusters, n_init=2, random_state=0).fit_predict(rows)


def grades(rows, *labelings):
    return [support.grade for support in assess_support(rows, np.column_stack(labelings))]


def blobs(*labelings, length=6):
    centres = np.hstack([np.eye(labels.max() + 1)[labels] for labels in labelings])
    return length * centres + np.random.default_rng(1).standard_normal(centres.shape)


@pytest.mark.parametrize("draw", ["standard_normal", "random"])
def test_labels_fitted_to_structureless_rows_are_rarely_real(draw):
    found = []
    for shape in (40, 2), (40, 20), (150, 30), (1500, 1), (1500, 3):
        for n_clusters in range(2, 8):
            rows = getattr(np.random.default_rng([n_clusters, *shape]), draw)(size=shape)
            rows *= np.linspace(1, 2, shape[1])
            found += grades(rows, k_means(rows, n_clusters))
    assert found.count("real") <= 0.05 * len(found)
    assert found.count("unsupported") >= 0.85 * len(found)


@pytest.mark.parametrize("n_rows", [120, 3000])
def test_planted_groupings_are_real_and_stable(n_rows):
    rng = np.random.default_rng(0)
    labels = np.c_[rng.integers(4, size=n_rows), rng.integers(3, size=n_rows)]
    for support in assess_support(blobs(*labels.T), labels):
        assert support.supported
        assert support.stability > 0.95


def test_correlated_groupings_and_a_rare_cluster_are_real():
    rng = np.random.default_rng(0)
    first = rng.integers(3, size=5000)
    second = np.where(rng.random(5000) < 0.6, first, rng.integers(3, size=5000))
    rare = (np.arange(5000) < 15).astype(int)
    assert grades(blobs(first, second, rare, length=8), first, second, rare) == ["real"] * 3


@pytest.mark.parametrize("kind", ["noise", "shuffled", "copy", "near copy", "merged", "sub-split"])
def test_a_second_clustering_of_one_grouping_is_unsupported(kind):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=2000)
    noise = rng.standard_normal(2000)
    second = {
        "noise": noise > 0,
        "shuffled": rng.permutation(truth),
        "copy": truth,
        "near copy": np.where(noise > 1.5, 0, truth),
        "merged": truth // 2,
        "sub-split": np.where((truth == 0) & (noise > 0), 4, truth),
    }[kind]
    rows = np.c_[blobs(truth), noise]
    assert grades(rows, truth, second) == ["real", "unsupported"]
    if kind in ("noise", "merged", "sub-split"):
        assert grades(rows, second, truth) == ["unsupported", "real"]


def test_a_gap_among_very_few_rows_is_unclear():
    labels = np.arange(10) % 2
    assert grades(blobs(labels, length=20), labels) == ["unclear"]


def test_skewed_rows_without_a_gap_are_unclear():
    rows = np.random.default_rng(0).exponential(size=(1000, 4))
    assert grades(rows, k_means(rows, 4)) == ["unclear"]


@pytest.mark.parametrize("n_rows", [2, 3, 50])
def test_degenerate_input_is_unsupported(n_rows):
    rows = np.arange(n_rows)
    assert grades(np.ones((n_rows, 2)), rows % 2, rows * 0, rows) == ["unsupported"] * 3


def test_a_fit_of_two_clusterings_to_one_grouping_has_one_real():
    views = Planted(600, {"a": 4}, {"left": {"a": 6}, "right": {"a": 5}}).draw()[0]
    evaluation = evaluate(MVMC(n_clusters=[4, 3], random_state=0).fit(views).result_)
    assert [found.support.supported for found in evaluation.clusterings] == [True, False]
    assert "UNSUPPORTED: " in evaluation.to_text()
    assert Evaluation.from_dict(evaluation.to_dict()) == evaluation


def test_fits_to_noise_are_unsupported_though_the_embedding_parts_their_clusters():
    for seed in range(3):
        noise = np.random.default_rng(seed).random((60, 200))
        result = MVMC(n_clusters=[3, 2], random_state=seed).fit(noise).result_
        assert not any(found.support.supported for found in evaluate(result).clusterings)


def test_a_clustering_that_repeats_what_is_given_is_unsupported():
    truth = np.arange(300) % 3
    (support,) = assess_support(blobs(truth), truth[:, None], given=np.eye(3)[truth])
    assert support.grade == "unsupported"

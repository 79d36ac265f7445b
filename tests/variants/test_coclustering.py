import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score as nmi

from mvmc_dask import MVMCC, InputError, open_result
from mvmc_dask.datasets import checkerboards
from mvmc_dask.variants.consensus import consensus_count


@pytest.fixture(scope="module")
def boards():
    views, samples, features = checkerboards(5000, n_features=240)
    frames = {name: pd.DataFrame(view).add_prefix("gene") for name, view in views.items()}
    return frames, samples, features


@pytest.fixture(scope="module")
def model(boards):
    return MVMCC([4, 3, 5], [5, 6, 4], memberships=True, random_state=0).fit(boards[0])


def test_checkerboards_are_recovered(boards, model):
    views, samples, features = boards
    for k, name in enumerate(views):
        assert nmi(samples[name], model.labels_[:, k]) >= 0.95
        assert nmi(features[name], model.feature_labels_[name]) >= 0.95
    assert model.feature_labels_["view1"].index[7] == "gene7"
    np.testing.assert_array_equal(model.predict(views), model.labels_)


def test_feature_counts_that_are_not_given_are_chosen():
    views, _, _ = checkerboards(2000, n_clusters=[6, 6], n_feature_clusters=[3, 7])
    assert MVMCC(6, random_state=0).fit(views).n_feature_clusters_ == [3, 7]


def test_levels_that_are_mere_units_do_not_count():
    views, _, features = checkerboards(2000, n_clusters=[6], n_feature_clusters=[4])
    shifted = views["view0"] + np.random.default_rng(0).normal(size=120) * 100
    found = MVMCC(6, 4, random_state=0).fit({"x": shifted}).feature_labels_["x"]
    assert nmi(features["view0"], found) == pytest.approx(1)


def test_block_means_follow_the_data(boards, model):
    view = boards[0]["view0"]
    by_sample = ((view - view.mean()) / view.std()).groupby(model.labels_[:, 0]).mean()
    expected = by_sample.T.groupby(model.feature_labels_["view0"]).mean().to_numpy()
    np.testing.assert_allclose(
        model.block_means_["view0"], expected, atol=0.2 * abs(expected).max()
    )


def test_soft_output_agrees_with_the_labels(model):
    soft = model.feature_memberships_["view2"]
    assert soft.min(axis=None) >= 0
    assert (soft.idxmax(axis=1) == model.feature_labels_["view2"]).mean() > 0.95
    assert (model.memberships_[2].argmax(axis=1).compute() == model.labels_[:, 2]).mean() > 0.95


def test_co_clusters_are_stored(model, tmp_path):
    model.result_.save(tmp_path / "result")
    stored = open_result(tmp_path / "result").co_clusters["view1"]
    pd.testing.assert_series_equal(stored.feature_labels, model.feature_labels_["view1"])
    plain = xr.open_zarr(tmp_path / "result")["view1_feature_labels"]
    assert plain.sel(view1_feature="gene7") == stored.feature_labels["gene7"]


def test_sparse_counts():
    rng, views, truth = np.random.default_rng(0), {}, {}
    for name in "ab":
        truth[name] = rng.integers(3, size=1500), np.arange(600) % 3
        rates = np.where(truth[name][0][:, None] == truth[name][1], 0.15, 0.01)
        views[name] = sparse.csr_array(rng.poisson(rates))
    model = MVMCC(3, 3, random_state=0).fit(views)
    for k, (name, (samples, features)) in enumerate(truth.items()):
        assert nmi(samples, model.labels_[:, k]) >= 0.95
        assert nmi(features, model.feature_labels_[name]) >= 0.95


@pytest.mark.parametrize("count", [2, 5, 9])
def test_consensus_finds_the_number_of_separated_groups(count):
    rng = np.random.default_rng(count)
    items = 10 * np.eye(count)[np.arange(150) % count] + rng.normal(size=(150, count))
    assert consensus_count(items, 10, seed=0) == count


def test_consensus_does_not_settle_for_two_halves_of_a_cloud():
    items = np.random.default_rng(0).normal(size=(150, 8))
    items[::2, 0] += 8
    assert consensus_count(items, 8, seed=0) >= 8


@pytest.mark.parametrize(
    ("counts", "feature_counts", "message"),
    [
        ([4, 3], None, "one value for each of the 3 views"),
        (3, {"view1": 241}, "'view1' has 240 features, too few for 241"),
    ],
)
def test_counts_that_do_not_fit_the_views(boards, counts, feature_counts, message):
    with pytest.raises(InputError, match=message):
        MVMCC(counts, feature_counts).fit(boards[0])

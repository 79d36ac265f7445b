"""Whole fits on data whose groupings are known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import normalized_mutual_info_score as nmi

from mvmc_dask import MVMC
from mvmc_dask.datasets import PLANTED, Planted, figure_one
from mvmc_dask.errors import InputError
from mvmc_dask.metrics import matched_nmi
from pipelines.benchmarks.planted_families import DIRTY, FAMILIES, lacking_views, rare_cluster

SMALL = replace(PLANTED["mixed"], n_samples=400)


def fit(views, truth, given=None, **options):
    counts = [len(np.unique(labels)) for labels in truth.values()]
    model = MVMC(counts, random_state=0, **options).fit(views, given=given)
    return model, matched_nmi(model.labels_, truth).mean()


def noted(model, words):
    return any(words in note for note in model.result_.notes)


@pytest.mark.parametrize("name", ["weak", "three", "unbalanced", "nuisance", "wide"])
def test_planted_groupings_are_found(name):
    model, score = fit(*PLANTED[name].draw())
    assert score > 0.98
    assert not noted(model, "curved")
    assert not noted(model, "far groups")


@pytest.mark.parametrize("n_rows", [200, 400, 3000])
def test_a_clear_trait_may_stand_in_two_clusterings(n_rows):
    head = ({name: each[:n_rows] for name, each in part.items()} for part in figure_one())
    assert fit(*head)[1] > 0.98


@pytest.mark.parametrize(
    "name",
    ["correlated", "correlated in 80%", "buried", "sparse counts", "rings", "moons in one view"],
)
def test_harder_families(name):
    assert fit(*FAMILIES[name](0))[1] > 0.97


@pytest.mark.parametrize("name", DIRTY)
def test_dirt_does_not_matter(name):
    assert fit(*DIRTY[name](0))[1] > (0.94 if "outlying" in name else 0.98)


def test_views_that_samples_lack_are_imputed():
    assert fit(*lacking_views("mixed", 0))[1] > 0.98


@pytest.mark.parametrize("markers", [0, 3])
def test_a_rare_far_cluster_is_found(markers):
    views, truth = rare_cluster(0, 10_000, markers)
    labels, rare = fit(views, truth)[0].labels_[:, 0], truth["a"] == 4
    assert np.sum((labels == labels[rare][0]) != rare) <= 2


@pytest.mark.parametrize("share", [0.01, 0.06])
def test_a_small_far_group_may_be_a_clustering_of_its_own(share):
    rng = np.random.default_rng(1)
    truth = {"small": 1 * (np.arange(800) < 800 * share), "b": rng.integers(3, size=800)}
    rows = rng.normal(size=(800, 20)) + 7 * np.eye(20)[truth["b"]]
    rows += 10 * np.outer(truth["small"], np.r_[np.zeros(4), np.full(16, 1 / 4)])
    labels = fit({"x": rows}, truth)[0].labels_[:, 0]
    assert np.sum((labels == labels[0]) != truth["small"]) <= 2


def test_useless_views_are_left_out_and_change_nothing():
    views, truth = SMALL.draw()
    rng = np.random.default_rng(1)
    views["view0"] = views["view0"][:, :20]
    useless = {
        "narrow": rng.normal(size=(400, 2)),
        "wide": rng.normal(size=(400, 900)),
        "constant": np.ones((400, 3)),
        "copy": 3 - 2 * views["view0"][:, ::-1],
    }
    model, _ = fit(views | useless, truth)
    assert {name for name, weight in model.view_weights_.items() if not weight} == set(useless)
    assert noted(model, "linear copy of view 'view0'")
    np.testing.assert_array_equal(model.labels_, fit(views, truth)[0].labels_)


def test_one_bimodal_feature_is_not_taken_for_noise():
    views, truth = SMALL.draw()
    truth["c"] = np.arange(400) % 2
    views["lone"] = 8.0 * truth["c"][:, None] + np.random.default_rng(0).normal(size=(400, 1))
    assert fit(views, truth)[1] > 0.97


def test_the_borders_of_close_and_correlated_groupings_are_near_the_best_possible():
    views, truth = FAMILIES["correlated, closer"](0)
    rows, cells = np.hstack(list(views.values())), 3 * truth["a"] + truth["b"]
    taught = np.divmod(LinearDiscriminantAnalysis().fit(rows, cells).predict(rows), 3)
    assert fit(views, truth)[1] > matched_nmi(np.column_stack(taught), truth).mean() - 0.03


def test_a_faint_grouping_in_a_view_of_its_own_is_found_beside_a_strong_one():
    lengths = {"strong": {"a": 8}, "faint": {"b": 3.5}}
    assert fit(*Planted(200, {"a": 3, "b": 3}, lengths).draw())[1] > 0.85


def test_a_doubt_about_the_counts_stays_in_the_notes():
    rows = np.random.default_rng(0).normal(size=(200, 4))
    assert noted(MVMC("auto", random_state=0).fit([rows]), "suggest no count")


@pytest.mark.parametrize("favoured", "ab")
def test_weights_choose_between_views(favoured):
    views, truth = Planted(400, {"a": 3, "b": 3}, {"a": {"a": 6}, "b": {"b": 6}}).draw()
    assert fit(views, {favoured: truth[favoured]}, view_weights={favoured: 4})[1] > 0.97


@pytest.mark.parametrize("as_numbers", [False, True])
def test_what_is_given_is_not_found_again(as_numbers):
    views, truth = Planted(500, {"a": 2, "b": 2}, {"x": {"a": 20, "b": 7}}).draw()
    assert fit(views, {"a": truth["a"]})[1] > 0.97
    known = truth["a"] + 0.5 if as_numbers else truth["a"].astype(str)
    assert fit(views, {"b": truth["b"]}, given={"a": known})[1] > 0.97


def test_one_grouping_is_not_returned_twice():
    views, truth = Planted(400, {"a": 4}, {"x": {"a": 30}}).draw()
    labels = MVMC([4, 4], random_state=0).fit(views).labels_
    assert matched_nmi(labels, truth)[0] > 0.99
    assert nmi(*labels.T) < 0.05


def test_lambda1_is_a_dial_on_dependence():
    views, _ = FAMILIES["correlated"](0)
    views = {name: view[:600] for name, view in views.items()}
    low, high = (MVMC([4, 3], lambda1=x, random_state=0).fit(views).labels_ for x in (10, 150))
    assert nmi(*high.T) < nmi(*low.T) / 2


def test_as_many_clusters_as_distinct_rows_gives_each_its_own():
    view = np.zeros((6000, 3))
    view[[5, 77, 4000]] = [[1, 1, 1], [5, 5, 0], [2, 0, 1]]
    labels = MVMC([4], random_state=0).fit([view]).labels_[:, 0]
    assert np.bincount(labels).tolist() == [5997, 1, 1, 1]


def test_too_few_distinct_rows_or_no_variation_are_refused():
    with pytest.raises(InputError, match="only 3 distinct"):
        MVMC([4]).fit([np.eye(3)[np.arange(60) % 3]])
    with pytest.raises(InputError, match="varies"):
        MVMC([2]).fit([np.ones((60, 3))])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=15)
@given(
    st.integers(0, 10**6),
    st.integers(8, 40),
    st.integers(1, 6),
    st.lists(st.integers(2, 4), min_size=1, max_size=3),
    st.booleans(),
)
def test_every_cluster_is_filled_on_tiny_data(seed, n_rows, width, counts, discrete):
    rng = np.random.default_rng(seed)
    view = rng.permutation(np.arange(n_rows * width).reshape(width, -1) % 5, axis=1).T
    view = view if discrete else rng.normal(size=view.shape)
    labels = MVMC(counts, random_state=seed).fit([view]).labels_
    assert [len(set(column)) for column in labels.T] == counts


@pytest.mark.parametrize(
    ("name", "least"), [("stickfigures", 0.99), ("crabs", 0.75), ("cmu_faces", 0.7)]
)
def test_real_data(data_dir, name, least):
    with np.load(data_dir / "truth" / f"{name}.npz") as file:
        views = {key: file[key] for key in file if key.startswith("view_")}
        truth = {key: file[key] for key in file if key.startswith("label_")}
    assert fit(views, truth)[1] > least


def test_touching_gaussian_clusters_are_parted_as_well_as_by_their_true_centres():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=(3000, 2))
    near, far = np.array([[0, 0], [3.5, 0], [20, 8]]), np.array([[0, 0], [25, 0], [0, 12]])
    rows = np.hstack([near[truth[:, 0]], far[truth[:, 1]]]) + rng.normal(size=(3000, 4))
    best = ((rows[:, None, :2] - near) ** 2).sum(axis=2).argmin(axis=1)
    labels = MVMC([3, 3], random_state=0).fit_predict([rows])
    assert matched_nmi(labels, {"best": best})[0] > 0.95


def test_surplus_clusterings_leave_the_strongest_grouping_whole(data_dir):
    with np.load(data_dir / "single" / "mfeat.npz") as file:
        views = {key: file[key] for key in file if key.startswith("view_")}
        digits = file["label_digit"]
    labels = MVMC([10] * 4, random_state=0).fit(views).labels_
    assert max(nmi(digits, each) for each in labels.T) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_copies_of_a_row_share_their_labels(seed):
    rng, originals = np.random.default_rng(seed + 4), np.arange(30) % 4
    views = [rng.normal(size=(4, width))[originals] for width in (3, 2)]
    labels = MVMC([4, 4, 4], random_state=seed).fit(views).labels_
    assert [nmi(originals, each) for each in labels.T] == pytest.approx([1, 1, 1])

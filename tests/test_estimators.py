import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import NearestCentroid

from mvmc_dask import MVMC, MVMCC, InputError, open_result, open_views
from mvmc_dask.datasets import PLANTED
from mvmc_dask.metrics import matched_nmi
from tests import reference

SMALL = replace(PLANTED["mixed"], n_samples=400, n_features=12)


def as_frames(views):
    ids = [f"{row:03}" for row in range(400)]
    return {
        name: pd.DataFrame(view, ids, [f"{name}:{j}" for j in range(12)])
        for name, view in views.items()
    }


@pytest.fixture(scope="module")
def model():
    return MVMC([4, 3], memberships=True, random_state=0).fit(as_frames(SMALL.draw()[0]))


@pytest.mark.parametrize("kind", [MVMC, MVMCC])
def test_scikit_learn_conventions(kind):
    estimator = kind([4, 3], lambda1=3)
    assert clone(estimator).get_params() == estimator.get_params()
    assert estimator.set_params(lambda2=7).lambda2 == 7
    assert not hasattr(estimator, "labels_")
    with pytest.raises(NotFittedError):
        estimator.predict(SMALL.draw()[0])


def test_a_pickled_model_outlives_the_original():
    original = MVMC([4, 3], random_state=0).fit(SMALL.draw()[0])
    expected, stored = original.individuality_[1].compute(), pickle.dumps(original)
    original.result_.discard_scratch()
    np.testing.assert_array_equal(pickle.loads(stored).individuality_[1].compute(), expected)


def test_a_stored_result_is_the_fitted_one(model, tmp_path):
    model.result_.save(tmp_path / "result")
    plain, result = xr.open_zarr(tmp_path / "result"), open_result(tmp_path / "result")
    assert plain["labels"].dims == ("sample", "clustering")
    np.testing.assert_array_equal(plain["labels"].sel(sample="007"), model.labels_[7])
    np.testing.assert_array_equal(result.individuality[0], model.individuality_[0])
    assert (result.laplacian.compute() != model.laplacian_.compute()).nnz == 0
    np.testing.assert_array_equal(result.predict(SMALL.draw()[0])["labels"], model.labels_)


def test_an_annotation_named_like_a_variable_is_kept_beside_it():
    views, truth = SMALL.draw()
    dataset = open_views(views).assign_coords(labels=("sample", truth["a"]))
    found = MVMC([4, 3], random_state=0).fit(dataset).result_.dataset
    np.testing.assert_array_equal(found["known_labels"], truth["a"])
    assert found["labels"].shape == (400, 2)


def test_the_graph_matrices_in_several_blocks(model, monkeypatch):
    whole = model.laplacian_.compute().toarray()
    monkeypatch.setattr("mvmc_dask.result.matrices.ROW_BLOCK_ROWS", 150)
    assert model.laplacian_.numblocks == (3, 3)
    affinities = [each.compute().toarray() for each in model.affinity_.values()]
    assert all((each == each.T).all() and ((each > 0).sum(1) >= 5).all() for each in affinities)
    naive = reference.laplacian(affinities)
    np.testing.assert_allclose(
        model.laplacian_.compute().toarray(), naive / naive.diagonal().mean()
    )
    np.testing.assert_allclose(model.laplacian_.compute().toarray(), whole)


def test_renumbering_moves_everything_together(model):
    new = [np.array([2, 0, 1]), np.array([1, 3, 0, 2])]
    result = model.result_.relabelled([1, 0], new)
    np.testing.assert_array_equal(result.labels[:, 0], new[0][model.labels_[:, 1]])
    np.testing.assert_array_equal(result.predict(SMALL.draw()[0])["labels"], result.labels)
    np.testing.assert_allclose(result.individuality[0], model.individuality_[1], atol=1e-12)
    np.testing.assert_array_equal(result.memberships[1][:, new[1]], model.memberships_[0])
    np.testing.assert_array_equal(result.dataset["confidence"], model.confidence_[:, ::-1])


def test_memberships_are_non_negative_and_fit_better_than_labels(model):
    whole = (model.commonality_ + model.individuality_[0]).compute()
    soft, hard = model.memberships_[0].compute(), np.eye(4)[model.labels_[:, 0]]
    assert soft.min() >= 0
    assert (soft.argmax(axis=1) == model.labels_[:, 0]).mean() > 0.97
    errors = [np.linalg.norm(whole - whole @ reference.projector(each)) for each in (soft, hard)]
    assert errors[0] < errors[1]


def test_new_samples_are_matched_by_feature_name(model):
    views, truth = SMALL.draw(part=1)
    frames = {
        name: frame.iloc[:, ::-1].assign(extra=1.0) for name, frame in as_frames(views).items()
    }
    labels = model.predict(dict(reversed(frames.items())))
    assert matched_nmi(labels, truth).min() > 0.97
    np.testing.assert_array_equal(labels, model.predict(list(views.values())))
    np.testing.assert_array_equal(labels[:1], model.predict([view[:1] for view in views.values()]))
    with pytest.raises(InputError, match=r"'view1' lacks 1 .* 'view1:3'"):
        model.predict(frames | {"view1": frames["view1"].drop(columns="view1:3")})
    with pytest.raises(InputError, match="needs the view 'view1'"):
        model.predict({"view0": frames["view0"]})


def test_confidence_is_low_between_clusters(model):
    views, truth = SMALL.draw()
    between = {name: view[truth["a"] < 2].mean(axis=0)[None] for name, view in views.items()}
    assert np.median(model.confidence_) > 0.99
    assert model.predict_confidence(between).min() < 0.99


def test_each_clustering_has_coordinates_that_show_it_and_not_the_other(model):
    views, truth = SMALL.draw(part=1)
    first, second = model.transform(views)
    assert (first.shape, second.shape) == ((400, 3), (400, 2))
    assert NearestCentroid().fit(first, truth["a"]).score(first, truth["a"]) > 0.99
    assert NearestCentroid().fit(first, truth["b"]).score(first, truth["b"]) < 0.5


def test_view_shares_name_the_views_that_carry_a_clustering(model):
    assert model.view_shares_.loc[1, "view2"] < 0.05 < model.view_shares_.loc[0, "view2"]
    np.testing.assert_allclose(model.view_shares_.sum(axis=1), 1)


@pytest.mark.parametrize(
    "form", ["array", "annotation", "shuffled series", "shuffled DataArray", "covariate"]
)
def test_given_in_each_form_leads_to_the_other_grouping(form):
    lengths = {"a": 9, "b": 6}
    views, truth = replace(SMALL, groupings={"a": 2, "b": 2}, views={"x": lengths}).draw()
    dataset = open_views(as_frames(views)).assign_coords(batch=("sample", truth["a"]))
    series = pd.Series(truth["a"], dataset["sample"].to_numpy()).map({0: "old", 1: "new"})
    given = {
        "array": truth["a"],
        "annotation": "batch",
        "shuffled series": series.sample(frac=1, random_state=0),
        "shuffled DataArray": xr.DataArray(series.rename_axis("sample").iloc[::-1]),
        "covariate": truth["a"] + np.linspace(0, 0.01, 400),
    }[form]
    model = MVMC([2], random_state=0).fit(dataset, given=given)
    assert matched_nmi(model.labels_, {"b": truth["b"]})[0] > 0.95
    np.testing.assert_array_equal(model.predict(dataset, given=given), model.labels_)


def test_given_with_row_numbers_is_aligned_or_refused():
    views, truth = SMALL.draw()
    frame, known = pd.DataFrame(views["view0"]), pd.Series(truth["a"])
    shuffled = frame.sample(frac=1, random_state=0)
    stored = MVMC([3], random_state=0).fit(shuffled, given=known).result_.dataset["given"]
    np.testing.assert_array_equal(stored.to_numpy().argmax(axis=1), known[shuffled.index])
    with pytest.raises(InputError, match="ambiguous"):
        MVMC([3]).fit(frame, given=known[shuffled.index])


def test_numbered_columns_and_views_are_not_taken_by_position():
    first, second, _ = map(pd.DataFrame, SMALL.draw()[0].values())
    model = MVMC([4, 3], random_state=0).fit({"view_1": second, "view_0": first})
    moved = {"view_0": first.iloc[:, ::-1], "view_1": second.sample(frac=1, axis=1, random_state=0)}
    np.testing.assert_array_equal(model.predict(moved), model.labels_)


def test_renamed_features_are_not_the_same_data(model):
    frames = as_frames(SMALL.draw()[0])
    frames["view0"].columns = frames["view0"].columns[::-1]
    again = MVMC([4, 3], random_state=0).fit(frames, reuse=model)
    np.testing.assert_array_equal(again.predict(frames), again.labels_)


def test_a_sample_with_no_view_has_no_confidence():
    views = SMALL.draw()[0]
    for view in views.values():
        view[7] = np.nan
    model = MVMC([4, 3], random_state=0).fit(views)
    np.testing.assert_allclose(model.confidence_[7], [1 / 4, 1 / 3])
    np.testing.assert_allclose(model.predict_confidence(views), model.confidence_, atol=1e-5)


@pytest.mark.parametrize("unit", [2.0**-200, 2.0**200])
def test_the_preset_takes_any_units(unit):
    views, model = SMALL.draw()[0], MVMC([4, 3], preset="paper", max_iter=3, random_state=0)
    scaled = model.fit_predict({name: view * unit for name, view in views.items()})
    np.testing.assert_array_equal(scaled, model.fit_predict(views))


def with_value(value, place=(123, 4)):
    views = SMALL.draw()[0]
    views["view1"][place] = value
    return views


@pytest.mark.parametrize(
    ("views", "options", "message"),
    [
        (with_value(np.inf), {}, "'view1' has an infinite value in row 123, column 4"),
        ({"s": sparse.csr_array(with_value(-np.inf)["view1"])}, {}, "row 123, column 4"),
        (
            {"s": sparse.csr_array(with_value(np.nan)["view1"])},
            {},
            "NaN among other values in row 123",
        ),
        (with_value(np.nan, np.s_[:]), {}, "'view1' holds only missing values"),
        (with_value(np.nan, np.s_[3:, 1:]), {}, "'view1' are missing .* row 3 .* max_gaps"),
        ([np.ones((50, 3)), np.zeros((50, 2))], {}, "No view .*varies"),
        ([np.eye(3)], {}, "only 3 samples"),
        ([np.eye(3)[np.arange(60) % 3]], {}, "3 distinct"),
        ([np.eye(9), np.eye(8)], {}, "differ in their number of rows"),
        (SMALL.draw()[0], {"n_clusters": [4, 1]}, r"n_clusters\[1\] must be a whole number"),
        (SMALL.draw()[0], {"n_clusters": "4,3"}, r"as in \[4, 3\]"),
        (SMALL.draw()[0], {"lambda1": -1}, "lambda1 must be a number"),
        (SMALL.draw()[0], {"lambda2": np.nan}, "lambda2 must be a number"),
        (SMALL.draw()[0], {"preset": "Paper"}, "preset must be"),
        (SMALL.draw()[0], {"scaling": {"viewX": "log"}}, "names the view 'viewX'"),
        (SMALL.draw()[0], {"scaling": "log"}, "View 'view.': .*negative"),
        (SMALL.draw()[0], {"view_weights": [0, 0, 0]}, "leaves out every view"),
        (with_value(np.nan), {"preset": "paper"}, "'view1'.*no missing values"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(views, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        MVMC(**{"n_clusters": [4, 3], "work_dir": tmp_path} | options).fit(views)
    assert not list(tmp_path.iterdir())


def test_an_anndata_is_refused_with_the_way_in():
    cells = pytest.importorskip("anndata").AnnData(np.eye(9))
    for views in (cells, {"rna": cells}):
        with pytest.raises(InputError, match=r"whole AnnData.*ingest"):
            MVMC([2]).fit(views)


def test_scattered_gaps_are_filled_and_reported():
    views, truth = SMALL.draw()
    views["view0"][np.random.default_rng(0).random((400, 12)) < 0.03] = np.nan
    views["view1"][:, 2] = np.nan
    model = MVMC([4, 3], random_state=0).fit(views)
    assert matched_nmi(model.labels_, truth).min() > 0.95
    assert "view1: 1 features are always missing and were left out" in model.notes_
    assert any(
        note.startswith(f"view0: {np.isnan(views['view0']).sum()} missing") for note in model.notes_
    )


@pytest.mark.parametrize(("n", "counts"), [(4, [2, 2]), (6, [6]), (12, [5, 4, 3]), (200, [30, 2])])
def test_every_cluster_asked_for_is_there_even_in_noise(n, counts):
    rng = np.random.default_rng(n)
    labels = MVMC(counts, random_state=0).fit_predict([rng.normal(size=(n, 3)), rng.random((n, 1))])
    assert [len(np.unique(column)) for column in labels.T] == counts

import logging
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from scipy import sparse
from scipy.io import savemat
from scipy.spatial.distance import pdist
from scipy.stats import ttest_rel
from sklearn.metrics import normalized_mutual_info_score, silhouette_score

from mvmc_dask.datasets import Planted
from mvmc_dask.store import write_store
from pipelines.paper import data as loading
from pipelines.paper import tables
from pipelines.paper.__main__ import main

CASE = Planted(90, {"a": 3, "b": 2}, {"left": {"a": 12}, "right": {"b": 10}})
VIEWS, TRUTH = CASE.draw(0)


def store_of(path, views, truth):
    variables = {name: (("sample", f"{name}_feature"), view) for name, view in views.items()}
    write_store(xr.Dataset(variables, {k: ("sample", v) for k, v in truth.items()}), path)
    return path


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("paper") / "tiny.zarr", VIEWS, TRUTH)


@pytest.fixture
def run(tmp_path):
    def command(experiment, *arguments):
        assert main([experiment, "--out", str(tmp_path), "--runs", "1", *map(str, arguments)]) == 0
        return pd.read_csv(tmp_path / f"{experiment}.csv", index_col="method")

    return command


def test_table2_tells_the_model_from_chance_and_names_a_missing_rival(
    run, store, monkeypatch, caplog
):
    monkeypatch.setitem(sys.modules, "clustpy", None)
    runs = run("table2", store)
    assert list(runs.index) == ["MVMC", "MVMC preset", "random labels", "true classes"]
    assert runs.loc["MVMC", "NMI to classes"] > 0.9 > 0.2 > runs.loc["random labels", "SC"]
    assert runs.loc["random labels", "NMI to classes"] < 0.1
    assert "pip install --no-deps clustpy" in caplog.text


def test_clustpy_rivals_find_planted_groups(run, store):
    pytest.importorskip("clustpy.alternative")
    runs = run("table2", store, "--only", "OSC*", "NrKmeans*")
    assert len(runs) == 4
    assert (runs["NMI to classes"] > 0.3).all()


def test_scores_agree_with_independent_references(run, store):
    found = run("table2", store, "--only", "true*").iloc[0]
    rows = np.hstack(list(VIEWS.values()), dtype=np.float64)
    for suffix, space in [("", rows), (" std", rows / rows.std(axis=0))]:
        silhouettes = [silhouette_score(space, labels) for labels in TRUTH.values()]
        together = [pdist(labels[:, None]) == 0 for labels in TRUTH.values()]
        dunns = [pdist(space)[~same].min() / pdist(space)[same].max() for same in together]
        assert found[f"SC{suffix}"] == pytest.approx(np.mean(silhouettes))
        assert found[f"DI{suffix}"] == pytest.approx(np.mean(dunns))
    assert found["NMI"] == pytest.approx(normalized_mutual_info_score(*TRUTH.values()))
    assert found["JC"] == pytest.approx(np.all(together, 0).sum() / np.any(together, 0).sum())


def test_table3_gives_each_view_a_clustering(run, store):
    runs = run("table3", store)
    assert {"MVMCC", "MVMCC preset", "biclustering", "biclustering standardised"} < set(runs.index)
    assert (runs.loc[["MVMCC", "biclustering"], "NMI to classes"] > 0.6).all()


def test_table4_compares_each_model_with_itself_without_u(run, store):
    against = run("table4", store)["against"].dropna().to_dict()
    assert against == {"MVMC (nU)": "MVMC", "MVMC preset (nU)": "MVMC preset"}


def test_ablation_leaves_out_each_term(run, store):
    runs = run("ablation", store)
    assert len(runs) == 5
    assert runs.loc["no lambda1", "lambda1"] == runs.loc["no lambda2", "lambda2"] == 0


def test_figure2_shares_one_basis_and_graph(run, store, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "mvmc_dask"):
        runs = run("figure2", store, "--lambdas", 0.1, 10)
    assert runs[["lambda1", "lambda2"]].to_numpy().tolist() == [
        [a, b] for a in (0.1, 10) for b in (0.1, 10)
    ]
    assert caplog.text.count("reused from the earlier result") == 3
    assert np.asarray(Image.open(tmp_path / "figure2.png")).std() > 0


def test_figure3_runs_to_twice_the_views_without_known_classes(run, tmp_path):
    plain = store_of(tmp_path / "plain.zarr", VIEWS, {})
    runs = run("figure3", plain, "--clusters", 2, "--preset", "paper")
    assert runs["h"].tolist() == [2, 3, 4]
    assert runs["NMI to classes"].isna().all()
    assert np.asarray(Image.open(tmp_path / "figure3.png")).std() > 0


def test_saved_runs_of_a_mat_file_hold_until_it_changes(run, tmp_path):
    def scores():
        return run("table2", tmp_path / "set.mat", "--only", "random*")

    def save(left):
        cell = np.empty((1, 2), object)
        cell[0, 0], cell[0, 1] = left, sparse.csc_matrix(VIEWS["right"].T.astype(float))
        savemat(tmp_path / "set.mat", {"X": cell, "y": TRUTH["a"][:, None]})

    save(VIEWS["left"].T)
    first = scores()
    pd.testing.assert_frame_equal(scores(), first, check_exact=True)  # the CPU time too
    save(VIEWS["left"].T[:20])
    assert scores()["DI"].item() != first["DI"].item()


def test_a_large_store_with_gaps_is_measured_on_part_of_its_rows(
    run, tmp_path, monkeypatch, capsys, caplog
):
    monkeypatch.setattr(loading, "MEASURED_ROWS", 60)
    views = VIEWS | {"left": np.where(np.eye(*VIEWS["left"].shape), np.nan, VIEWS["left"])}
    gappy = store_of(tmp_path / "gappy.zarr", views, TRUTH)
    runs = run("table3", gappy, "--only", "*preset", "biclustering", "true*")
    assert list(runs.index) == ["true classes"]
    assert runs["SC"].item() > 0.1
    assert "SC and DI on 60 rows" in capsys.readouterr().out
    assert "no missing values" in caplog.text
    assert "needs all rows" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--labels", "c"], "no annotation 'c'"), (["--only", "x"], "matches none of: MVMC")],
)
def test_bad_arguments_are_named(store, tmp_path, caplog, arguments, message):
    assert main(["table2", str(store), "--out", str(tmp_path), *arguments]) == 2
    assert message in caplog.text


def test_a_users_file_is_not_overwritten(store, tmp_path):
    (tmp_path / "table2.csv").write_text("mine")
    assert main(["table2", str(store), "--out", str(tmp_path)]) == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("shift", [-0.02, 0.0, 0.02])
def test_marks_follow_the_paired_test_and_each_measures_direction(shift):
    rng = np.random.default_rng(0)
    base = rng.random(10)  # so spread that an unpaired test would see nothing
    other = base + shift + rng.normal(0, 0.01, 10)
    runs = pd.concat(
        pd.DataFrame({"method": name, "against": against, "seed": range(10), "SC": x, "NMI": x})
        for name, against, x in [("ours", None, base), ("rival", "ours", other)]
    ).assign(**{"CPU s": 1.0})
    row = tables.summary(runs).loc["rival"]
    significant = ttest_rel(other, base).pvalue < 0.05
    assert significant == bool(shift)
    assert row["SC"][-1] + row["NMI"][-1] == ("+-" if shift > 0 else "-+" if shift else "  ")
    assert row["SC"].startswith(f"{other.mean():.3f} ± {other.std(ddof=1):.3f}")


def test_the_overall_mean_holds_only_methods_that_ran_everywhere():
    runs = pd.DataFrame(
        {"data": ["x", "y", "x"], "method": ["ours", "ours", "rival"], "SC": [0.2, 0.4, 0.9]}
    ).assign(seed=0, against=None)
    assert tables.overall(runs).set_index("method")["SC"].to_dict() == {"ours": pytest.approx(0.3)}

"""The report's numbers against the same ones computed whole."""

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mvmc_dask import MVMC, InputError, evaluate, open_views, report
from mvmc_dask.datasets import Planted
from mvmc_dask.report import drawing, drawn, markers, sources
from mvmc_dask.report.members import survey_members
from mvmc_dask.result import Result


@given(st.integers(1, 80), st.integers(7, 40), st.integers(0, 99))
def test_members_do_not_depend_on_chunks(n, chunk, seed):
    rng = np.random.default_rng(seed)
    labels, confidence = rng.integers(3, size=(n, 1)), rng.random((n, 1))
    found = survey_members(da.from_array(labels, chunk), da.from_array(confidence, 11), [4])
    assert found.totals["size"].tolist() == np.bincount(labels[:, 0], minlength=4).tolist()
    for cluster in range(4):
        unsure = [i for i in np.argsort(confidence[:, 0]) if labels[i] == cluster]
        unsure = [i for i in unsure if confidence[i] < 0.9]
        assert found.borderline.query("cluster == @cluster")["row"].tolist() == unsure[:5]
        assert found.totals.loc[(0, cluster), "borderline"] == len(unsure)


def test_effects_are_standardised_differences(summary, views):
    table = summary.markers.table
    assert len(table.groupby(["clustering", "cluster"])) == 8
    for row in table.itertuples():
        values = views[row.view].to_pandas()[row.feature].to_numpy()
        inside = summary.result.labels[:, row.clustering] == row.cluster
        ours, rest = values[inside], values[~inside]
        expected = (ours.mean() - rest.mean()) / np.sqrt((ours.var() + rest.var()) / 2)
        assert row.effect == pytest.approx(expected, rel=0.02)  # the fit may clip a value
        assert (row.mean_inside, row.mean_outside) == pytest.approx((ours.mean(), rest.mean()))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sources, "open_views", partial(open_views, block_bytes=75 * 256))


@pytest.fixture(scope="module")
def dirty():
    """Sorted rows. Word j and column j mark cluster j. Values are missing, and so are views."""
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], [300, 30, 270])
    words = (rng.random((600, 400)) < 0.01).astype(float)
    words[np.arange(600), truth] = 3
    words[::17] = 0
    words[::17, 5] = np.nan
    dense = rng.standard_normal((600, 8)) + 100
    dense[np.arange(600), truth] += 8
    dense[:, 7] = 1
    dense[rng.random(dense.shape) < 0.05] = np.nan
    dense[1::17] = np.nan
    arrays = {"words": sparse.csr_array(words), "dense": dense}
    return arrays, truth, MVMC([3], random_state=0).fit(arrays).result_


def best_markers(found, truth):
    """For each view and true cluster, the highest feature of the cluster that holds it."""
    clusters = pd.crosstab(truth, found.result.labels[:, 0]).idxmax(axis=1)
    best = found.markers.table.query("effect > 0").groupby(["view", "cluster"])["feature"].first()
    return {view: [best[view, cluster] for cluster in clusters] for view in ("words", "dense")}


def test_markers_with_sparse_views_gaps_and_missing_views(dirty, small_blocks, monkeypatch):
    arrays, truth, result = dirty
    monkeypatch.setattr(markers, "MOST_SUMS", 3 * 50)
    found = report.summarise(result, arrays)
    assert best_markers(found, truth) == {"words": ["0", "1", "2"], "dense": ["0", "1", "2"]}
    assert found.markers.notes == ["words: sought in the 50 features that weigh most."]
    words = arrays["words"].toarray()
    words[::17] = np.nan
    for row in found.markers.table.itertuples():
        values = {"words": words, "dense": arrays["dense"]}[row.view][:, int(row.feature)]
        inside = result.labels[:, 0] == row.cluster
        assert row.mean_inside == pytest.approx(np.nanmean(values[inside]))
        assert row.mean_outside == pytest.approx(np.nanmean(values[~inside]))
        assert row.counted == np.isfinite(values[inside]).sum()


def test_a_large_view_is_read_in_part_and_misses_no_cluster(dirty, small_blocks, monkeypatch):
    arrays, truth, result = dirty
    for name, value in {"MOST_BLOCKS": 2, "LEAST_VALUES": 1, "MOST_ROWS": 150}.items():
        monkeypatch.setattr(markers, name, value)
    monkeypatch.setattr(drawn, "RANDOM_ROWS", 5)
    reads = []

    def read(block, block_id=None):
        reads.append(block_id[0])
        return block

    watched = da.from_array(arrays["dense"], (75, -1)).map_blocks(read, meta=np.empty((0, 0)))
    found = report.summarise(result, arrays | {"dense": watched})
    assert sorted(reads) == [0, 0, 4, 7]  # the first is also compared with the fit
    assert best_markers(found, truth)["dense"] == ["0", "1", "2"]
    assert "dense: measured on about 150 of the samples." in found.markers.notes
    assert set(found.examples.query("kind == 'typical'")["cluster"]) == {0, 1, 2}


def test_noise_marks_nothing():
    arrays, _ = Planted(200, {"a": 2}, {"x": {"a": 8}}, n_features=5).draw()
    arrays["x"] = np.hstack([arrays["x"], np.random.default_rng(0).standard_normal((200, 300))])
    table = report.summarise(MVMC([2], random_state=0).fit(arrays).result_, arrays).markers.table
    features = set(table["feature"].astype(int))
    assert min(features) < 5 and sum(feature >= 5 for feature in features) <= 3


def test_a_single_direction_is_drawn_against_random_heights():
    rows = np.random.default_rng(0).standard_normal((100, 1)) + 9 * (np.arange(100) % 2)[:, None]
    layout = report.summarise(MVMC([2], random_state=0).fit(rows).result_).layout(0)
    assert layout.kind == "strip"
    across, up = np.abs(np.corrcoef(rows[layout.places, 0], layout.points.T)[0, 1:])
    assert across > 0.99 and up < 0.3


def test_examples_name_central_and_uncertain_samples(summary, views):
    result = summary.result
    examples = summary.examples
    assert examples["sample"].tolist() == views["sample"].values[examples["row"]].tolist()
    for (k, cluster), rows in examples.query("kind == 'typical'").groupby(
        ["clustering", "cluster"]
    ):
        members = np.flatnonzero(result.labels[:, k] == cluster)
        points = result.coordinates(k).compute()[members]
        nearest = members[np.argsort(np.linalg.norm(points - points.mean(axis=0), axis=1))[:5]]
        assert rows["row"].tolist() == nearest.tolist()


def test_heat_maps_are_parts_of_the_real_matrices(summary):
    places = np.array([200, 3, 77, 41])
    common, individual = summary.drawn.representations(1, places)
    part = np.ix_(places, places)
    np.testing.assert_allclose(common, 300 * summary.result.commonality.compute()[part])
    np.testing.assert_allclose(individual, 300 * summary.result.individuality[1].compute()[part])
    assert (np.diff(drawing.ordered_representations(summary, 1)[2]) >= 0).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda views: views.isel(sample=slice(200)), "200 samples"),
        (lambda views: views.isel(sample=slice(None, None, -1)), "Row 0 is"),
        (lambda views: views.drop_vars("<b>one"), "lack '<b>one'"),
        (lambda views: views.isel({"<b>one_feature": slice(None, None, -1)}), "other features"),
        (lambda views: -views, "other values"),
    ],
)
def test_other_views_are_refused(result, views, change, message):
    with pytest.raises(InputError, match=message):
        report.summarise(result, change(views))


def test_a_stored_evaluation_is_used_until_it_is_stale(result):
    stored = evaluate(result, support=False).to_dict()
    kept = Result(result.dataset, result.model, {"evaluation": stored})
    assert report.summarise(kept).evaluation.to_dict() == stored
    swapped = report.summarise(kept.relabelled([1, 0], [np.arange(2), np.arange(6)]))
    assert [each.closest for each in swapped.findings.clusterings] == ["side", "<i>kind$^$"]


def test_a_cluster_gives_the_same_tables(summary, views, client):
    with client.as_current():
        remote = report.all_tables(report.summarise(summary.result, views))
    for name, table in report.all_tables(summary).items():
        pd.testing.assert_frame_equal(remote[name], table)

import json
from functools import partial
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, silhouette_score

from mvmc_dask import metrics
from mvmc_dask.errors import InputError
from mvmc_dask.metrics import Evaluation
from mvmc_dask.metrics.measure import sample_rows

evaluate = partial(metrics.evaluate, support=False)  # which needs a fitted model


def result_of(embedding, labels, chunk=100, **known):
    def lazy(values, rows):
        return da.from_array(values, (rows, *values.shape[1:]))

    dataset = xr.Dataset(
        {
            "embedding": (("sample", "factor"), lazy(embedding, chunk)),
            "labels": (("sample", "clustering"), lazy(labels.astype(np.int8), chunk)),
        },
        {name: ("sample", lazy(np.asarray(values), chunk + 7)) for name, values in known.items()},
    )
    return SimpleNamespace(dataset=dataset, n_clusters=(labels.max(axis=0) + 1).tolist())


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    labels = np.c_[rng.integers(4, size=600), rng.integers(3, size=600)]
    centres = np.hstack([np.eye(4)[labels[:, 0]], np.eye(3)[labels[:, 1]]])
    return 7 * centres + rng.standard_normal(centres.shape), labels


@pytest.mark.parametrize("chunk", [9, 600])
def test_scores_equal_scikit_learn_at_any_chunk_size(planted, chunk):
    embedding, labels = planted
    kind = np.array(list("wxyy"), object)[labels[:, 0]]
    evaluation = evaluate(result_of(embedding, labels, chunk, kind=kind))

    assert evaluation.exact
    for found, column in zip(evaluation.clusterings, labels.T, strict=True):
        assert found.sizes == np.bincount(column).tolist()
        assert found.silhouette.value == pytest.approx(silhouette_score(embedding, column))
        assert found.silhouette.shuffled < 0.01
    (overlap,) = evaluation.overlaps
    assert overlap.nmi.value == pytest.approx(normalized_mutual_info_score(*labels.T))
    known = evaluation.known["kind"]
    assert (known.best, known.classes) == (0, ["w", "x", "y"])
    for match, column in zip(known.matches, labels.T, strict=True):
        assert match.table == pd.crosstab(kind, column).to_numpy().tolist()
        assert match.nmi.value == pytest.approx(normalized_mutual_info_score(kind, column))
        assert match.ari.value == pytest.approx(adjusted_rand_score(kind, column))


@pytest.mark.parametrize(
    ("classes", "dtype", "names"),
    [
        (["", "b", "a"], object, ["a", "b"]),
        ([None, "b", "a"], object, ["a", "b"]),
        (["", "b", "a"], "U", ["a", "b"]),
        (["", "b", "é"], np.dtypes.StringDType(), ["b", "é"]),
        ([b"", b"b", "é".encode()], "S", ["b", "é"]),
        ([np.nan, 10, 2.5], float, ["2.5", "10"]),
    ],
)
def test_missing_entries_are_left_out(planted, classes, dtype, names):
    embedding, labels = planted
    codes = np.where(np.arange(600) < 250, 0, labels[:, 1])  # whole blocks are missing
    kind = np.array(classes, dtype)[codes]
    known = evaluate(result_of(embedding, labels, kind=kind)).known["kind"]
    assert (known.classes, known.n_labelled) == (names, np.count_nonzero(codes))
    assert known.matches[1].nmi.value == pytest.approx(1)


def test_ids_and_measurements_are_no_labelings():
    rng = np.random.default_rng(0)
    rows = np.arange(2400)
    known = {
        "id": rows.astype(str).astype(object),
        "late_id": np.maximum(rows, 1200),
        "rare_note": np.where(rows < 30, rows.astype(str), "").astype(object),
        "height": rng.normal(1.7, 0.1, 2400).round(2),
        "price": rng.integers(50, size=2400) ** 2,
        "site": np.zeros(2400, int),
        "empty": np.full(2400, np.nan),
        "donor": rows % 50,
        "treated": rows % 2 == 0,
    }
    result = result_of(rng.random((2400, 2)), rows[:, None] % 2, 1100, **known)
    evaluation = evaluate(result, exact_rows=50)
    assert set(evaluation.known) == {"donor", "treated"}
    assert set(evaluation.skipped) == set(known) - {"donor", "treated"}


def test_a_sample_is_declared_and_bounds_dunn_from_above(planted):
    exact, sampled = (evaluate(result_of(*planted), exact_rows=rows) for rows in (600, 300))
    assert "exact" in exact.to_text()
    assert "sample of 300 rows, so Dunn is an upper bound" in sampled.to_text()
    assert sampled.overlaps == exact.overlaps
    for whole, part in zip(exact.clusterings, sampled.clusterings, strict=True):
        assert part.dunn.value >= whole.dunn.value
        assert part.silhouette.value == pytest.approx(whole.silhouette.value, abs=0.03)


@given(st.integers(1, 10**10), st.integers(2, 6000))
def test_sampled_rows_are_distinct_and_spread_over_all_rows(n_rows, size):
    rows = sample_rows(n_rows, size, np.random.default_rng(0))
    assert len(np.unique(rows)) == len(rows) == min(n_rows, size)
    assert rows[0] >= 0 and rows[-1] < n_rows
    if len(rows) > 1000:
        assert rows.mean() == pytest.approx(n_rows / 2, rel=0.1)


def test_a_sample_of_a_billion_rows_touches_few_chunks():
    assert len(np.unique(sample_rows(10**9, 5000, np.random.default_rng(0)) // 65536)) < 80


def test_json_round_trip_with_undefined_scores():
    labels = np.c_[np.arange(20) % 2, np.zeros(20, int)]
    evaluation = evaluate(result_of(labels.astype(float), labels, kind=labels[:, 0]))
    stored = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))
    assert Evaluation.from_dict(stored) == evaluation
    assert "n/a" in evaluation.to_text()
    with pytest.raises(InputError, match="mvmc evaluate"):
        Evaluation.from_dict(stored | {"version": 2})


def test_text_keeps_names_inert(planted):
    text = evaluate(result_of(*planted, **{"a\x1b[2J\nb": planted[1][:, 0]})).to_text()
    assert r"'a\x1b[2J\nb'" in text


def test_views_add_their_annotations_if_they_hold_the_same_samples(planted):
    embedding, labels = planted
    ids = np.array([f"s{row}" for row in range(600)], object)
    result = result_of(embedding, labels)
    result.dataset = result.dataset.assign_coords(sample=ids)
    views = xr.Dataset(
        {"v": (("sample", "v_feature"), embedding)},
        {"sample": ids, "kind": ("sample", labels[:, 1])},
    )
    assert evaluate(result, views).known["kind"].best == 1
    with pytest.raises(InputError, match="'s599' in the views and 's0' in the result"):
        evaluate(result, views.isel(sample=slice(None, None, -1)))
    with pytest.raises(InputError, match="views have 10 samples"):
        evaluate(result, views.isel(sample=slice(10)))


def test_a_cluster_gives_the_same_evaluation(planted, client):
    result = result_of(*planted, kind=planted[1][:, 0])
    on_threads = evaluate(result)
    with client.as_current():
        assert evaluate(result) == on_threads

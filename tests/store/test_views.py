import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mvmc_dask.errors import InputError
from mvmc_dask.store import annotations, feature_names, is_sparse, open_views, sample_ids, take_rows

X = np.arange(24.0).reshape(8, 3)
IDS = list("abcdefgh")
GAPPED = np.where(X == 4, np.nan, X)
SMALL = 3 * 256  # bytes for blocks of three rows


def blocks_of(view):
    return dask.compute(*view.data.to_delayed().ravel())


def unknown_length(values):
    array = da.from_array(np.vstack([values, -np.ones((4, 3))]), chunks=(4, 2))
    return array[array[:, 0] >= 0]


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (X, X),
        (X.astype(">f4"), X),
        (np.asfortranarray(X.astype("u1")), X),
        (X > 5, X > 5),
        (X.tolist(), X),
        (X.astype(object), X),
        (np.ma.masked_equal(X.astype(int), 4), GAPPED),
        (da.ma.masked_equal(da.from_array(X.astype(int), chunks=3), 4), GAPPED),
        (pd.DataFrame(GAPPED).astype("Int64"), GAPPED),
        (pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 5}), np.c_[X[:, 0], X[:, 1] > 5]),
        (pd.DataFrame(X).astype(pd.SparseDtype(float, 0)), X),
        (pd.DataFrame(GAPPED).astype(pd.SparseDtype(float)), GAPPED),
        (pd.Series(X[:, 0]), X[:, :1]),
        (xr.DataArray(X.T, dims=("gene", "sample")), X),
        (da.from_array(X, chunks=((0, 5, 0, 3), (1, 2))), X),
        (da.from_array(X, chunks=(1, 3)), X),
        (unknown_length(X), X),
        (da.from_array(X, chunks=((5, 0, 3), (1, 2))).map_blocks(sp.csc_matrix), X),
        *[(sp.coo_matrix(X).asformat(form), X) for form in ("coo", "csc", "lil", "dok", "bsr")],
    ],
)
def test_any_array_becomes_blocks_of_whole_rows(view, expected):
    opened = open_views({"v": view}, block_bytes=SMALL)["v"]
    assert opened.dims == ("sample", "v_feature")
    assert_array_equal(opened.values, expected)
    for block, rows in zip(blocks_of(opened), opened.chunks[0], strict=True):
        assert type(block) is (sp.csr_array if is_sparse(opened) else np.ndarray)
        assert block.shape == (rows, expected.shape[1])
        assert 0 < rows <= 6


def test_memory_is_shared_and_never_changed():
    sparse = sp.csr_array(X)
    views = open_views([X, sparse], block_bytes=SMALL)
    assert all(np.shares_memory(block, X) for block in blocks_of(views["view_0"]))
    assert all(np.shares_memory(block.data, sparse.data) for block in blocks_of(views["view_1"]))
    repeated = sp.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert blocks_of(open_views(repeated)["view_0"])[0].data.tolist() == [2, 4]
    assert repeated.data.tolist() == [1, 2, 3]


@given(st.permutations(range(8)), st.sampled_from([IDS, range(8), range(10, 18)]))
def test_rows_are_matched_by_id(order, ids):
    table = pd.DataFrame(X, index=ids, columns=["x", "y", "z"])
    array = xr.DataArray(X, {"cell": list(ids), "first": ("cell", X[:, 0])}, ("cell", "gene"))
    views = open_views({"a": table, "b": table.iloc[order], "c": array[order].chunk(3)})
    for name in "abc":
        assert_array_equal(views[name], X)
    assert_array_equal(annotations(views)["first"], X[:, 0])
    assert sample_ids(views).compute().astype(str).tolist() == list(map(str, ids))
    assert feature_names(views, "a").tolist() == ["x", "y", "z"]
    assert feature_names(views, "c").tolist() == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({}, "no view"),
        (None, "cannot be a NoneType"),
        ({"a": X, "b": X[:5]}, "'a' has 8, 'b' has 5"),
        ({"a": X[:, 0]}, r"'a' has shape \(8,\).*reshape"),
        ({"a": X.reshape(2, 4, 3)}, r"\(2, 4, 3\)"),
        ({"a": X[:0]}, "empty"),
        ({"a": X.astype(complex)}, "real numbers"),
        ({"a": X.astype(str)}, "real numbers"),
        ({"a": [[1, 2], [3]]}, "different lengths"),
        ({"a": "a.csv"}, "mvmc ingest"),
        ({"a": pd.DataFrame({"n": [1, 2], "town": [3, "Ulm"]})}, "'town'.*row 1 holds 'Ulm'"),
        ({"a": pd.DataFrame({"kind": pd.Categorical([1, 2])})}, "'kind'"),
        ({"a": pd.DataFrame({"day": pd.date_range("2020", periods=2)})}, "'day'"),
        ({"a": pd.DataFrame(X, index=list("abcdefgb"))}, "'b' twice, in rows 1 and 7"),
        ({"a": pd.DataFrame(X, IDS), "b": pd.DataFrame(X, list("abcdefgz"))}, "'b' lacks.*'h'"),
        ({"a": pd.DataFrame(X), "b": pd.DataFrame(X, [8, 7, 6, 5, 4, 3, 2, 1])}, "'b' lacks.*'0'"),
        ({"a/b": X}, "slash"),
        ({"..": X}, "Rename"),
        ({"sample": X}, "reserved"),
        ({"a": X, "a_feature": X}, "in use"),
        ({1: X, "1": X}, "same name"),
        (xr.Dataset({"a": (("cell", "gene"), X)}), "no dimension named 'sample'"),
        (xr.Dataset({"a": (("sample", "f"), X[:2])}, {"sample": [5, 5]}), "'5' twice"),
    ],
)
def test_bad_views_are_refused_by_name(source, message):
    with pytest.raises(InputError, match=message):
        open_views(source)


def test_a_dataset_keeps_its_order_and_annotations():
    dataset = xr.Dataset(
        {
            "z": (("f", "sample"), X.T),
            "a": (("sample", "f"), X),
            "kind": ("sample", pd.Categorical(list("xyxyxyx") + [None])),  # noqa: RUF005
            "weights": ("f", [1, 2, 3]),
        },
        {"sample": np.arange(8) * 10, "f": ["p", "q", "r"]},
    )
    views = open_views(open_views(dataset))
    assert list(views) == ["z", "a"]
    assert_array_equal(views["z"], X)
    assert annotations(views)["kind"].values.tolist() == [*"xyxyxyx", ""]
    assert sample_ids(views)[1].compute() == "10"
    assert feature_names(views, "z").tolist() == ["p", "q", "r"]


@given(st.lists(st.integers(0, 7)).map(sorted), st.booleans())
def test_take_rows(rows, sparse):
    view = open_views(sp.csr_array(X) if sparse else X, block_bytes=SMALL)["view_0"]
    taken = take_rows(view.data, rows).compute()
    assert_array_equal(taken.toarray() if sparse else taken, X[rows])

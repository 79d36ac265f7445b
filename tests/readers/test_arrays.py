import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mvmc_dask.errors import InputError
from mvmc_dask.readers import matrix, numpy_files, variables
from tests.readers.stored import load, numbers

X = numbers(24, 6)
COUNTS = np.random.default_rng(0).poisson(0.5, (24, 6))
LABELS = np.arange(24) % 3


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        for module in (matrix, numpy_files, variables):
            patch.setattr(module, "BLOCK_VALUES", 50)
        yield


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">f8"), X.reshape(24, 2, 3)])
def test_npy(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    np.save(tmp_path / "kind.npy", LABELS)
    got = load(tmp_path, tmp_path / "x.npy", tmp_path / "kind.npy")
    assert_array_equal(got.views["x"], X)
    assert got.annotations == {"kind": LABELS.tolist()}


def test_npz_with_marked_views(tmp_path):
    path, ids = tmp_path / "set.npz", [f"{i:03}" for i in range(24)]
    np.savez_compressed(path, view_a=X, view_b=X[:, 0], label_kind=LABELS, ids=ids, other=X)
    got = load(tmp_path, path)
    assert (got.shapes, got.ids) == ([(24, 6), (24, 1)], ids)
    assert got.annotations == {"kind": LABELS.tolist()}
    assert "left out: 'other'" in got.text
    np.savez(path, view_a=X, label_kind=LABELS[:20])
    with pytest.raises(InputError, match="label_kind has 20 values for 24 samples"):
        load(tmp_path, path)
    np.savez(path, view_a=X, view_b=X[:20])
    with pytest.raises(InputError, match=r"view_b has 20 samples .* has 24"):
        load(tmp_path, path)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "mtx"])
def test_sparse_files_stay_sparse(tmp_path, layout):
    if layout == "mtx":
        scipy.io.mmwrite(path := tmp_path / "x.mtx", sp.coo_array(COUNTS))
    else:
        sp.save_npz(path := tmp_path / "x.npz", sp.coo_array(COUNTS).asformat(layout))
    got = load(tmp_path, path)
    assert_array_equal(got.values, COUNTS)
    assert got.summary.views["x"].sparse
    assert_array_equal(load(tmp_path, path, samples_in="columns").values, COUNTS.T)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_unpickled(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")] * 2)
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "b.npz", view_a=X, label_b=trap)
    (tmp_path / "c.npy").write_bytes(pickle.dumps(trap))
    for name in ("a.npy", "b.npz", "c.npy"):
        with pytest.raises(InputError, match="pickle"):
            load(tmp_path, tmp_path / name)
    assert load(tmp_path, tmp_path / "b.npz", exclude="label_b").shapes == [(24, 6)]
    assert not (tmp_path / "sprung").exists()


def test_absurd_shapes_and_short_files(tmp_path):
    shape, banner = (10**9, 10**6), "%%MatrixMarket matrix coordinate real general\n"
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"shape": shape, "fortran_order": False, "descr": "<f8"}
        np.lib.format.write_array_header_1_0(file, header)
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.create_dataset("x", shape, "f4", chunks=(10, 10))
    (tmp_path / "c.mtx").write_text(f"{banner}{shape[0]} {shape[1]} 1\n1 1 1\n")
    zarr.create_array(tmp_path / "d.zarr", shape=shape, chunks=(10, 10), dtype="f4")
    for name in ("a.npy", "b.h5", "c.mtx", "d.zarr"):
        with pytest.raises(InputError, match="declares the shape 1,000,000,000 × 1,000,000"):
            load(tmp_path, tmp_path / name)
    (tmp_path / "c.mtx").write_text(f"{banner}3 3 2\n1 1 1\n")
    with pytest.raises(InputError, match="declares 2 entries and holds 1"):
        load(tmp_path, tmp_path / "c.mtx")


def test_plain_hdf5(tmp_path):
    ids = [f"s{i}" for i in range(24)]
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        file.update({"views/a": X, "views/b": X.T[:4], "labels": LABELS, "sample_ids": ids})
    got = load(tmp_path, path)
    assert (got.ids, got.annotations) == (ids, {"labels": LABELS.tolist()})
    assert_array_equal(got.views["views_b"], X[:, :4])
    assert load(tmp_path, path, select="views/b", sample_dim=1).shapes == [(24, 4)]


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_a_grid_over_time(tmp_path, engine):
    field = np.where(np.arange(6) == 4, np.nan, X).reshape(24, 2, 3)
    times = pd.date_range("2020-01-01", periods=24)
    dataset = xr.Dataset(
        {"sst": (("time", "lat", "lon"), field), "time_bnds": (("time", "nv"), X[:, :2])},
        {"time": times, "lat": np.float32([0.1, 5]), "season": ("time", LABELS)},
    )
    dataset.to_netcdf(path := tmp_path / "t.nc", engine=engine)
    got = load(tmp_path, path)
    assert_array_equal(got.values, field.reshape(24, 6))
    assert (got.ids[1], got.features["sst"][1]) == ("2020-01-02", "lat=0.1,lon=1")
    assert (list(got.annotations), got.summary.views["sst"].missing_features) == (["season"], 1)
    by_lon = load(tmp_path, path, sample_dim="lon").values
    assert_array_equal(by_lon, field.transpose(2, 0, 1).reshape(3, 48))


def test_zarr_from_xarray(tmp_path):
    dataset = xr.Dataset(
        {"rain": (("day", "station"), X)}, {"station": np.array(list("abcdef"), object)}
    )
    path = tmp_path / "t.zarr"
    dataset.to_zarr(path, consolidated=False, encoding={"rain": {"chunks": (12, 6)}})
    with pytest.raises(InputError, match="--sample-dim"):
        load(tmp_path, path)
    got = load(tmp_path, path, sample_dim="station")
    assert got.ids == list("abcdef")
    assert_array_equal(got.values, X.T)
    (path / "rain" / "c" / "1" / "0").unlink()
    with pytest.raises(InputError, match="lacks 1 of its 2 chunks"):
        load(tmp_path, path, sample_dim="day")
    got = load(tmp_path, path, sample_dim="day", allow_empty_chunks=True)
    assert got.summary.views["rain"].missing_samples == 12


def test_zarr_arrays_and_our_own_store(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=X)
    sp.save_npz(tmp_path / "b.npz", sp.csr_array(COUNTS))
    load(tmp_path, tmp_path / "a.zarr", tmp_path / "b.npz")
    (tmp_path / "again").mkdir()
    got = load(tmp_path / "again", tmp_path / "store.zarr")
    assert_array_equal(np.hstack(list(got.views.values())), np.hstack([X, COUNTS]))
    assert [view.sparse for view in got.summary.views.values()] == [False, True]


def test_a_missing_sparse_sample_survives_a_choice_of_columns():
    source = matrix.from_array(sp.csr_array([[np.nan, 0, 0], [1, 2, 3], [4, 0, 0]]))
    chosen = sp.vstack(list(matrix.with_columns(source, np.array([1, 2])).blocks()))
    assert_array_equal(chosen.toarray(), [[np.nan, 0], [2, 3], [0, 0]])


@given(st.integers(1, 60), st.integers(1, 30), st.booleans(), st.integers(0, 99))
def test_rearranging_through_the_disk_agrees_with_numpy(n, d, sparse, seed):
    rng = np.random.default_rng(seed)
    values = rng.poisson(0.7, (n, d))
    source = matrix.stacked([matrix.from_array(sp.csr_array(values) if sparse else values)])
    rows = rng.permutation(np.r_[rng.permutation(n)[: n - n // 4], -1, -1])
    expected = values[rows].astype(float)
    expected[rows < 0] = [np.nan] + [0 if sparse else np.nan] * (d - 1)

    def whole(found):
        return np.vstack([block.toarray() if sparse else block for block in found.blocks()])

    with matrix.Scratch() as scratch:
        assert_array_equal(whole(matrix.transposed(source, scratch)), values.T)
        assert_array_equal(whole(matrix.taken(source, rows, scratch)), expected)


@pytest.mark.parametrize(("view", "ids"), [("{}/X", "{}/ids"), ("{}", "{}_sample_ids")])
def test_views_with_their_own_ids_are_joined_by_them(tmp_path, view, ids):
    values, names = numbers(12, 3), [f"s{i}" for i in range(12)]
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        for name, step in (("a", 1), ("b", -1)):
            file[view.format(name)], file[ids.format(name)] = values[::step], names[::step]
        file["b/label" if "/" in view else "b_label"] = np.arange(12)[::-1] // 6
    got = load(tmp_path, path)
    assert got.ids == names
    assert_array_equal(list(got.views.values()), [values, values])
    assert list(got.annotations.values()) == [[0] * 6 + [1] * 6]


def test_hdf5_that_was_not_written_to_its_end(tmp_path):
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        file.create_dataset("x", (30, 4), "f4", chunks=(10, 4))[:10] = 1
    with pytest.raises(InputError, match="x lacks 2 of its 3 chunks"):
        load(tmp_path, path)


def test_netcdf_labels_and_values_that_were_never_written(tmp_path):
    values = numbers(12, 3).astype(np.float32)
    values[2, 1] = 9.969209968386869e36
    one_hot = np.eye(2)[np.arange(12) % 2]
    dataset = xr.Dataset({"x": (("sample", "f"), values), "label": (("sample", "k"), one_hot)})
    dataset.to_netcdf(
        path := tmp_path / "t.nc", engine="scipy", encoding={"x": {"_FillValue": None}}
    )
    got = load(tmp_path, path)
    assert (list(got.views), got.annotations) == (["x"], {"label": [0, 1] * 6})
    assert np.argwhere(np.isnan(got.values)).tolist() == [[2, 1]]


def test_stacked_files_pair_their_views_by_name(tmp_path):
    a, b = numbers(12, 3), numbers(12, 3, seed=1)
    np.savez(tmp_path / "part1.npz", view_a=a[:6], view_b=b[:6])
    np.savez(tmp_path / "part2.npz", view_b=b[6:], view_a=a[6:])
    assert_array_equal(load(tmp_path, f"v={tmp_path}/part*").views["v_a"], a)
    np.savez(tmp_path / "part2.npz", view_a=a[6:], view_c=b[6:])
    with pytest.raises(InputError, match="cannot be stacked"):
        load(tmp_path, f"v={tmp_path}/part*")


def test_ids_are_not_given_to_a_view_of_another_length(tmp_path):
    ids = [f"s{i}" for i in range(12)]
    np.savez(path := tmp_path / "t.npz", view_a=numbers(12, 3), view_b=numbers(14, 3), ids=ids)
    with pytest.raises(InputError, match="view_b has none"):
        load(tmp_path, path)

import numpy as np
import pytest
import xarray as xr
from scipy import sparse

from mvmc_dask import InputError
from mvmc_dask.exports import export_matrix, matrices

RANGES = [(slice(None), slice(None)), (slice(33, 120), slice(70, None))]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(matrices, "CHUNK", 32)
    monkeypatch.setattr(matrices, "BATCH", 64)
    monkeypatch.setattr(matrices, "ENTRY_CHUNK", 100)


@pytest.mark.parametrize(("rows", "columns"), RANGES)
def test_dense_matrices(fitted, tmp_path, rows, columns):
    for name, matrix in {"U": fitted.commonality, "D_1": fitted.individuality[1]}.items():
        export_matrix(fitted, name, tmp_path / "m.zarr", rows, columns)
        written = xr.open_zarr(tmp_path / "m.zarr")["value"]
        np.testing.assert_allclose(written, matrix.compute()[rows, columns], atol=1e-12)
        np.testing.assert_array_equal(written["column"], np.arange(150)[columns])


@pytest.mark.parametrize(("rows", "columns"), RANGES)
def test_sparse_matrices(fitted, tmp_path, rows, columns):
    for name, matrix in {"L": fitted.laplacian, "W_y": fitted.affinity["y"]}.items():
        export_matrix(fitted, name, tmp_path / "m.zarr", rows, columns)
        entries = xr.open_zarr(tmp_path / "m.zarr").compute()
        places = entries["row"].data, entries["column"].data
        written = sparse.coo_array((entries["value"].data, places), (150, 150))
        expected = np.zeros((150, 150))
        expected[rows, columns] = matrix.compute().toarray()[rows, columns]
        np.testing.assert_allclose(written.toarray(), expected)


def test_refusals_write_nothing(fitted, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="U, D_0, D_1, W_x, W_y, L"):
        export_matrix(fitted, "D_2", tmp_path / "m.zarr")
    with pytest.raises(InputError, match="0:150"):
        export_matrix(fitted, "U", tmp_path / "m.zarr", slice(100, 200))
    monkeypatch.setattr(matrices, "free_bytes", lambda _: 8 * 150 * 150 - 1)
    with pytest.raises(InputError, match="Export a range"):
        export_matrix(fitted, "U", tmp_path / "m.zarr")
    assert not list(tmp_path.iterdir())

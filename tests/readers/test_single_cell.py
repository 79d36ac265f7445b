import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from mvmc_dask.errors import InputError
from mvmc_dask.readers import matrix
from tests.readers.stored import load, numbers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # anndata's, on writing Zarr

X = np.random.default_rng(0).poisson(0.6, (20, 6))
CELLS = [f"cell{i}" for i in range(20)]
PROTEIN = numbers(20, 2)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_VALUES", 16)


def cells(kind=sp.csr_matrix):
    obs = pd.DataFrame(
        {"type": pd.Categorical(["T", None] * 10), "age": pd.array([1, None] * 10, "Int64")}, CELLS
    )
    obsm = {"X_pca": numbers(20, 3), "protein": pd.DataFrame(PROTEIN, CELLS, ["CD3", "CD4"])}
    data = anndata.AnnData(kind(X), obs, obsm=obsm, layers={"counts": kind(2 * X)})
    data.var_names = list("abcdef")
    return data


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix, np.array])
def test_h5ad(tmp_path, kind):
    cells(kind).write_h5ad(path := tmp_path / "rna.h5ad")
    got = load(tmp_path, path)
    assert got.features == {"rna": list("abcdef"), "protein": ["CD3", "CD4"]}
    assert_array_equal(got.views["rna"], X)
    assert_array_equal(got.views["protein"], PROTEIN)
    assert (got.ids, got.annotations["type"]) == (CELLS, ["T", ""] * 10)
    assert_array_equal(got.annotations["age"], [1, np.nan] * 10)
    assert got.summary.views["rna"].sparse == (kind is not np.array)


def test_layer_and_obsm_in_zarr(tmp_path):
    cells().write_zarr(path := tmp_path / "rna.zarr")
    got = load(tmp_path, path, layer="counts", obsm="X_pca")
    assert list(got.views) == ["rna", "X_pca"]
    assert_array_equal(got.values, 2 * X)
    with pytest.raises(InputError, match="no layer 'spliced'; it has 'counts'"):
        load(tmp_path, path, layer="spliced")


def test_modalities_are_joined_by_their_own_names(tmp_path):
    with h5py.File(path := tmp_path / "both.h5mu", "w") as file:
        anndata.io.write_elem(file, "obs", cells().obs)
        modalities = file.create_group("mod")
        modalities.attrs["mod-order"] = ["rna", "atac"]
        for name, rows in (("rna", slice(None)), ("atac", slice(None, 1, -1))):
            part = anndata.AnnData(sp.csr_matrix(X[rows]), pd.DataFrame(index=CELLS[rows]))
            anndata.io.write_elem(modalities, name, part)
    with pytest.raises(InputError, match="share 18 sample ids"):
        load(tmp_path, path)
    got = load(tmp_path, path, join="inner")
    assert (list(got.views), got.ids) == (["rna", "atac"], CELLS[2:])
    assert_array_equal(got.views["atac"], X[2:])
    assert list(load(tmp_path, path, select="atac").views) == ["atac"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x.attrs.create("shape", [10**12, 10**12]), "declares the shape"),
        (lambda x: x["indices"].write_direct(np.array([99]), None, np.s_[5:6]), "damaged"),
    ],
)
def test_a_damaged_sparse_matrix(tmp_path, spoil, message):
    cells().write_h5ad(path := tmp_path / "rna.h5ad")
    with h5py.File(path, "r+") as file:
        spoil(file["X"])
    with pytest.raises(InputError, match=message):
        load(tmp_path, path)


KINDS = ["Gene Expression"] * 4 + ["Antibody Capture"] * 2


def tenx_folder(path):
    path.mkdir()
    with gzip.open(path / "matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, sp.coo_array(X.T))
    (path / "barcodes.tsv").write_text("\n".join(CELLS))
    (path / "features.tsv").write_text("".join(f"E{j}\tg{j}\t{k}\n" for j, k in enumerate(KINDS)))


def tenx_hdf5(path):
    rows = sp.csr_array(X)
    arrays = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr, "shape": [6, 20]}
    arrays |= {"barcodes": CELLS, "features/feature_type": KINDS}
    with h5py.File(path, "w") as file:
        file.create_group("matrix").update(arrays | {"features/name": [f"g{j}" for j in range(6)]})


@pytest.mark.parametrize("save", [tenx_folder, tenx_hdf5])
def test_tenx_gives_a_view_for_each_feature_type(tmp_path, save):
    save(tmp_path / "pbmc")
    got = load(tmp_path, tmp_path / "pbmc")
    assert (got.ids, got.features["antibody_capture"]) == (CELLS, ["g4", "g5"])
    assert_array_equal(np.hstack([got.views["gene_expression"], got.views["antibody_capture"]]), X)


def test_loom(tmp_path):
    with h5py.File(path := tmp_path / "t.loom", "w") as file:
        file.update({"matrix": X.T, "col_attrs/CellID": CELLS, "row_attrs/Gene": list("abcdef")})
    got = load(tmp_path, path)
    assert got.ids == CELLS
    assert_array_equal(got.values, X)


@pytest.mark.parametrize(("kind", "array"), [(sp.csr_matrix, "X/data"), (np.array, "X")])
def test_a_lost_chunk_of_anndata_in_zarr(tmp_path, kind, array):
    cells(kind).write_zarr(path := tmp_path / "rna.zarr")
    next(f for f in (path / array).rglob("0*") if f.is_file()).unlink()
    with pytest.raises(InputError, match=f"{array} lacks"):
        load(tmp_path, path)


def test_h5ad_with_feature_types_and_repeated_names(tmp_path):
    data = anndata.AnnData(X, pd.DataFrame(index=["cell"] * 20))
    data.var["feature_types"] = ["Gene Expression"] * 4 + ["Antibody Capture"] * 2
    data.write_h5ad(path := tmp_path / "both.h5ad")
    got = load(tmp_path, path, no_ids=True)
    assert (list(got.views), got.ids) == (["gene_expression", "antibody_capture"], None)
    assert_array_equal(got.views["antibody_capture"], X[:, 4:])


def test_a_glob_takes_a_tenx_matrix_and_its_companions_as_one(tmp_path):
    scipy.io.mmwrite(tmp_path / "GSM1_matrix.mtx", sp.coo_array(X.T))
    (tmp_path / "GSM1_barcodes.tsv").write_text("\n".join(CELLS))
    (tmp_path / "GSM1_genes.tsv").write_text("".join(f"E{i}\tG{i}\n" for i in range(6)))
    got = load(tmp_path, tmp_path / "GSM1_*")
    assert (list(got.views), got.ids) == (["GSM1"], CELLS)

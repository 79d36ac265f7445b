import csv

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

from mvmc_dask import InputError
from mvmc_dask.exports import add_to_obs, export_labels, export_obs, labels, labels_frame


def test_the_frame_holds_the_result(fitted, sample_ids):
    frame = labels_frame(fitted)
    assert list(frame.index) == sample_ids
    np.testing.assert_array_equal(frame[["clustering_0", "clustering_1"]], fitted.labels)
    confidence = fitted.dataset["confidence"]
    np.testing.assert_allclose(frame.filter(like="confidence"), confidence, atol=1e-4)
    np.testing.assert_allclose(frame.filter(like="membership_1_"), fitted.memberships[1])


def test_csv_ids_are_text_and_never_formulas(fitted, tmp_path, caplog):
    export_labels(fitted, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)  # unquoted cells become floats
    assert [row[0] for row in rows[:9]] == (
        ["007", "'=1+1", "-5", "'@home", 'say "hi", twice', "1e5", "é漢", "NA", "'+cmd|x"]
    )
    np.testing.assert_array_equal([row[1:3] for row in rows], fitted.labels)
    assert "3 text cells" in caplog.text


def test_xlsx_and_parquet_hold_ids_unchanged(fitted, sample_ids, tmp_path):
    export_labels(fitted, tmp_path / "a.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(id_, "s") for id_ in sample_ids]
    export_labels(fitted, tmp_path / "a.parquet")
    assert list(pd.read_parquet(tmp_path / "a.parquet")["sample"]) == sample_ids


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_tables_are_written_in_blocks(tmp_path, monkeypatch, name, read):
    monkeypatch.setattr(labels, "BLOCK_ROWS", 10)
    values = np.arange(70).reshape(35, 2)
    dims = ("sample", "clustering")
    dataset = xr.Dataset({"labels": (dims, values), "confidence": (dims, values / 100)})
    dataset = dataset.chunk(sample=4)
    assert [len(table) for table in labels.label_tables(dataset)] == [12, 12, 11]
    export_labels(dataset, tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name), np.c_[np.arange(35), values, values / 100])


@pytest.mark.parametrize(("name", "message"), [("a.txt", "ends in .csv"), ("a.xlsx", "a sheet")])
def test_a_table_that_cannot_be_written_is_refused_early(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        labels.check_table_path(tmp_path / name, 2 * 10**6)


@pytest.fixture
def cells(sample_ids):
    ids = ["stranger", *sample_ids[:9:-1]]
    obs = pd.DataFrame({"donor": np.arange(len(ids))}, pd.Index(ids, dtype=object))
    return anndata.AnnData(np.ones((len(ids), 2)), obs)


def assert_labelled(obs, fitted):
    assert obs["mvmc_clustering_0"].isna().tolist() == [True] + [False] * 140
    assert obs["mvmc_clustering_1"].iloc[1:].tolist() == [str(k) for k in fitted.labels[:9:-1, 1]]
    assert obs["donor"].tolist() == list(range(141))


def test_obs_is_matched_by_id_and_no_column_is_overwritten(fitted, cells):
    add_to_obs(fitted, cells)
    assert_labelled(cells.obs, fitted)
    with pytest.raises(InputError, match="already has the column"):
        add_to_obs(fitted, cells)
    cells.obs_names = [f"other{row}" for row in range(len(cells))]
    with pytest.raises(InputError, match="shares no id"):
        add_to_obs(fitted, cells, prefix="new_")


def test_an_h5ad_file_is_copied_and_left_alone(fitted, cells, tmp_path):
    source = tmp_path / "cells.h5ad"
    cells.write_h5ad(source)
    before = source.read_bytes()
    export_obs(fitted, source, tmp_path / "labelled.h5ad")
    assert_labelled(anndata.read_h5ad(tmp_path / "labelled.h5ad").obs, fitted)
    with pytest.raises(InputError, match="in place"):
        export_obs(fitted, source, source)
    assert source.read_bytes() == before


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning")
def test_a_published_mudata_file(data_dir, tmp_path):
    source = data_dir / "files" / "citeseq_demo.h5mu"
    with h5py.File(source) as file:
        ids = anndata.io.read_elem(file["obs"]).index.to_numpy(object)
    values, dims = np.arange(len(ids))[:, None] % 3, ("sample", "clustering")
    labelled = xr.Dataset({"labels": (dims, values), "confidence": (dims, values / 2)})
    export_obs(labelled.assign_coords(sample=ids[::-1]), source, tmp_path / "a.h5mu")
    with h5py.File(tmp_path / "a.h5mu") as file:
        obs = anndata.io.read_elem(file["obs"])
    np.testing.assert_array_equal(obs["mvmc_clustering_0"].astype(int), values[::-1, 0])

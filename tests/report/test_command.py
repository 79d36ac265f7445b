import shutil

import pandas as pd
import pytest

from mvmc_dask import MVMC, report
from mvmc_dask.cli import main
from mvmc_dask.store import write_store


@pytest.fixture(scope="module")
def fitted(views, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    write_store(views, folder / "store.zarr")
    MVMC([6, 2], random_state=0).fit(folder / "store.zarr").result_.save(folder / "result.zarr")
    return folder


def run(folder, *options):
    return main(["report", str(folder / "result.zarr"), *map(str, options)])


def test_page_and_tables_from_the_fitted_store(fitted, tmp_path):
    assert run(fitted, "--tables", tmp_path) == 0
    assert "Marked by" in (fitted / "result.html").read_text("utf-8")
    assert pd.read_csv(tmp_path / "clusters.csv")["size"].sum() == 2 * 300
    features = pd.read_csv(tmp_path / "markers.csv")["feature"]
    assert features.str.startswith("'=").any() and not features.str.startswith("=").any()
    counts = pd.read_csv(tmp_path / "annotation_counts.csv")
    assert counts.query("annotation == 'side' and clustering == 1")["samples"].sum() == 270


def test_a_moved_store_is_left_out_until_it_is_named(fitted, tmp_path):
    page = tmp_path / "page.html"
    shutil.move(fitted / "store.zarr", tmp_path / "moved")
    try:
        assert run(fitted, "--out", page) == 0
        assert "has since moved or changed" in page.read_text("utf-8")
        assert run(fitted, "--out", page, "--store", tmp_path / "moved") == 0
        assert "Marked by" in page.read_text("utf-8")
    finally:
        shutil.move(tmp_path / "moved", fitted / "store.zarr")


def test_nothing_of_the_users_is_overwritten(fitted, tmp_path):
    (tmp_path / "markers.csv").write_text("mine")
    assert run(fitted, "--out", tmp_path / "markers.csv") == 2
    assert run(fitted, "--out", tmp_path / "page.html", "--tables", tmp_path) == 2
    assert run(fitted, "--out", tmp_path / "page.html", "--tables", tmp_path / "markers.csv") == 2
    assert run(fitted, "--out", fitted / "result.zarr" / "page.html") == 2
    assert [path.name for path in tmp_path.iterdir()] == ["markers.csv"]
    assert (tmp_path / "markers.csv").read_text() == "mine"


@pytest.mark.parametrize(("suffix", "module"), [("xlsx", "openpyxl"), ("parquet", "pyarrow")])
def test_typed_formats_hold_names_unchanged(summary, tmp_path, suffix, module):
    pytest.importorskip(module)
    report.write_tables(summary, tmp_path, suffix)
    read = pd.read_excel if suffix == "xlsx" else pd.read_parquet
    features = read(tmp_path / f"markers.{suffix}")["feature"]
    assert features.tolist() == summary.markers.table["feature"].tolist()

"""The job files in pipelines/ run as their comments say."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from mvmc_dask import open_views
from mvmc_dask.datasets import Planted, figure_one
from mvmc_dask.metrics import matched_nmi
from mvmc_dask.pipeline import load_job, run_job
from mvmc_dask.store import write_store


@pytest.fixture
def examples(tmp_path):
    for path in Path(__file__).parents[2].glob("pipelines/*.toml"):
        shutil.copy(path, tmp_path)
    return tmp_path


def run(path, **variables):
    """On threads and with no report, which other tests cover."""
    return run_job(load_job(path, variables, {"cluster": {}, "outputs.report": None}))


def test_the_jobs_on_the_demo_data(examples):
    views, truth = figure_one()
    known = {name: ("sample", labels) for name, labels in truth.items()}
    store = open_views(views).assign_coords(known).isel(sample=slice(600))
    write_store(store, examples / "output/demo.zarr")
    assert run(examples / "demo.toml").manifest.status == "published"
    run(examples / "co_clustering.toml")
    features = pd.read_csv(examples / "output/co-features.csv")
    assert features.groupby("view")["cluster"].nunique().tolist() == [4, 4]


def test_the_nightly_job(examples):
    lengths = {"region": 9.0, "a": 8.0, "b": 7.0}
    groupings = {"region": 2, "a": 4, "b": 3}
    views, truth = Planted(600, groupings, {"purchases": lengths, "visits": lengths}, 12).draw()
    folder = examples / "data/2027-01-02"
    folder.mkdir(parents=True)
    ids = pd.Index([f"c{row:03d}" for row in range(600)], name="id")
    pd.DataFrame(views["purchases"], ids).add_prefix("item").to_csv(folder / "purchases.csv")
    pd.DataFrame(views["visits"], ids).add_prefix("page")[:580].to_csv(folder / "visits.csv")
    pd.DataFrame({"region": truth.pop("region")}, ids).to_csv(folder / "customers.csv")
    run(examples / "nightly.toml", date="2027-01-02")
    table = pd.read_csv(examples / "output/nightly/2027-01-02/segments.csv", index_col=0)
    assert matched_nmi(table.loc[ids].filter(like="clustering").to_numpy(), truth).min() > 0.98

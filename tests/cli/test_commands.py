import io
import json
import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from mvmc_dask import MVMC, MVMCC, open_result, open_views
from mvmc_dask.cli import main
from mvmc_dask.cli.console import logging_to_stderr
from mvmc_dask.datasets import Planted
from mvmc_dask.progress import log, stage
from mvmc_dask.store import write_store

LENGTHS = {"a": 8.0, "b": 7.0}
CASE = Planted(200, {"a": 3, "b": 2}, {"x": LENGTHS, "y": LENGTHS}, n_features=8)


def store_at(path, part=0, rows=slice(None)):
    views, truth = CASE.draw(part=part)
    known = {name: ("sample", labels) for name, labels in truth.items()}
    write_store(open_views(views).assign_coords(known).isel(sample=rows), path)
    return path


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_at(tmp_path_factory.mktemp("commands") / "views.zarr")


@pytest.fixture(scope="module")
def result(store):
    path = store.with_name("result.zarr")
    assert main(["fit", str(store), "--clusters", "3,2", "--out", str(path)]) == 0
    return path


@pytest.fixture
def mvmc(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words, code=0):
        capsys.readouterr()
        found = main([str(word) for word in words])
        printed = capsys.readouterr()
        assert found == code, printed.err
        assert "Traceback" not in printed.err
        return printed

    return run


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "mvmc_dask", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--clusters" in done.stdout
    assert "pydantic" in loaded
    assert not loaded & {"numpy", "pandas", "dask", "zarr", "sklearn"}


def test_an_ascii_terminal_gets_the_summary(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "rows.csv").write_text("id,x,y\na,0.5,1.5\nb,2.5,0.1\nc,1.1,0.7\n")
    command = [sys.executable, "-m", "mvmc_dask", "ingest", "views.zarr", "rows.csv"]
    assert b"\\xd7" in subprocess.check_output(command, cwd=tmp_path)


def test_the_demo_finds_both_groupings_and_writes_nothing(mvmc, tmp_path):
    lines = mvmc("demo").out.splitlines()
    table = np.array([line.split()[2:] for line in lines if line.startswith("  clustering")], float)
    assert table.max(axis=0).min() >= 0.98
    assert set(table.argmax(axis=0)) == {0, 1}
    assert not list(tmp_path.iterdir())


def test_fit_equals_the_estimator_at_seed_0(store, result):
    expected = MVMC([3, 2], random_state=0).fit(store).labels_
    np.testing.assert_array_equal(xr.open_zarr(result)["labels"], expected)


def test_options_reach_the_estimator(mvmc, store):
    options = "--clusters auto, --given a --lambda1 3 --no-commonality --neighbors 4 --seed 7"
    options += " --view-weights x=2,y=1 --scaling x=standard --graph-rows 100 --no-evaluate"
    mvmc("fit", store, "--out", "r", *options.split())
    found = open_result("r")
    assert found.n_clusters == [2]
    expected = {"given": ["a"], "lambda1": 3, "commonality": False, "n_neighbors": 4, "seed": 7}
    expected |= {"view_weights": {"x": 2, "y": 1}, "graph_rows": 100}
    assert {key: found.settings[key] for key in expected} == expected
    assert found.scaling["x"]["method"] == "standard"
    assert "evaluation" not in found.attrs


def test_co_clustering_and_its_feature_labels(mvmc, store):
    options = "--model mvmcc --clusters x=3,y=2 --feature-clusters 2 --no-evaluate"
    mvmc("fit", store, "--out", "r", *options.split())
    expected = MVMCC([3, 2], 2, random_state=0).fit(store).feature_labels_
    table = pd.read_csv(io.StringIO(mvmc("export", "r", "--features").out))
    assert table["view"].tolist() == ["x"] * 8 + ["y"] * 8
    assert table["cluster"].tolist() == [*expected["x"], *expected["y"]]


def test_info(mvmc, store, result):
    for path in (store, result):
        facts = json.loads(mvmc("info", path, "--json").out)
        assert facts["n_samples"] == 200
        assert {name: view["n_features"] for name, view in facts["views"].items()} == {
            "x": 8,
            "y": 8,
        }
        assert "200 samples" in mvmc("info", path).out
    assert facts["n_clusters"] == [3, 2]
    assert facts["evaluation"] == json.loads(mvmc("evaluate", result, "--json").out)


def test_predict_and_export(mvmc, result):
    exported = pd.read_csv(io.StringIO(mvmc("export", result).out))
    np.testing.assert_array_equal(exported.filter(like="clustering"), open_result(result).labels)
    mvmc("predict", result, store_at("new.zarr", part=1), "--out", "new.parquet")
    names = dict(zip(CASE.draw()[1]["a"], exported["clustering_0"], strict=True))
    expected = [names[label] for label in CASE.draw(part=1)[1]["a"]]
    assert pd.read_parquet("new.parquet")["clustering_0"].tolist() == expected
    mvmc("export", result, "--matrix", "U", "--rows", "10:20", "--columns", ":5", "--out", "u")
    assert xr.open_zarr("u")["value"].shape == (10, 5)


def test_fit_replaces_a_result_of_other_data_and_restore_goes_back(mvmc, store):
    for source in (store, store_at("few.zarr", rows=slice(80))):
        mvmc("fit", source, "--clusters", "3", "--out", "r", "--no-evaluate")
    current, kept = mvmc("restore", "r", "--list").out.splitlines()
    assert "80 samples" in current
    mvmc("restore", "r", kept.split()[0])
    assert len(open_result("r").labels) == 200


def test_a_dry_run_writes_nothing(mvmc, store, tmp_path):
    assert "passes" in mvmc("fit", store, "--clusters", "3,2", "--out", "r", "--dry-run").out
    assert not list(tmp_path.iterdir())


def test_init_writes_a_job_that_runs(mvmc, tmp_path):
    views, _ = CASE.draw()
    np.savez("data.npz", **{f"view_{name}": view for name, view in views.items()})
    mvmc("init", "job.toml", "data.npz")
    assert "exists" in mvmc("init", code=2).err
    mvmc("run", "job.toml", "--dry-run")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.npz", "job.toml"]
    mvmc("run", "job.toml", "--set", "model.clusters=3,2")
    assert len(pd.read_csv("labels.csv")) == 200
    assert "<html" in (tmp_path / "report.html").read_text(encoding="utf-8")
    logged = mvmc("run", "job.toml", "--set", "model.clusters=[3, 2]", "--log-json").err
    skipped = [line["stage"] for line in map(json.loads, logged.splitlines())]
    assert skipped == ["ingest", "fit", "evaluate", "export", "report"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit {store} --clusters four --out r", "--clusters: cannot read 'four'"),
        ("fit {store} --clusters 3 --lambda1 -1 --out r", "--lambda1"),
        ("fit {store} --clusters 3 --workers 0 --out r", "--workers"),
        ("fit {store} --clusters 300 --out r", "only 200 samples"),
        ("fit {store} --clusters 3 --given c --out r", "'c'"),
        ("fit {store} --clusters 3 --out {store}", "path of its own"),
        ("fit {result} --clusters 3 --out r", "is a result"),
        ("fit absent --clusters 3 --out r", "does not exist"),
        ("info absent", "does not exist"),
        ("evaluate {store}", "is a view store"),
        ("export {result} --features", "no feature clusters"),
        ("export {result} --out {result}/labels.csv", "inside"),
        ("restore {result}", "no earlier version"),
        ("run absent.toml", "mvmc init"),
        ("demo --save {store}", "replaces nothing"),
    ],
)
def test_bad_input_gets_a_message_and_code_2(mvmc, store, result, tmp_path, words, message):
    words = [word.format(store=store, result=result) for word in words.split()]
    assert message in mvmc(*words, code=2).err
    assert not list(tmp_path.iterdir())


def test_a_terminal_shows_the_running_stage_below_the_messages(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    chatter = {"name": "distributed", "levelno": logging.INFO, "msg": "State start"}
    handlers = list(logging.getLogger().handlers)
    with logging_to_stderr(as_json=False, quiet=False, debug=False), stage("graph"):
        logging.getLogger().handle(logging.makeLogRecord(chatter))
        log.warning("see https://me:secret@host/x")
        assert terminal.getvalue().endswith("warning: see https://***@host/x\ngraph 0 s")
    assert terminal.getvalue().rpartition("\x1b[K")[2].startswith("graph: done")
    assert "State start" not in terminal.getvalue()
    assert logging.getLogger().handlers == handlers

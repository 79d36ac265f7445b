import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from mvmc_dask.cli import main
from mvmc_dask.errors import InputError
from mvmc_dask.ingestion import IngestOptions, ingest, source_paths
from mvmc_dask.store import ViewWriter, open_views
from tests.readers.stored import load, numbers

FRAME = pd.DataFrame(numbers(22, 3), pd.Index([f"s{i}" for i in range(22)], name="id"), list("abc"))


@pytest.fixture
def table(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv"


def test_xarray_reads_the_store(tmp_path, table):
    ingest(tmp_path / "store", {"left": table, "right": {"path": table, "exclude": "a"}})
    dataset = xr.open_zarr(tmp_path / "store", consolidated=False)
    assert_array_equal(dataset["right"].sel(sample="s3"), FRAME.loc["s3", ["b", "c"]])


def test_a_dry_run_writes_nothing(tmp_path, table):
    summary = ingest(tmp_path / "store", table, dry_run=True)
    assert (summary.n_samples, summary.written) == (22, False)
    assert list(tmp_path.iterdir()) == [table]


def test_an_interrupted_ingest_leaves_the_old_store_or_none(tmp_path, table, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    ingest(tmp_path / "old", f"first={table}")
    monkeypatch.setattr(ViewWriter, "close", interrupt)
    for name in ("old", "new"):
        with pytest.raises(KeyboardInterrupt):
            ingest(tmp_path / name, f"second={table}")
    assert_array_equal(open_views(tmp_path / "old")["first"], FRAME)
    assert not (tmp_path / "new").exists()


def test_a_named_glob_is_stacked_and_a_bare_one_is_not(tmp_path):
    for i in range(11):
        FRAME[2 * i : 2 * i + 2].to_csv(tmp_path / f"part{i}.csv")
    got = load(tmp_path, f"all={tmp_path}/part*.csv")
    assert got.ids == list(FRAME.index)
    assert_array_equal(got.views["all"], FRAME)
    assert (
        len(
            source_paths(f"{tmp_path}/part*.csv", IngestOptions(annotations=tmp_path / "part0.csv"))
        )
        == 12
    )
    FRAME[:2][["b", "a", "c"]].to_csv(tmp_path / "part1.csv")
    with pytest.raises(InputError, match="same columns"):
        load(tmp_path, f"all={tmp_path}/part*.csv")
    assert list(load(tmp_path, f"{tmp_path}/part[01].csv").views) == ["part0", "part1"]


def test_urls(tmp_path, table):
    with fsspec.open("memory://ingest/u.npy", "wb") as file:
        np.save(file, FRAME.to_numpy())
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/t.csv?token=secret"
        try:
            got = load(tmp_path, url, "memory://ingest/*.npy", join="position")
        finally:
            server.shutdown()
    assert_array_equal(got.views["t"], got.views["u"])
    assert "secret" not in got.text


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        (["absent.csv"], {}, "does not exist"),
        (["*.nothing"], {}, "No file matches"),
        (["."], {}, "is a folder"),
        ([], {}, "nothing to ingest"),
        (["t.csv", "t.csv"], {}, "both give a view named 't'"),
        (["t.csv"], {"seperator": ";"}, "seperator: no such option"),
        (["t.csv"], {"id_column": "name"}, "no column 'name'"),
        (["t.csv"], {"split": {"rna": "g*"}}, "no feature matches"),
    ],
)
def test_mistakes(tmp_path, table, monkeypatch, sources, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        ingest("store", sources, **options)


def test_the_command(tmp_path, table, capsys):
    FRAME.T.to_csv(turned := tmp_path / "turned.csv")
    arguments = ["ingest", str(tmp_path / "store"), str(table), f"other={turned}", "--json"]
    settings = ["other:samples-in=columns", "t:split=x=a", "t:split=y=[bc]"]
    assert main(arguments + [f"--set={setting}" for setting in settings]) == 0
    views = json.loads(capsys.readouterr().out)["views"]
    assert {name: view["n_features"] for name, view in views.items()} == {
        "x": 1,
        "y": 2,
        "other": 3,
    }
    assert views["other"]["reason"] == "as asked"
    assert main([*arguments, "--set", "third:no-ids"]) == 2
    assert main(["ingest", str(table), str(turned)]) == 2
    assert table.read_text() == FRAME.to_csv()

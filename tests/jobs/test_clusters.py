"""Whole jobs on real scheduler and worker processes, and on an S3 server."""

import json
import os
import re
import signal
import socket
from dataclasses import replace

import fsspec
import numpy as np
import pandas as pd
from distributed import Client, WorkerPlugin, get_task_stream

from mvmc_dask import MVMC, open_result
from mvmc_dask.cli import main
from mvmc_dask.store import write_store
from tests.jobs.nightly import CASE, OnMessage
from tests.processes import DaskProcesses
from tests.s3 import s3, s3_server  # noqa: F401


def kill_a_worker_in(client, tasks, folder):
    class DiesOnce(WorkerPlugin):  # local, so that the workers need not import this module
        def transition(self, key, start, finish, **_):
            for task in tasks:
                if finish == "executing" and str(key).startswith(task):
                    try:
                        (folder / task).touch(exist_ok=False)
                    except FileExistsError:
                        return
                    os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(DiesOnce())


def test_workers_are_killed_during_the_graph_and_during_a_sweep(tmp_path):
    store, tasks = tmp_path / "views.zarr", ["_search_block", "_sweep_block"]
    write_store(replace(CASE, n_samples=2500).draw()[0], store)
    on_threads = MVMC([3, 3], graph_rows=500, random_state=0).fit(store)
    argv = f"fit {store} --clusters 3,3 --graph-rows 500 --out {tmp_path}/result".split()
    with (
        DaskProcesses(tmp_path, workers=3) as cluster,
        Client(cluster.address, set_as_default=False) as client,
    ):
        client.wait_for_workers(3)
        kill_a_worker_in(client, tasks, tmp_path)
        assert main([*argv, "--scheduler-file", str(cluster.scheduler_file)]) == 0
        assert [worker.poll() for worker in cluster.workers].count(-signal.SIGKILL) == 2
    result = open_result(tmp_path / "result")
    np.testing.assert_array_equal(result.labels, on_threads.labels_)
    np.testing.assert_allclose(result.objective, on_threads.objective_)


def test_a_job_over_tls_loses_its_scheduler_and_resumes_on_threads(nightly, tmp_path, capsys):
    with DaskProcesses(tmp_path, tls=True) as cluster:
        table = [f"{key} = {json.dumps(value)}" for key, value in cluster.settings.items()]
        text = nightly.file.read_text()
        nightly.file.write_text("\n".join([text, "[cluster]", *table]))
        assert nightly.command() == 0
        first = nightly.labels
        nightly.deliver(slice(0, 500))
        with OnMessage("sweep 2:", cluster.scheduler.kill):
            assert nightly.command("--timeout", "4") == 3
    np.testing.assert_array_equal(nightly.labels, first)
    nightly.file.write_text(text)
    assert nightly.command() == 0
    assert "resumed after sweep 2" in capsys.readouterr().err
    np.testing.assert_array_equal(nightly.labels[:400], first)


def test_a_scheduler_that_does_not_answer_gives_code_3(nightly):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*unheard.getsockname())
        assert nightly.command("--scheduler", address, "--timeout", "0.3") == 3
    assert json.loads((nightly.folder / "manifest.json").read_text())["status"] == "failed"
    assert nightly.command("--workers", "100000") == 2
    assert not (nightly.folder / "views.zarr").exists()  # both were found before the ingest


def test_a_callers_own_client_is_used_and_left_open(nightly):
    options = {"processes": False, "n_workers": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(host="127.0.0.1", protocol="tcp://", **options) as client:
        with get_task_stream(client) as stream:
            nightly.run()
        assert any(str(task["key"]).startswith("_sweep_block") for task in stream.data)
        assert client.submit(abs, -1).result() == 1


def test_a_whole_job_on_s3(nightly, s3, capsys):  # noqa: F811
    on_disk = nightly.run().result.labels
    fs = fsspec.filesystem("s3")
    for name in ("left.csv", "right.csv", "known.csv"):
        fs.put_file(nightly.folder / name, f"{s3}/{name}")
    text = nightly.file.read_text()
    nightly.file.write_text(re.sub(r'"(\w+\.\w+)"', rf'"{s3}/\1"', text))

    def stop():
        raise KeyboardInterrupt

    with OnMessage("sweep 2:", stop):
        assert nightly.command() == 130
    assert fs.find(f"{s3}/result.zarr.work")
    assert nightly.command() == 0
    assert "resumed after sweep 2" in capsys.readouterr().err
    np.testing.assert_array_equal(open_result(f"{s3}/result.zarr").labels, on_disk)
    np.testing.assert_array_equal(pd.read_csv(f"{s3}/labels.csv").filter(like="cluster"), on_disk)
    assert nightly.run().manifest.skipped == ["ingest", "fit", "evaluate", "export"]

    fs.invalidate_cache()
    assert not [name for name in fs.find(s3) if re.search(r"\.work/|\.new/|-leases/", name)]
    assert os.environ["AWS_SECRET_ACCESS_KEY"].encode() not in fs.cat_file(f"{s3}/manifest.json")

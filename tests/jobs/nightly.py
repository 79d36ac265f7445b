"""A small recurring job, and ways to run it."""

import logging
import multiprocessing
import os
import signal
from dataclasses import replace

import numpy as np
import pandas as pd

from mvmc_dask.cli import main
from mvmc_dask.datasets import Planted
from mvmc_dask.pipeline import load_job, run_job
from mvmc_dask.progress import log
from mvmc_dask.result import open_result

CASE = Planted(
    400, {"a": 3, "b": 3}, {"left": {"a": 8, "b": 7}, "right": {"a": 7, "b": 8}}, n_features=8
)
JOB = """
sources = ["left.csv", "right.csv"]
store = "views.zarr"
[ingest]
annotations = "known.csv"
[model]
clusters = [3, 3]
[evaluation]
support = false
[outputs]
result = "result.zarr"
labels = "labels.csv"
manifest = "manifest.json"
"""


class Nightly:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.file = folder, folder / "job.toml"
        self.result = folder / "result.zarr"
        self.file.write_text(JOB)
        self.deliver()

    def deliver(self, rows=slice(0, 400), ids="id", edit=lambda table: table):
        """Write the sources: some rows of one population of 1,000."""
        views, truth = replace(CASE, n_samples=1000).draw()
        index = pd.Index([f"{ids}{row:04d}" for row in range(1000)], name="id")
        for name, values in views.items():
            table = pd.DataFrame(values, index).add_prefix(name)
            edit(table.iloc[rows]).to_csv(self.folder / f"{name}.csv")
        self.truth = pd.DataFrame(truth, index).iloc[rows]
        self.truth.to_csv(self.folder / "known.csv")

    def run(self, overrides=None, **options):
        return run_job(load_job(self.file, overrides=overrides), **options)

    def command(self, *options):
        return main(["run", str(self.file), *options])

    @property
    def labels(self):
        return open_result(self.result).labels

    @property
    def table(self):
        return pd.read_csv(self.folder / "labels.csv", index_col=0).filter(like="clustering")

    @property
    def leftovers(self):
        marks = (".work", "-draft-", ".new", "-lock", "scratch")
        return [p.name for p in self.folder.rglob("*") if any(mark in p.name for mark in marks)]


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(np.unique(second))


class OnMessage(logging.Handler):
    """Calls `action` at the first message of the package that starts with `text`."""

    def __init__(self, text, action):
        super().__init__()
        self.text, self.action, self.fired = text, action, False

    def emit(self, record):
        if not self.fired and record.getMessage().startswith(self.text):
            self.fired = True
            self.action()

    def __enter__(self):
        self.level_before = log.level
        log.setLevel(logging.INFO)
        log.addHandler(self)
        return self

    def __exit__(self, *_):
        log.removeHandler(self)
        log.setLevel(self.level_before)


def in_process(target, *args):
    """A real process, forked from a server that has the imports loaded, which saves seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "mvmc_dask.estimators", "distributed"])
    process = context.Process(target=target, args=args)
    process.start()
    return process


def exit_code(process):
    process.join(120)
    process.kill()
    return process.exitcode


def signalled_at(text, number, argv):
    with OnMessage(text, lambda: os.kill(os.getpid(), number)):
        raise SystemExit(main(argv))


def killed_at(text, argv):
    return exit_code(in_process(signalled_at, text, signal.SIGKILL, argv)) == -signal.SIGKILL

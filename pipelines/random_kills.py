"""Kill `mvmc run` at random moments, and check that no result is ever wrong or lost.

    python -m pipelines.random_kills [--kills 50] [--samples 3000] [--seed 0]

Each night brings new data. A twin job that is never killed gives the right labels. After each
kill the result and the table must be last night's or tonight's, whole. The command is run again
until it ends by itself, and must then have tonight's labels and no scratch data.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from mvmc_dask import open_result
from mvmc_dask.datasets import PLANTED
from mvmc_dask.pipeline import load_job, run_job

JOB = """
sources = ["../night.npz"]
store = "views.zarr"
[model]
clusters = [4, 3]
[outputs]
result = "result.zarr"
labels = "labels.csv"
manifest = "manifest.json"
keep = 1
"""
KEPT = {"job.toml", "views.zarr", "result.zarr", "result.zarr.versions", "labels.csv"}
KEPT |= {"manifest.json", ".labels.csv.mvmc", ".manifest.json.mvmc", ".views.zarr.mvmc-sources"}


def require(condition, problem):
    if not condition:
        sys.exit(f"FAILED: {problem}")


def run_until(folder, stage, delay):
    """SIGKILL the command `delay` seconds after `stage` starts. Give the stage that it died in."""
    command = [sys.executable, "-m", "mvmc_dask", "run", str(folder / "job.toml"), "--log-json"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        lines = []
        for line in process.stderr:
            lines.append(json.loads(line))
            if stage and (lines[-1].get("stage"), lines[-1].get("event")) == (stage, "start"):
                time.sleep(delay)
                process.kill()
    require(process.returncode <= 0, f"a run ended with {lines[-1:]}")
    last = [line for line in lines if "stage" in line][-1]
    where = last["stage"] if last["event"] == "start" else f"after {last['stage']}"
    return where if process.returncode else None


def check_outputs(folder, *allowed):
    found = {
        "the result": open_result(folder / "result.zarr").labels,
        "the result, read by xarray,": xr.open_zarr(folder / "result.zarr")["labels"],
        "the table": pd.read_csv(folder / "labels.csv").filter(like="clustering"),
    }
    for what, labels in found.items():
        require(any(np.array_equal(labels, right) for right in allowed), f"{what} is wrong")


def torment(root, kills, n_samples, rng):
    twin, victim = root / "twin", root / "victim"
    for folder in (twin, victim):
        folder.mkdir()
        (folder / "job.toml").write_text(JOB)
    deaths, night, old = Counter(), 0, None
    while deaths.total() < kills:
        views, _ = replace(PLANTED["mixed"], n_samples=n_samples).draw(part=night)
        np.savez(root / "night.npz", **{f"view_{name}": view for name, view in views.items()})
        right = run_job(load_job(twin / "job.toml"))
        new = right.result.labels
        # Each stage is as likely a target as any other, or the short ones would hardly be hit.
        for stage, seconds in right.manifest.timings.items() if night else []:
            if rng.random() < 0.6 or deaths.total() == kills:
                continue
            if where := run_until(victim, stage, rng.uniform(0, 1.1 * seconds)):
                deaths[where] += 1
                check_outputs(victim, old, new)
        run_until(victim, None, 0)
        check_outputs(victim, new)
        stray = {path.name for path in victim.iterdir()} - KEPT
        require(not stray, f"night {night} left {stray}")
        require(len(list(victim.glob("result.zarr.versions/*"))) == min(night, 1), "stray versions")
        print(f"night {night}: right labels, {deaths.total()} kills so far", flush=True)
        night, old = night + 1, new
    print(f"No wrong or lost result in {deaths.total()} kills: {dict(deaths.most_common())}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--samples", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        torment(Path(root), args.kills, args.samples, np.random.default_rng(args.seed))


if __name__ == "__main__":
    main()

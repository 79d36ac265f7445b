"""Every command and estimator method, timed on a small store and on a large one.

python -m pipelines.benchmarks.interfaces [--samples 2000 2000000] [--folder DIR]
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from mvmc_dask import MVMC
from pipelines.benchmarks.scale import three
from pipelines.benchmarks.speed import COUNTS, timed

COMMANDS = [
    "--help",
    "demo",
    "ingest copy.zarr {store}",
    "info {store}",
    "fit {store} --clusters 6,4,3 --out result.zarr --dry-run",
    "fit {store} --clusters 6,4,3 --out result.zarr",
    "evaluate result.zarr",
    "predict result.zarr {store} --out predicted.parquet",
    "export result.zarr --out labels.csv",
    "export result.zarr --matrix U --rows 0:2000 --columns 0:2000 --out u.zarr",
    "report result.zarr --out page.html",
]


def measure(folder, n_samples):
    store = three(folder, n_samples, 32).path
    print(f"== n = {n_samples:,}")
    for command in COMMANDS:
        words = [sys.executable, "-m", "mvmc_dask", *shlex.split(command.format(store=store.name))]
        _, seconds = timed(subprocess.run, words, cwd=folder, check=True, capture_output=True)
        print(f"{seconds:6.2f} s  mvmc {command}", flush=True)
    print(f"the report has {(folder / 'page.html').stat().st_size / 1e6:.1f} MB")
    model = MVMC(COUNTS, random_state=0)
    for method in (model.plan, model.fit, model.predict, model.transform):
        print(f"{timed(method, store)[1]:6.2f} s  MVMC.{method.__name__}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[2000, 2_000_000])
    parser.add_argument("--folder", help="default: the temporary folder")
    arguments = parser.parse_args()
    for size in arguments.samples:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            measure(Path(scratch), size)

"""The time of an unchanged job's rerun, and what checkpoints add to a fit.

python -m pipelines.benchmarks.rerun [--samples 2000000] [--repeats 3] [--folder DIR]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from mvmc_dask import MVMC
from pipelines.benchmarks.scale import three

JOB = """
store = "{store}"
[model]
clusters = [6, 4, 3]
[outputs]
result = "result.zarr"
labels = "labels.csv"
manifest = "manifest.json"
"""


def run_command(job):
    """The seconds of the whole process, with Python's start."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "mvmc_dask", "run", job, "--quiet"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def fit(store, work_dir):
    """Wall and CPU seconds. With no work folder the same rows go through files, unrecorded."""
    began = time.perf_counter(), time.process_time()
    MVMC([6, 4, 3], work_dir=work_dir, random_state=0).fit(store).result_.discard_scratch()
    return time.perf_counter() - began[0], time.process_time() - began[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", help="where the store goes; by default the temporary folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        folder, tempfile.tempdir = Path(name), name  # both kinds of fit use the same disk
        store, job = three(folder, args.samples, 32).path, folder / "job.toml"
        job.write_text(JOB.format(store=store.name))
        first = run_command(job)
        again = median(run_command(job) for _ in range(args.repeats))
        skipped = json.loads((folder / "manifest.json").read_text())["skipped"]
        print(f"n = {args.samples:,}: first run {first:.1f} s, unchanged rerun {again:.1f} s")
        print(f"skipped: {', '.join(skipped)}")

        pairs = [(fit(store, None), fit(store, folder / "work")) for _ in range(args.repeats)]
        for place, clock in enumerate(["wall", "CPU"]):
            plain, kept = (median(pair[side][place] for pair in pairs) for side in (0, 1))
            print(f"fit, {clock}: {plain:.1f} s, with checkpoints {kept:.1f} s", end="")
            print(f" ({kept / plain - 1:+.0%})")


if __name__ == "__main__":
    main()

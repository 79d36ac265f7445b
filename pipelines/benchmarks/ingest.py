"""Peak memory and CPU time of `mvmc ingest` on large generated files, beside pandas' parsing.

python pipelines/benchmarks/ingest.py --megabytes 2000 [--folder DIR] [CASE...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

# NumPy and pandas are imported only in child processes: a child's peak memory starts from its
# parent's, so the parent has to stay small.
Command = list[str]


def table(
    folder: Path,
    size: int,
    width: int = 100,
    kind: str = "floats",
    name: str = "table.csv",
    shuffled: bool = False,
    prefixes: tuple[str, str] = ("sample", "f"),
) -> Command:
    """A header, an id and `width` numbers a line. A few thousand distinct lines are repeated."""
    import numpy as np

    rng = np.random.default_rng(0)
    shape = (max(50, 400_000 // width), width)
    values = rng.poisson(3, shape) if kind == "counts" else rng.standard_normal(shape).round(6)
    cells = values.astype(str)
    if kind == "gaps":
        cells[rng.random(shape) < 0.05] = "NA"
    lines = [",".join(row) for row in cells.tolist()]
    n = size // (sum(map(len, lines)) // len(lines) + len(prefixes[0]) + 9)
    with (folder / name).open("w") as file:
        file.write(",".join(["id", *(f"{prefixes[1]}{j}" for j in range(width))]) + "\n")
        order = rng.permutation(n) if shuffled else range(n)
        file.writelines(f"{prefixes[0]}{i},{lines[i % len(lines)]}\n" for i in order)
    return [str(folder / name)]


def two_orders(folder: Path, size: int) -> Command:
    return table(folder, size // 2) + table(folder, size // 2, name="other.csv", shuffled=True)


def h5ad(folder: Path, size: int, layout: str = "csr") -> Command:
    """Cells with 1,000 of 20,000 genes each, as float32 with int32 indices."""
    import anndata
    import h5py
    import numpy as np
    import pandas as pd
    import scipy.sparse as sp

    n = max(1, size // 8_000_000) * 1000
    block = sp.random_array((1000, 20_000), density=0.05, dtype=np.float32, rng=0).tocsr()
    with h5py.File(path := folder / "cells.h5ad", "w") as file:
        anndata.io.write_elem(file, "X", sp.vstack([block] * (n // 1000)).asformat(layout))
        for key, count in (("obs", n), ("var", 20_000)):
            names = pd.Index([f"{key}{i}" for i in range(count)], dtype=object)
            anndata.io.write_elem(file, key, pd.DataFrame(index=names))
    return [str(path)]


def absurd(folder: Path, size: int) -> Command:
    path = folder / "absurd.mtx"
    path.write_text("%%MatrixMarket matrix coordinate real general\n900000000 900000000 1\n1 1 1\n")
    return [str(path)]


CASES: dict[str, Callable[[Path, int], Command]] = {
    "csv": table,
    "csv-gaps": partial(table, kind="gaps"),
    "csv-counts": partial(table, kind="counts"),
    "csv-narrow": partial(table, width=10),
    "csv-turned": partial(table, width=2000, prefixes=("gene", "sample")),
    "csv-join": two_orders,
    "csv-wide": lambda folder, size: table(folder, min(size, 40_000_000), width=20_000),
    "h5ad-csr": h5ad,
    "h5ad-csc": partial(h5ad, layout="csc"),
    "absurd": absurd,
}


def generate(case: str, folder: Path, size: int) -> Command:
    return CASES[case](folder, size)


def parse_with_pandas(paths: Command) -> float:
    import pandas as pd

    began = time.process_time()
    for path in paths:
        pd.read_csv(path)
    return time.process_time() - began


def in_child(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def measure(case: str, folder: Path, size: int) -> str:
    paths = in_child(generate, case, folder, size)
    megabytes = sum(Path(path).stat().st_size for path in paths) / 1e6
    entry = "import sys; from mvmc_dask.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", entry, "ingest", "--quiet", str(folder / "store"), *paths]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != (2 if case == "absurd" else 0):
        raise SystemExit(f"{case}: mvmc ingest ended with {process.returncode}")
    seconds = usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    row = f"| {case} | {megabytes:,.0f} | {peak:,.0f} | {seconds:.1f} |"
    if not case.startswith("csv"):
        return f"{row} | |"
    parsing = in_child(parse_with_pandas, paths)
    return f"{row} {parsing:.1f} | {seconds / parsing:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--megabytes", type=int, default=200, help="the size of each case's files")
    parser.add_argument("--folder", help="needs free space of up to six times that size")
    args = parser.parse_args()
    print("| case | file, MB | peak memory, MB | CPU, s | pandas, s | ratio |\n" + "|---" * 6 + "|")
    for case in args.cases or CASES:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            print(measure(case, Path(folder), args.megabytes * 1_000_000), flush=True)


if __name__ == "__main__":
    main()

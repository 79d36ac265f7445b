"""Rerun an experiment of the paper: python -m pipelines.paper table2 mfeat.mat --out results"""

import argparse
import logging
import sys
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from mvmc_dask.cli.exits import exit_code_of
from mvmc_dask.errors import InputError
from mvmc_dask.exports.files import OutputFile
from mvmc_dask.exports.text_tables import write_csv
from mvmc_dask.report.style import png
from pipelines.paper import experiments, figures, tables
from pipelines.paper.data import Data, opened
from pipelines.paper.methods import Method
from pipelines.paper.runs import run_all

TABLES = ("table2", "table3", "table4", "ablation")
FIGURES = {"figure2": figures.lambda_grid, "figure3": figures.by_clusterings}


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m pipelines.paper", description=__doc__)
    commands = parser.add_subparsers(dest="experiment", required=True)
    for name in (*TABLES, *FIGURES):
        about = getattr(experiments, name).__doc__
        add = commands.add_parser(name, help=about, description=about).add_argument
        add(
            "sources",
            nargs=1 if name in FIGURES else "+",
            metavar="DATA",
            help="a store, or one file that `mvmc ingest` reads, for each data set",
        )
        add("--out", type=Path, required=True, help="a folder; runs saved there are not repeated")
        add("--runs", type=int, default=1 if name in FIGURES else 10, help="default: %(default)s")
        add("--labels", nargs="+", help="the annotations that hold classes (default: all)")
        add("--clusters", nargs="+", type=int, help="cluster counts (default: of the classes)")
        add("--only", nargs="+", default=["*"], metavar="METHOD", help="names or patterns")
        if name in FIGURES:
            add("--preset", choices=["paper"], help="the printed model in place of the default")
        if name == "figure2":
            add("--lambdas", nargs="+", type=float, default=experiments.LAMBDAS)
    args = parser.parse_args(argv)
    if args.runs < 1 or min(args.clusters or [2]) < 2:
        parser.error("--runs must be at least 1, and --clusters at least 2")
    return args


def methods_of(data: Data, args: argparse.Namespace) -> list[Method]:
    options = {name: value for name in ("preset", "lambdas") if (value := vars(args).get(name))}
    methods = getattr(experiments, args.experiment)(data, **options)
    if chosen := [m for m in methods if any(fnmatchcase(m.name, each) for each in args.only)]:
        return chosen
    raise InputError(f"--only matches none of: {', '.join(m.name for m in methods)}.")


def run(args: argparse.Namespace) -> None:
    table, picture = (OutputFile(args.out / f"{args.experiment}.{end}") for end in ("csv", "png"))
    table.check()
    if args.experiment in FIGURES:
        picture.check()
    found = []
    with ExitStack() as stack:
        sets = [stack.enter_context(opened(s, args.labels, args.clusters)) for s in args.sources]
        if len({data.name for data in sets}) < len(sets):
            raise InputError("Two data sets have the same name. Rename one, or run them apart.")
        print(tables.LEGEND)
        while sets:  # one at a time, so that a finished one's rows leave memory
            data = sets.pop(0)
            methods, distances = methods_of(data, args), args.experiment != "ablation"
            found.append(run_all(data, methods, args.runs, args.out / "runs", distances))
            print(
                f"\n{data.name}: {data.n_samples:,} samples, classes from {list(data.classes)}"
                + (f", SC and DI on {len(data.rows):,} rows" if distances else ""),
                tables.summary(found[-1]).to_string(),
                sep="\n",
                flush=True,
            )
    runs = pd.concat(found, ignore_index=True)
    if len(found) > 1:
        print(f"\nmean of the data sets\n{tables.summary(tables.overall(runs)).to_string()}")
    with table.writing() as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_csv([runs], file)
    if args.experiment in FIGURES:
        with picture.writing() as draft:
            draft.write_bytes(png(FIGURES[args.experiment](runs), dpi=110))


def main(argv: list[str] | None = None) -> int:
    args = parse(argv)
    try:
        run(args)
    except (InputError, OSError, KeyboardInterrupt) as error:
        return exit_code_of(error)
    return 0


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pipelines").setLevel(logging.INFO)
    sys.exit(main())

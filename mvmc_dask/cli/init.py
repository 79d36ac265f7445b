"""`mvmc init`: a commented job file to start from."""

import argparse
from pathlib import Path

from mvmc_dask.cli import options
from mvmc_dask.errors import InputError


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser("init", help="write a commented job file")
    parser.add_argument("job", nargs="?", default="job.toml", metavar="JOB.toml")
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="PATH or NAME=PATH, seen from the job's folder"
    )


def run(args: argparse.Namespace) -> int:
    from mvmc_dask.jobs.template import job_template

    values = {
        "store": "views.zarr",
        "model": {"clusters": "auto"},
        "outputs": {"result": "result.zarr", "labels": ["labels.csv"], "report": "report.html"},
    }
    text = job_template(values | ({"sources": args.sources} if args.sources else {}))
    path = Path(args.job)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} exists. Give the new job file another name.") from None
    print(f"Wrote {path}. Check its sources and clusters, then give it to `mvmc run`.")
    return 0

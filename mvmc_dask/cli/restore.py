"""`mvmc restore`: go back to a kept result."""

import argparse
from collections.abc import Iterator

from mvmc_dask.cli import options
from mvmc_dask.errors import InputError


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser("restore", help="list the kept results, or go back to one")
    parser.add_argument("result", metavar="RESULT")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("version", nargs="?", metavar="VERSION", help="by default the newest kept")
    which.add_argument("--list", action="store_true", help="list the versions and change nothing")


def run(args: argparse.Namespace) -> int:
    from mvmc_dask.store import list_versions, redact, restore, stored_kind

    if not any(stored_kind(version.url) == "result" for version in list_versions(args.result)):
        raise InputError(f"{args.result} is not a result of mvmc. Check the path.")
    if args.list:
        print("\n".join(_listing(args.result)))
    else:
        version = restore(args.result, args.version)
        print(
            f"{redact(args.result)} is now a copy of {version.id}. What it replaced is kept.\n"
            "Tables and reports are as they were; `mvmc export` and `mvmc report` renew them."
        )
    return 0


def _listing(path: str) -> Iterator[str]:
    from mvmc_dask.result import open_result
    from mvmc_dask.store import list_versions

    for version in list_versions(path):
        try:
            result = open_result(version.url)
            counts = ",".join(map(str, result.n_clusters))
            content = f"{result.dataset.sizes['sample']:,} samples, clusters {counts}"
        except InputError:
            content = "damaged"
        yield f"{version.id}  {'current' if version.current else 'kept':7}  {content}"

"""`mvmc export`: a result's labels or matrices, for other programs."""

import argparse
import sys
from pathlib import PurePath

from mvmc_dask.cli import options
from mvmc_dask.errors import InputError


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser(
        "export",
        help="write the labels as a table or into obs, or a matrix as Zarr",
        description="With no other option, write the labels and confidences by sample id.",
    )
    parser.add_argument("result", metavar="RESULT")
    parser.add_argument(
        "--out",
        metavar="PATH",
        help="for a table: .csv, .tsv, .parquet or .xlsx (default: CSV on the screen)",
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--obs", metavar="FILE", help="copy this .h5ad or .h5mu, adding the labels")
    what.add_argument("--features", action="store_true", help="the feature clusters of mvmcc")
    what.add_argument("--matrix", metavar="NAME", help="U, D_0, D_1 ..., W_<view> or L")
    parser.add_argument("--prefix", default="mvmc_", help="of the new obs columns (default mvmc_)")
    for side in ("--rows", "--columns"):
        parser.add_argument(side, type=span, metavar="START:STOP", help="a part of the matrix")
    options.add_cluster_options(parser)


def span(text: str) -> slice:
    start, stop = (int(end) if end else None for end in text.split(":"))
    return slice(start, stop)


def run(args: argparse.Namespace) -> int:
    from mvmc_dask import exports
    from mvmc_dask.exports.labels import feature_table, label_tables
    from mvmc_dask.exports.text_tables import write_csv
    from mvmc_dask.progress import stage
    from mvmc_dask.result import open_result

    if (args.obs or args.matrix) and not args.out:
        raise InputError("Name what to write with --out.")
    if (args.rows or args.columns) and not args.matrix:
        raise InputError("--rows and --columns choose a part of a --matrix.")
    if not args.obs and PurePath(args.out or "").suffix in (".h5ad", ".h5mu"):
        raise InputError(f"{args.out} is written as a labelled copy. Name the original with --obs.")
    result = open_result(args.result)
    with options.connect_as_asked(args), stage("export"):
        if args.matrix:
            rows, columns = args.rows or slice(None), args.columns or slice(None)
            exports.export_matrix(result, args.matrix, args.out, rows, columns)
        elif args.obs:
            exports.export_obs(result, args.obs, args.out, args.prefix)
        elif args.out:
            write = exports.export_feature_labels if args.features else exports.export_labels
            write(result, args.out)
        else:
            write_csv(
                [feature_table(result)] if args.features else label_tables(result), sys.stdout
            )
    return 0

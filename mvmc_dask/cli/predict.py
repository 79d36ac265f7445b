"""`mvmc predict`: label new samples from a saved result."""

import argparse
import sys

from mvmc_dask.cli import options


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser("predict", help="label the samples of another store")
    parser.add_argument("result", metavar="RESULT")
    parser.add_argument("store", metavar="STORE", help="its features are matched by name")
    parser.add_argument(
        "--out", metavar="FILE", help=".csv, .tsv, .parquet or .xlsx (default: CSV on the screen)"
    )
    options.add_cluster_options(parser)


def run(args: argparse.Namespace) -> int:
    from mvmc_dask.exports.labels import check_table_path, export_labels, label_tables
    from mvmc_dask.exports.text_tables import write_csv
    from mvmc_dask.progress import stage
    from mvmc_dask.result import open_result

    result = open_result(args.result)
    if args.out:
        check_table_path(args.out)
    with options.connect_as_asked(args), stage("predict"):
        predicted = result.predict(args.store)
        if args.out:
            export_labels(predicted, args.out)
        else:
            write_csv(label_tables(predicted), sys.stdout)
    return 0

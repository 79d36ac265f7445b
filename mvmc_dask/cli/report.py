"""`mvmc report`: explain a saved result in one HTML page."""

import argparse

from mvmc_dask.cli import options
from mvmc_dask.errors import InputError


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser("report", help="explain a result in one HTML page")
    parser.add_argument("result", metavar="RESULT")
    parser.add_argument("--out", metavar="FILE", help="the page (default: RESULT with .html)")
    parser.add_argument(
        "--store", metavar="STORE", help="the fitted views, if they are not where they were"
    )
    parser.add_argument("--tables", metavar="DIR", help="also write the page's tables here")
    parser.add_argument(
        "--table-format",
        choices=["csv", "tsv", "xlsx", "parquet"],
        default="csv",
        help="default csv; xlsx keeps a spreadsheet from reading ids as numbers or dates",
    )
    options.add_cluster_options(parser)


def run(args: argparse.Namespace) -> int:
    from mvmc_dask import report
    from mvmc_dask.exports.files import OutputFile
    from mvmc_dask.progress import stage
    from mvmc_dask.result import open_result
    from mvmc_dask.store import absolute_url, redact

    result = open_result(args.result)
    out = args.out or absolute_url(args.result).removesuffix(".zarr") + ".html"
    for output in filter(None, [out, args.tables]):
        for group in filter(None, [args.result, args.store, result.source]):
            if f"{absolute_url(output)}/".startswith(f"{absolute_url(group)}/"):
                raise InputError(
                    f"{redact(output)} lies inside {redact(group)}, which holds only its own "
                    "arrays. Choose a place beside it."
                )
    OutputFile(out).check()
    if args.tables:
        report.check_tables(args.tables, args.table_format)
    with options.connect_as_asked(args), stage("report"):
        summary = report.summarise(result, args.store)
        report.write_page(summary, out)
        if args.tables:
            report.write_tables(summary, args.tables, args.table_format)
    print(redact(out))
    return 0

"""`mvmc fit`: a job of one fit, described on the command line."""

import argparse

from mvmc_dask.cli import options
from mvmc_dask.cli.run import add_job_options, carry_out
from mvmc_dask.jobs.settings import ModelSettings


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser(
        "fit",
        help="find the clusterings of a store",
        description="Find the clusterings of a store, score them and save them. "
        "If it is stopped, the same command resumes.",
    )
    parser.add_argument("store", metavar="STORE", help="a store, or a Zarr group from xarray")
    parser.add_argument("--out", required=True, metavar="RESULT", help="the Zarr group to write")
    parser.add_argument(
        "--labels", action="append", metavar="FILE", help="also write the labels as a table"
    )
    parser.add_argument("--report", metavar="FILE", help="also write an HTML report")
    parser.add_argument("--keep", metavar="N", help="earlier results to keep (default 3)")
    parser.add_argument(
        "--work-dir", metavar="DIR", help="for checkpoints; by default beside the result"
    )
    parser.add_argument("--no-evaluate", action="store_true", help="do not score the result")
    add_job_options(parser)
    options.add_settings(parser.add_argument_group("what to look for"), ModelSettings)


def run(args: argparse.Namespace) -> int:
    from mvmc_dask.jobs.job import ONE_OFF, Job
    from mvmc_dask.jobs.validation import validated

    values = {
        "store": args.store,
        "work_dir": args.work_dir,
        "model": options.settings_given(args, ModelSettings.model_fields),
        "evaluation": {"enabled": not args.no_evaluate},
        "recurring": ONE_OFF,
        "outputs": {"result": args.out}
        | options.settings_given(args, ["labels", "report", "keep"]),
        "cluster": options.cluster_options(args),
    }
    return carry_out(validated(Job, values, "Bad option", options.as_flag), args)

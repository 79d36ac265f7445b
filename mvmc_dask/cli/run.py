"""`mvmc run`: a job described in a file."""

import argparse
from typing import TYPE_CHECKING, Any

from mvmc_dask.cli import options
from mvmc_dask.jobs.secrets import without_secrets

if TYPE_CHECKING:
    from mvmc_dask.jobs.job import Job


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser(
        "run",
        help="ingest, fit, evaluate, export and report, from a job file",
        description="Bring a job's outputs up to date. Unchanged stages are skipped, and a "
        "stopped job resumes.",
    )
    parser.add_argument("job", metavar="JOB.toml", help="`mvmc init` writes one")
    pairs: dict[str, Any] = {"action": "append", "default": [], "type": _pair}
    parser.add_argument("--var", metavar="NAME=VALUE", help="fill ${NAME} in the job", **pairs)
    parser.add_argument(
        "--set", metavar="KEY=VALUE", help="replace a value, as in model.lambda1=20", **pairs
    )
    parser.add_argument(
        "--accept-changes",
        action="store_true",
        help="go on despite fewer samples, other features or moved labels; choose scalings anew",
    )
    add_job_options(parser)


def add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="print the passes, memory and disk needed, and stop"
    )
    options.add_cluster_options(parser)


def run(args: argparse.Namespace) -> int:
    from mvmc_dask.jobs.loading import load_job, toml_value

    overrides = {key: toml_value(text) for key, text in args.set}
    job = load_job(args.job, dict(args.var), overrides, options.cluster_options(args))
    return carry_out(job, args, args.accept_changes)


def carry_out(job: Job, args: argparse.Namespace, accept_changes: bool = False) -> int:
    from mvmc_dask.pipeline import plan_job, run_job

    if args.dry_run:
        print(without_secrets(plan_job(job)))
        return 0
    outcome = run_job(job, accept_changes=accept_changes)
    manifest = outcome.manifest
    sections = [outcome.evaluation.to_text()] if outcome.evaluation else []
    if manifest.notes:
        sections.append("\n  ".join(["What was done to the data:", *manifest.notes]))
    if manifest.movement:
        moved = [found["moved"] for found in manifest.movement["clusterings"]]
        shares = ", ".join("new" if share is None else f"{share:.1%}" for share in moved)
        sections.append(f"Samples that changed cluster since the result before: {shares}")
    state = "is up to date" if manifest.status == "unchanged" else "is written"
    beside = f" See also: {', '.join(job.outputs.files)}" if job.outputs.files else ""
    sections.append(without_secrets(f"{job.outputs.result} {state}.{beside}"))
    print("\n\n".join(sections))
    return 0


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} must have the form NAME=VALUE")
    return name.strip(), value

"""The `mvmc` command. Each subcommand is a module with `add_parser` and `run`."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from mvmc_dask import __version__
from mvmc_dask.cli.console import logging_to_stderr
from mvmc_dask.cli.exits import exit_code_of, stopping_on_sigterm

COMMANDS = (
    *("demo", "ingest", "info", "fit", "evaluate", "predict", "export", "report"),
    *("init", "run", "restore"),
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mvmc",
        description="Find several different groupings of the same samples from several views.",
        epilog="Start with `mvmc demo`. `mvmc COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"mvmc {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        module.add_parser(subparsers)
        command = subparsers.choices[name]
        command.set_defaults(run=module.run)
        messages = command.add_argument_group("messages, on standard error")
        messages.add_argument("--log-json", action="store_true", help="one JSON object a line")
        messages.add_argument("--quiet", action="store_true", help="only warnings and errors")
        messages.add_argument("--debug", action="store_true", help="details and tracebacks")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a scheduler's locale may be ASCII
    args = build_parser().parse_args(argv)
    with logging_to_stderr(as_json=args.log_json, quiet=args.quiet, debug=args.debug):
        try:
            with stopping_on_sigterm():
                return args.run(args)
        except (Exception, KeyboardInterrupt) as error:
            return exit_code_of(error)

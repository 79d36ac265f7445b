"""Options that several commands share, and options made from the declared settings."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]

_CLUSTER = {
    "scheduler": ("ADDRESS", "the address of a running Dask scheduler"),
    "scheduler_file": ("FILE", "the file that such a scheduler wrote"),
    "workers": ("N", "start this many worker processes on this machine"),
    "threads_per_worker": ("N", "threads of each of those workers"),
    "memory_limit": ("SIZE", "memory of each of those workers, as in 1GB"),
    "timeout": ("SECONDS", "how long to wait for the scheduler and for workers"),
}


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def add_settings(group: Any, settings: type[BaseModel]) -> None:
    """One option for each field. Values stay text, for the model itself to check."""
    for key, field in settings.model_fields.items():
        if field.annotation in (bool, bool | None):
            group.add_argument(
                flag(key), action=argparse.BooleanOptionalAction, help=field.description
            )
            continue
        note = (
            f"as in {_typed(field.examples[0])}" if field.examples else f"default {field.default}"
        )
        kind = "N" if isinstance((field.examples or [field.default])[0], int | float) else "VALUE"
        group.add_argument(
            flag(key),
            required=field.is_required(),
            metavar=kind,
            help=f"{field.description} ({note})",
        )


def settings_given(args: argparse.Namespace, keys: Any) -> dict[str, Any]:
    return {key: getattr(args, key) for key in keys if getattr(args, key) is not None}


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where to run (by default, on this machine's threads)")
    for key, (metavar, text) in _CLUSTER.items():
        group.add_argument(flag(key), metavar=metavar, help=text)


def cluster_options(args: argparse.Namespace) -> dict[str, Any]:
    options = settings_given(args, _CLUSTER)
    if "scheduler_file" in options:
        options["scheduler_file"] = str(Path(options["scheduler_file"]).absolute())
    return options


def connect_as_asked(args: argparse.Namespace) -> Any:
    from mvmc_dask.clusters import ClusterSettings, connect
    from mvmc_dask.jobs.validation import validated

    return connect(validated(ClusterSettings, cluster_options(args), "Bad option", as_flag))


def as_flag(key: tuple[str, ...]) -> str:
    return flag(key[-1])


def print_json(value: Any) -> None:
    json.dump(value, sys.stdout, indent=2)
    print()


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise ValueError(text)  # argparse words the message
    return int(text)

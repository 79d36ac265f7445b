"""Reads a job file, and applies what a scheduler overrides."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mvmc_dask.errors import InputError
from mvmc_dask.jobs.job import Job
from mvmc_dask.jobs.validation import validated

MAX_BYTES = 2**22
_SCHEDULERS = {"scheduler", "scheduler_file"}
_CHOICE = re.compile("scheduler|slurm|workers|threads_per_worker|memory_limit")
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")


def load_job(
    path: str | os.PathLike[str],
    variables: Mapping[str, str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    cluster: Mapping[str, Any] | None = None,
) -> Job:
    """The job in a TOML file, with its paths taken from the file's folder.

    `variables` fill each `${name}`, ahead of the file's own [variables]. `overrides` replace
    values by dotted key, as in `{"model.lambda1": 20}`. So does `cluster` in that table, and a
    scheduler there takes the place of whichever cluster the file asks for.
    """
    values = _read(Path(path))
    for key, value in (overrides or {}).items():
        _put(values, key, value)
    if _SCHEDULERS & set(cluster or {}) and isinstance(values.get("cluster"), dict):
        values["cluster"] = {
            key: value for key, value in values["cluster"].items() if not _CHOICE.match(key)
        }
    for key, value in (cluster or {}).items():
        _put(values, f"cluster.{key}", value)
    defaults = values.pop("variables", {})
    if not isinstance(defaults, dict):
        raise InputError(f"{path}: variables must be a table, [variables].")
    known, used = {**defaults, **(variables or {})}, set()

    def fill(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        # An unset shell variable would turn ${folder}/result into /result.
        if name not in known or (variables or {}).get(name) == "":
            raise InputError(
                f"{path} uses ${{{name}}}, which has no value. "
                f"Pass --var {name}=VALUE, or set it under [variables]."
            )
        used.add(name)
        return str(known[name])

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [filled(item) for item in value]
        return _PLACEHOLDER.sub(fill, value) if isinstance(value, str) else value

    values = filled(values)
    # A misspelt --var would silently run on the file's default, which may be last year's date.
    if unused := sorted(set(variables or {}) - used - set(defaults)):
        raise InputError(
            f"{path} has no ${{{unused[0]}}}. Its variables: {', '.join(sorted(used)) or 'none'}."
        )
    return validated(Job, values, str(path)).relative_to(Path(path).absolute().parent)


def toml_value(text: str) -> Any:
    """A value typed on the command line: TOML if it is valid TOML, otherwise the text itself."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    return text if hasattr(value, "isoformat") else value


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MB, so it is not a job file.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. `mvmc init` writes a job file.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save the job file as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Look for missing or curly quotes, "
            "no-break spaces, and backslashes within double quotes."
        ) from None


def _put(values: dict[str, Any], key: str, value: Any) -> None:
    *tables, name = key.split(".")
    for table in tables:
        values = values.setdefault(table, {})
        if not isinstance(values, dict):
            raise InputError(f"Cannot set {key}: {table} is not a table.")
    values[name] = value

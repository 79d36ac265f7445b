"""The commented job file that `mvmc init` writes, made from the declarations themselves."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from mvmc_dask.jobs.job import Job

_COLUMN = 36  # of the comments
_INTRODUCTION = """\
# A job for `mvmc run`. Paths are relative to this file. Each commented key shows its default,
# or an example where it has none. Any text may hold ${name}, which `--var name=VALUE` fills."""


def job_template(values: Mapping[str, Any]) -> str:
    """Every key of a job with its description. Those in `values` are set, the rest commented."""
    return "\n".join([_INTRODUCTION, *_lines(Job, values)]) + "\n"


def _lines(model: type[BaseModel], values: Mapping[str, Any]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        table, description = field.annotation, field.description or ""
        if isinstance(table, type) and issubclass(table, BaseModel):
            yield from ["", f"# {description}", f"[{name}]", *_lines(table, values.get(name, {}))]
            continue
        shown = values.get(name, (field.examples or [field.default])[0])
        line = f"{name} = {'...' if shown is None else _toml(shown)}"
        line = line if name in values else f"# {line}"
        if model is Job:
            yield from ["", f"# {description}", line]
            continue
        for part in textwrap.wrap(description, 100 - _COLUMN - 2):
            yield f"{line:<{_COLUMN - 2}}  # {part}"
            line = ""


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)

"""Turns pydantic's findings into one message with the place and, for a wrong key, the right one."""

from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from mvmc_dask.errors import InputError

Key = tuple[str, ...]


def validated[Model: BaseModel](
    model: type[Model],
    values: Mapping[str, Any],
    origin: str,
    spell: Callable[[Key], str] = ".".join,
) -> Model:
    """Build `model`, or raise an InputError. `spell` writes a key as the user typed it."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        known = dict(_keys(model))
        problems: dict[Key, str] = {}
        for finding in error.errors():
            key = tuple(part for part in finding["loc"] if isinstance(part, str))
            if finding["type"] == "extra_forbidden":
                problems[key] = f"unknown key; {_suggestion(key, known)}"
                continue
            while key and key not in known:  # drop the branches of unions
                key = key[:-1]
            if finding["type"] == "missing":
                problems.setdefault(key, "this is required")
            elif finding["type"] == "value_error":
                problems.setdefault(key, str(finding["ctx"]["error"]))
            else:
                problems.setdefault(key, f"{finding['msg'].lower()}, not {finding['input']!r}")
        lines = [f"{spell(key)}: {text}" if key else text for key, text in problems.items()]
        separator = " " if len(lines) == 1 else "\n  "
        raise InputError(separator.join([f"{origin}:", *lines])) from None


def _table_in(annotation: Any) -> type[BaseModel] | None:
    """The model that a field holds, if it is a table or a list of them."""
    for kind in (annotation, *get_args(annotation)):
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind
    return None


def _keys(model: type[BaseModel], above: Key = ()) -> Iterator[tuple[Key, str]]:
    """Each key, with the other name that a user may know it by."""
    for name, field in model.model_fields.items():
        yield (*above, name), field.serialization_alias or name
        if table := _table_in(field.annotation):
            yield from _keys(table, (*above, name))


def _suggestion(wrong: Key, known: dict[Key, str]) -> str:
    siblings = [key for key in known if key[:-1] == wrong[:-1]]
    for keys, cutoff in ((siblings, 0.8), (list(known), 0.8), (siblings, 0.6)):
        by_name = {name: key for key in reversed(keys) for name in (key[-1], known[key])}
        for name in get_close_matches(wrong[-1].lower(), by_name, n=1, cutoff=cutoff):
            *table, right = by_name[name]
            if tuple(table) == wrong[:-1]:
                return f"did you mean {right}?"
            where = f"under [{'.'.join(table)}]" if table else "above the first [table]"
            return f"did you mean {right}, {where}?"
    return f"the keys here are {', '.join(key[-1] for key in siblings)}"

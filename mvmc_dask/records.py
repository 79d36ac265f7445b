"""Dataclasses of arrays and plain values, to and from `.npz` bytes. Nothing is pickled.

Field names are the stored format. Types come from the reader's annotations, never from the file.
"""

import io
import json
from dataclasses import fields, is_dataclass
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from mvmc_dask.arrays import Array


def dumps(record: object) -> bytes:
    arrays: dict[str, Any] = {}
    tree = json.dumps(_flatten(record, arrays))
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def loads[T](kind: type[T], data: bytes) -> T:
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        arrays = dict(file)
    record: T = _rebuild(kind, json.loads(arrays["tree"].tobytes()), arrays)
    return record


def _flatten(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if is_dataclass(value):
        return {"fields": {f.name: _flatten(getattr(value, f.name), arrays) for f in fields(value)}}
    if isinstance(value, dict):
        return {"items": {key: _flatten(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_flatten(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _member_for(node: Any, members: list[Any]) -> Any:
    """Of a union's members, the smallest dataclass that has all of the stored fields."""
    stored = set(node.get("fields", ())) if isinstance(node, dict) else set()
    if not stored:
        return members[0]
    fitting = [each for each in members if stored <= {f.name for f in fields(each)}]
    return min(fitting, key=lambda each: len(fields(each)))


def _rebuild(kind: Any, node: Any, arrays: dict[str, Array]) -> Any:
    if get_origin(kind) is Union:
        kind = _member_for(node, [each for each in get_args(kind) if each is not type(None)])
    inner = get_args(kind)[-1] if get_args(kind) else Any
    match node:
        case {"array": name}:
            return arrays[name]
        case {"fields": stored}:
            hints = get_type_hints(kind)
            return kind(**{key: _rebuild(hints[key], item, arrays) for key, item in stored.items()})
        case {"items": stored}:
            return {key: _rebuild(inner, item, arrays) for key, item in stored.items()}
        case list():
            return [_rebuild(inner, item, arrays) for item in node]
    return node

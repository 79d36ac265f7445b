"""What a reader finds in a file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.readers.matrix import Matrix
from mvmc_dask.readers.names import UNNAMED, matches

TEXT = np.dtypes.StringDType()  # 16 bytes for a short id, where a Python string takes 60


@dataclass
class Part:
    """Rows that belong together: a view, annotations, or both."""

    name: str
    where: str  # the file and the place in it, for messages
    matrix: Matrix | None = None
    ids: Array | None = None  # the names of the rows
    features: Array | None = None  # the names of the columns
    annotations: dict[str, Array] = field(default_factory=dict)  # a value for each row
    settled: bool = True  # whether the rows are known to be the samples
    reason: str = ""  # how the orientation was settled, if the format leaves it open
    samples_in: str = "rows"  # in the file
    id_name: str = ""  # the heading of the ids
    headings: dict[str, Array] = field(default_factory=dict)  # text rows under a table's header
    fragment: bool = False  # annotations that may be known for only some samples
    ids_asked: bool = False  # whether the user named the column of ids
    empty_rows: list[int] = field(default_factory=list)  # the rows of data above each

    def __len__(self) -> int:
        if self.matrix is not None:
            return self.matrix.shape[0]
        return len(self.ids if self.ids is not None else next(iter(self.annotations.values())))

    @property
    def has_index(self) -> bool:
        """Whether the ids are a column under no heading, as pandas and R write their index."""
        unnamed = bool(self.id_name) and self.id_name in UNNAMED
        return self.ids is not None and unnamed and not self.ids_asked

    @property
    def counts_rows(self) -> bool:
        """Whether the ids are just row numbers."""
        if self.ids is None or not self.has_index or self.ids[0] not in ("0", "1"):
            return False
        return np.array_equal(self.ids, as_text(np.arange(len(self.ids)) + int(self.ids[0])))


@dataclass
class Contents:
    parts: list[Part] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was decided or left out


def as_text(values: Any) -> Array:
    """Ids or names as text. A missing one is empty, and 7.0 is "7"."""
    array = np.asarray(values)
    if array.dtype == TEXT or array.dtype.kind in "Uiub":
        return array.astype(TEXT, copy=False)
    if array.dtype.kind == "M":
        whole_days = (array == array.astype("M8[D]")) | np.isnat(array)
        whole_seconds = (array == array.astype("M8[s]")) | np.isnat(array)
        unit: Any = "D" if whole_days.all() else "s" if whole_seconds.all() else None
        return np.where(np.isnat(array), "", np.datetime_as_string(array, unit)).astype(TEXT)
    return np.array([v if type(v) is str else _text(v) for v in array.tolist()], dtype=TEXT)


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if value is None or value is pd.NA or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_annotation(values: Any) -> Array:
    """Numbers stay numbers, whole ones as integers; anything else becomes text."""
    array = np.asarray(values)
    if array.dtype.kind == "f" and is_whole(array) and not np.isnan(array).any():
        return array.astype(np.int64)
    return array if array.dtype.kind in "iufb" else as_text(array)


def same_values(first: Array, second: Array) -> bool:
    comparable = (first.dtype == TEXT) == (second.dtype == TEXT)
    return comparable and np.array_equal(first, second, equal_nan=first.dtype != TEXT)


def is_whole(values: Array) -> bool:
    """Whether every value that is not missing is an integer."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "iub"
    known = values[~np.isnan(values)]
    return bool(((known == np.round(known)) & (np.abs(known) <= float(2**53))).all())


def selected(known: Iterable[str], patterns: list[str], kind: str, where: object) -> list[str]:
    """The names that match a pattern, or all if none is given. Each pattern must match."""
    known = list(known)
    for pattern in patterns:
        if not any(matches(name, [pattern]) for name in known):
            raise InputError(
                f"{where} has no {kind} {pattern!r}; it has {listed(known, 20) or 'none'}"
            )
    return [name for name in known if not patterns or matches(name, patterns)]


def listed(items: Iterable[Any], most: int = 5) -> str:
    """A few quoted examples, for a message."""
    every = items if isinstance(items, np.ndarray) else list(items)
    shown = ", ".join(repr(str(item)[:60]) for item in every[:most])
    return shown + (f" and {len(every) - most:,} more" if len(every) > most else "")

"""Decides from a table's first rows which columns are ids, annotations and features."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mvmc_dask.errors import InputError
from mvmc_dask.readers import names
from mvmc_dask.readers.cells import GAPS, is_number
from mvmc_dask.readers.contents import listed
from mvmc_dask.readers.options import ReadOptions

_INTEGER = re.compile(r"[-+]?\d+([.,]0*(e\+00)?)?")
_PADDED = re.compile(r"0\d+")


@dataclass
class Column:
    name: str  # empty if the header leaves it so, or there is no header
    cells: Sequence[str]  # from the first rows
    typed_numeric: bool | None = None  # where the format has types
    gaps: frozenset[str] = GAPS

    @cached_property
    def known(self) -> list[str]:
        return [cell for cell in self.cells if cell not in self.gaps]

    @cached_property
    def numeric(self) -> bool:
        if self.typed_numeric is not None:
            return self.typed_numeric
        return 2 * sum(map(is_number, self.known)) >= len(self.known)

    @cached_property
    def whole(self) -> bool:
        return bool(self.known) and all(map(_INTEGER.fullmatch, self.known))

    @property
    def distinct(self) -> float:
        return len(set(self.cells) - {""}) / max(len(self.cells), 1)

    @property
    def counts_rows(self) -> bool:
        """Consecutive integers, in any order."""
        if len(self.cells) < 5 or self.distinct < 1 or not all(map(str.isdecimal, self.cells)):
            return False
        values = list(map(int, self.cells))
        return max(values) - min(values) + 1 == len(values)

    @property
    def padded(self) -> bool:
        return self.whole and any(map(_PADDED.fullmatch, self.known))

    @property
    def few_values(self) -> bool:
        return self.whole and 1 <= len(set(self.known)) <= min(100, len(self.known) // 3)


@dataclass
class Roles:
    names: list[str]
    has_header: bool
    id: int | None = None
    features: list[int] = field(default_factory=list)
    annotations: list[int] = field(default_factory=list)
    empty: list[int] = field(default_factory=list)  # no name and, so far, no value
    notes: list[str] = field(default_factory=list)

    @property
    def texts(self) -> list[int]:
        """The columns that are read as text."""
        return [*([] if self.id is None else [self.id]), *self.annotations]


def assign_roles(
    columns: list[Column], has_header: bool, options: ReadOptions, where: str, only_notes: bool
) -> Roles:
    """With `only_notes` the table is one of annotations, and has no features."""
    shown = [column.name or f"column{j + 1}" for j, column in enumerate(columns)]
    roles = Roles(shown, has_header)
    roles.empty = [j for j, c in enumerate(columns) if not any(c.cells) and c.name in names.UNNAMED]
    skipped = set(roles.empty)
    live = [j for j in range(len(columns)) if j not in skipped]
    for option in ("feature_columns", "annotation_columns", "encode", "exclude"):
        for pattern in getattr(options, option):
            if not any(names.matches(name, [pattern]) for name in shown):
                roles.notes.append(f"no column matches --{option.replace('_', '-')} {pattern}")
    asked = {j for j in live if names.matches(shown[j], options.feature_columns)}
    noted = {
        j for j in live if names.matches(shown[j], options.annotation_columns + options.encode)
    }
    excluded = {j for j in live if names.matches(shown[j], options.exclude)}
    if options.id_column is not None:
        if options.id_column not in shown:
            raise InputError(
                f"{where} has no column {options.id_column!r}; it has {listed(shown, 8)}"
            )
        roles.id = shown.index(options.id_column)
    elif not options.no_ids:
        free = [j for j in live if j not in asked and j not in noted and j not in excluded]
        roles.id = _id_column(columns, free, only_notes)

    patterns = [pattern for view in options.split.values() for pattern in view]
    in_split = {j for j in live if names.matches(shown[j], patterns)}
    lower = {column.name.lower() for column in columns}
    rest = [j for j in live if j != roles.id and j not in excluded]
    numeric = [j for j in rest if columns[j].numeric]
    first = next((j for j in live if columns[j].numeric and not _is_index(columns, j)), None)
    suspects = [
        j for j in numeric if _is_not_a_feature(columns[j], has_header, lower, j == live[0])
    ]
    has_ids = roles.id is not None and not _is_index(columns, roles.id)
    if first in numeric and columns[first].counts_rows and (first == live[0] or not has_ids):
        suspects.append(first)
    # y1 to y40 are features, and so is a word such as "group" amid the counts of many others.
    weak = {j for j in suspects if columns[j].name in names.LIKELY_LABEL}
    if len({re.sub(r"\d+", "", shown[j]) for j in weak}) + 3 > len(weak):
        weak = {j for j in weak if j in in_split or (len(live) > 200 and 20 < j < len(live) - 20)}
    not_features = set(suspects) - weak
    texts, labels = [], []
    for j in rest:
        column = columns[j]
        if j in asked:
            roles.features.append(j)
        elif only_notes or j in noted:
            roles.annotations.append(j)
        elif not column.numeric:
            texts.append(j)
        elif j in not_features:
            labels.append(j)
        elif in_split and j not in in_split:
            excluded.add(j)
        else:
            roles.features.append(j)
    guessed = [j for j in roles.features if j not in asked and j not in in_split]
    if first in guessed and not (has_ids or options.no_ids):
        _refuse_possible_ids([columns[j] for j in numeric if j >= first], shown[first], where)
    for j in {numeric[0], numeric[-1]} & set(guessed) if numeric else ():
        others = (columns[k] for k in numeric if k != j and k not in labels)
        if not columns[j].name and columns[j].few_values and not any(c.whole for c in others):
            roles.features.remove(j)
            labels.append(j)
    few = [j for j in guessed if j not in labels and columns[j].few_values]
    rare = 2 * len(few) <= len(roles.features)
    if len(guessed) > 200:  # amid many counts, only a column at either end stands out
        few = [j for j in few if j in (guessed[0], guessed[-1])]
    if few and rare:
        roles.notes.append(
            f"features with few values: {listed(shown[j] for j in few)}; "
            "if one is a label, give --annotation-columns"
        )
    roles.annotations = sorted(roles.annotations + texts + labels)

    for found, note in (
        (labels, "taken for labels or ids, not features: {}; --feature-columns overrides that"),
        (texts, "text columns, not features: {}; --encode makes features of them"),
        (sorted(excluded), "columns left out: {}"),
    ):
        if found:
            roles.notes.append(note.format(listed((shown[j] for j in found), 8)))
    kept = Counter(shown[j] for j in roles.annotations)
    if repeated := [name for name, times in kept.items() if times > 1]:
        raise InputError(f"{where} has more than one column {listed(repeated)}; rename them")
    return roles


def _is_index(columns: list[Column], j: int) -> bool:
    """Row numbers, in any order, as pandas and R write them under no heading."""
    unnamed = columns[j].name in names.UNNAMED and columns[j].whole
    return unnamed and any(column.name for column in columns)


def _refuse_possible_ids(numeric: list[Column], name: str, where: str) -> None:
    first = numeric[0]
    among_counts = any(column.whole and column.distinct > 0.8 for column in numeric[1:20])
    if first.whole and first.distinct == 1 and len(first.cells) >= 20 and not among_counts:
        raise InputError(
            f"{where}: column {name!r} has a different integer in each row, so it may hold "
            f"ids. Give --id-column {name} or --feature-columns {name}"
        )


def _is_not_a_feature(column: Column, has_header: bool, lower: set[str], is_first: bool) -> bool:
    name = column.name
    if column.padded and column.distinct == 1:
        return True
    if name in names.LABEL:
        return column.whole or name.lower().rstrip("s") in ("label", "class", "target")
    if name in names.LIKELY_LABEL:
        coordinate = name[0] in "yY" and f"x{name[1:].lower()}" in lower and len(lower) < 50
        return column.whole and not (coordinate and not column.few_values)
    if has_header and name in names.UNNAMED:
        return column.whole or is_first
    if any(name in kind for kind in (names.SAMPLE_ID, names.PLAIN_ID, names.OTHER_ID)):
        return column.whole or name in names.PLAIN_ID
    return name in names.FEATURE_ID and column.whole and column.distinct > 0.8


def _id_column(columns: list[Column], free: list[int], only_notes: bool) -> int | None:
    if not free or len(columns) == 1:
        return None
    has_header = any(column.name for column in columns)
    first = columns[free[0]]
    # Measurements may be named "index" or "cells", but ids are never fractions.
    able = [j for j in free if columns[j].whole or not columns[j].numeric]
    named = [
        j
        for kind in (names.SAMPLE_ID, names.PLAIN_ID)
        for j in able
        if columns[j].name in kind and (j == free[0] or not columns[j].few_values)
    ]
    named.sort(key=lambda j: columns[j].name.lower() in ("index", "idx"))
    unnamed = [j for j in able[:1] if has_header and j == free[0] and first.name in names.UNNAMED]
    unnamed += [j for j in able if columns[j].name in ("__index_level_0__", "__null_dask_index__")]
    leading = []
    for j in free:
        if columns[j].numeric and not columns[j].padded and j not in unnamed:
            break
        if columns[j].name not in names.LABEL and (j not in unnamed or not columns[j].whole):
            leading.append(j)
    others = [j for j in able if columns[j].name in names.OTHER_ID]
    if first.name in names.FEATURE_ID and free[0] in able and first.distinct > 0.5:
        return free[0]
    row_names = [j for j in unnamed if not columns[j].numeric]
    words = [
        j
        for j in free
        if not columns[j].numeric
        and len(columns[j].cells) >= 10
        and columns[j].name not in names.LABEL
        and not any(" " in cell for cell in columns[j].cells)
    ]
    padded = [j for j in able if columns[j].padded]
    for j in row_names + named + others + leading + padded + unnamed + words:
        if columns[j].distinct == 1:
            return j
    # Ids with a few repeats are still ids; the repeats are reported with the whole column known.
    for j in named + others + leading + unnamed:
        sure = j in named and columns[j].name.lower().endswith("id")
        if columns[j].distinct > 0.7 or (sure and not only_notes):
            return j
    if first.counts_rows or (only_notes and first.whole and first.distinct == 1):
        return free[0]
    return None

"""Settles which side of each table or matrix has the samples.

The evidence, strongest first: the user's word, ids that match across files, the look of the names,
and lengths that match across files. Where it conflicts or the choice is even, the user is asked.
"""

import re
from collections import Counter
from typing import Literal

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.ingestion.identities import loose
from mvmc_dask.readers import names
from mvmc_dask.readers.contents import TEXT, Part, as_annotation, listed
from mvmc_dask.readers.formats import blaming
from mvmc_dask.readers.matrix import Scratch, taken, transposed, with_columns
from mvmc_dask.readers.options import ReadOptions

Side = Literal["rows", "columns"]
_COMPARED = 50_000  # names on each side that are compared across files
_OF_FEATURES = (
    names.FEATURE_ID,
    names.FEATURE_DETAIL,
    names.OTHER_ID,
    names.PLAIN_ID,
    names.UNNAMED,
)
_SYMBOL = re.compile(r"[A-Z][A-Za-z0-9]*[A-Z0-9][-\w.|]*")


def orient(parts: list[tuple[Part, ReadOptions]], scratch: Scratch, notes: list[str]) -> None:
    """Turns the parts in place, so that every one has its samples in rows."""
    every = [part for part, _ in parts]
    own = {id(part): options for part, options in parts}

    def settle(part: Part, side: Side, reason: str) -> None:
        if side == "columns":
            with blaming(part.where):
                _turn(part, own[id(part)], scratch, notes)
        part.settled, part.reason = True, reason

    for part, options in parts:
        if part.matrix is None:
            part.settled = True
        elif not part.settled and options.samples_in:
            settle(part, options.samples_in, "as asked")
    unsettled = [part for part in every if not part.settled]
    sides = {id(part): _sides(part) for part in every} if unsettled and every[1:] else {}
    verdicts = [(part, _by_names(part, every, sides)) for part in unsettled]
    for part, verdict in verdicts:
        if verdict:
            settle(part, *verdict)
    if rest := [part for part in every if not part.settled]:
        for part, side, reason in _by_lengths(rest, [part for part in every if part.settled]):
            settle(part, side, reason)


def _ask(part: Part, finding: str) -> InputError:
    assert part.matrix is not None
    rows, columns = part.matrix.shape
    return InputError(
        f"{part.where} is {rows:,} × {columns:,}, and the samples may be its rows or its columns: "
        f"{finding}. Give --samples-in rows or --samples-in columns"
    )


def _sides(part: Part) -> tuple[set[str], set[str]]:
    """The names of the rows and of the columns, less those that only count."""

    def spelled(labels: Array | None) -> set[str]:
        return set() if labels is None else set(map(loose, labels[:_COMPARED].tolist()))

    counting = part.features is not None and part.features[0] in ("0", "1", "column1")
    columns = set() if part.settled or counting else spelled(part.features)
    return set() if part.counts_rows else spelled(part.ids), columns


def _by_names(part: Part, every: list[Part], sides: dict) -> tuple[Side, str] | None:
    if part.ids is None and part.features is None:
        return None
    look, sure = _look(part)

    def shared(own: set[str], settled: bool, among: slice = slice(2)) -> bool:
        others = [sides[id(p)][among] for p in every if p is not part and p.settled == settled]
        return any(
            len(own & theirs) > 0.2 * min(len(own), len(theirs))
            for both in others
            for theirs in both
        )

    rows, columns = sides.get(id(part), (set(), set()))
    for settled in (True, False):
        by_rows, by_columns = shared(rows, settled), shared(columns, settled)
        if by_rows == by_columns or (sure and not settled):
            continue
        if by_columns and not settled and not shared(columns, settled, slice(1)):
            # Two batches of samples share their column names too.
            if part.ids is None or part.counts_rows:
                continue
            another_turns = any(not p.settled and _look(p) == ("columns", True) for p in every)
            if look == "rows" and part.id_name not in names.UNNAMED and not another_turns:
                raise _ask(part, "another file has the same column names and other row names")
        return "rows" if by_rows else "columns", "its ids match another file's"
    if look is None:
        raise _ask(
            part,
            f"the rows are named {listed(part.ids, 2)}, and the columns {listed(part.features, 2)}",  # type: ignore[arg-type]
        )
    if part.features is None and look == "rows" and part.counts_rows:
        return None
    plain = sure or part.id_name in names.SAMPLE_ID
    return look, "by the names" if plain else "the usual layout; --samples-in columns turns it"


def _look(part: Part) -> tuple[Side | None, bool]:
    """The side that the names suggest, if any, and whether they leave no doubt."""
    rows, columns = (
        list[str]() if labels is None else labels[:: max(1, len(labels) // 200)].tolist()
        for labels in (part.ids, part.features)
    )
    for_rows = (names.SAMPLE_NAME.share(rows) > 0.7) + (names.FEATURE_NAME.share(columns) > 0.7)
    against = (names.SAMPLE_NAME.share(columns) > 0.7) + (names.FEATURE_NAME.share(rows) > 0.7)
    of_features = part.id_name in names.FEATURE_ID
    # "sample" and "id" also head the genes in many published matrices, so they count for less.
    of_samples = part.id_name in names.SAMPLE_ID
    if part.ids is None or part.counts_rows:  # s1, s2... are as often sensors as samples
        against = bool(columns) and all(len(n) > 6 and n in names.SAMPLE_NAME for n in columns)

    if for_rows != against + of_features:
        if part.id_name in names.FEATURE_OR_SAMPLE_ID and not against and not _is_serial(columns):
            return None, False
        return "rows" if for_rows > against + of_features else "columns", True
    if of_features:
        return None, False
    if rows and columns and not for_rows and not _is_serial(rows):
        numbered = sum(name[-1:].isdigit() for name in columns) > 0.9 * len(columns)
        symbols = sum(bool(_SYMBOL.fullmatch(name)) for name in rows) > 0.6 * len(rows)
        if (symbols and (numbered or not of_samples)) or (
            numbered and part.id_name in names.UNNAMED
        ):
            return None, False
    return "rows", False


def _is_serial(labels: list[str]) -> bool:
    """Whether the names follow one mould, as ids do and as the names of genes do not."""
    moulds = Counter(re.sub(r"\d+", "0", label) for label in labels)
    lengths = Counter(map(len, labels))
    few = sum(count for _, count in moulds.most_common(max(1, min(8, len(labels) // 5))))
    return few >= 0.9 * len(labels) or max(lengths.values()) >= 0.95 * len(labels)


def _by_lengths(rest: list[Part], settled: list[Part]) -> list[tuple[Part, Side, str]]:
    shapes = [part.matrix.shape for part in rest if part.matrix]
    fitting = set.intersection(*map(set, shapes))
    if known := {len(part) for part in settled if part.matrix or part.ids is None}:
        fitting &= known
    elif fitting & (described := {len(part) for part in settled}):
        known, fitting = described, fitting & described
    if len(fitting) == 2 and len(set(shapes)) > 1:
        raise _ask(rest[0], "the views fit each other either way")
    if len(fitting) != 1:
        for part in rest:
            if part.reason == "unsure" and fitting:
                raise _ask(part, "no labels or other views tell")
        # If no length fits, the join says so.
        return [(part, "rows", "the usual layout; --samples-in columns turns it") for part in rest]
    (n,) = fitting
    heights = [rows for rows, _ in shapes]
    if not known and n < min(heights) and max(heights) <= 2 * min(heights):
        lengths = ", ".join(f"{height:,}" for height in heights)
        raise _ask(rest[0], f"the views differ in their rows ({lengths}), and agree in columns")
    oblong = [rows != n for rows, columns in shapes if rows != columns]
    squares_turn = bool(oblong) and all(oblong)
    return [
        (
            part,
            "columns" if rows != n or (rows == columns and squares_turn) else "rows",
            f"{n:,} samples fit all views" if rows != columns else "square; read like the others",
        )
        for part, (rows, columns) in zip(rest, shapes, strict=True)
    ]


def _turn(part: Part, options: ReadOptions, scratch: Scratch, notes: list[str]) -> None:
    assert part.matrix is not None
    if doubtful := [
        name
        for name, column in part.annotations.items()
        if column.dtype != TEXT
        and not any(name in kind for kind in _OF_FEATURES)
        and not names.matches(name, options.annotation_columns)
    ]:
        raise InputError(
            f"{part.where} has its samples in columns, and {listed(doubtful)} may be samples or "
            "describe the features. Name them under --feature-columns or --exclude"
        )
    part.matrix, part.samples_in = transposed(part.matrix, scratch), "columns"
    part.ids, part.features, part.id_name = part.features, part.ids, ""
    details = part.annotations
    part.annotations, part.headings = part.headings, {}
    if part.features is not None:
        for column in details.values():  # a gene and an antibody name a feature together
            if len(np.unique(part.features)) < len(column) and column.dtype == part.features.dtype:
                part.features = part.features + "|" + column
    left_out = list(details)
    if part.ids is not None:
        is_sample = np.array([name not in names.FEATURE_DETAIL for name in part.ids.tolist()])
        left_out += part.ids[~is_sample].tolist()
        part.matrix = taken(part.matrix, np.flatnonzero(is_sample), scratch)
        part.ids = part.ids[is_sample]
        part.annotations = {key: column[is_sample] for key, column in part.annotations.items()}
    if left_out:
        notes.append(
            f"{part.name}: columns that describe features, not samples: {listed(left_out)}"
        )
    if part.features is not None:
        ends = sorted({0, 1, len(part.features) - 2, len(part.features) - 1})
        ends = [j for j in ends if 0 <= j < len(part.features)]
        if labels := [j for j in ends if part.features[j] in names.LABEL]:
            values = np.concatenate([block[:, labels] for block in part.matrix.blocks()])
            for name, column in zip(part.features[labels].tolist(), values.T, strict=True):
                part.annotations[name] = as_annotation(column)
            notes.append(f"{part.name}: rows taken for labels: {listed(part.features[labels])}")
            kept = np.delete(np.arange(len(part.features)), labels)
            part.matrix, part.features = with_columns(part.matrix, kept), part.features[kept]

"""What text, Excel and Parquet tables share: from rows of cells to a view and annotations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.readers import names
from mvmc_dask.readers.cells import GAPS, TEXT_GAPS, Numbers, find_numbers
from mvmc_dask.readers.columns import Column, Roles, assign_roles
from mvmc_dask.readers.contents import TEXT, Contents, Part, as_annotation, as_text, listed
from mvmc_dask.readers.header import Header, Row, find_header, is_comment
from mvmc_dask.readers.matrix import Matrix, Scratch, rows_in_block
from mvmc_dask.readers.options import ReadOptions

Batch = tuple[Array, list[Array]]  # some rows: the features, and each of Roles.texts
MAX_COLUMNS = 1_000_000
LARGE_PIECE_BYTES = 2**25
MAX_ENCODED = 1000
_TOTAL = names.Kind(r"(grand_)?totals?|sum|mean|average")
_LONG_FORMAT = names.Kind(r"(row|i)_(col|column|j)_\w+")


@dataclass
class Table:
    """A table of text cells whose layout is known."""

    where: str
    header: Header
    roles: Roles
    numbers: Numbers
    rows_read: int = 0
    empty_rows: list[int] = field(default_factory=list)  # the rows of data above each

    @classmethod
    def of(cls, head: list[Row], options: ReadOptions, where: str, only_notes: bool) -> Table:
        if any(len(cells) > MAX_COLUMNS for _, cells in head):
            raise InputError(f"{where} has over {MAX_COLUMNS:,} columns; use a binary format")
        header = find_header(head, options, where)
        body = [cells for _, cells in header.body if len(cells) == header.width]
        if len(body) > 2 and _is_footer(body[-1]):
            body.pop()
        body = body or [[""] * header.width]
        gaps = GAPS | set(options.missing)
        titles = header.columns or [""] * header.width
        columns = [Column(t, c, gaps=gaps) for t, *c in zip(titles, *body, strict=True)]
        roles = assign_roles(columns, header.columns is not None, options, where, only_notes)
        measured = roles.features or [j for j in roles.annotations if columns[j].numeric]
        numbers = find_numbers([columns[j].known for j in measured], options, where)
        roles.notes[:0] = header.notes + ["decimal commas"] * (numbers.decimal == ",")
        return cls(where, header, roles, numbers)

    def convert(self, rows: Iterable[Row]) -> Batch:
        """Cell by cell: slow, but it knows every spelling and the place of every fault."""
        roles, texts = self.roles, []
        values: list[Array] = []
        width, parse, text_columns = self.header.width, self.numbers.parse, roles.texts
        needed = max(set(range(width)) - set(roles.empty)) + 1
        for line, cells in rows:
            if not any(cells) or (is_comment(cells) and not any(cells[1:]) and width > 1):
                if len(cells) >= width and not cells[0]:
                    self.empty_rows.append(self.rows_read + len(values))
                continue
            if len(cells) < needed or any(cells[width:]):
                raise InputError(
                    f"{self.where}, line {line}, column {min(len(cells), width) + 1}: the row has "
                    f"{len(cells):,} cells where the others have {needed:,}. Complete or remove it"
                )
            if stray := [j for j in roles.empty if j < len(cells) and cells[j]]:
                raise InputError(
                    f"{self.where}, line {line}, column {stray[0] + 1}: {cells[stray[0]][:60]!r} "
                    "stands in a column with no name. Name the column, or remove the cell"
                )
            try:
                values.append(np.array([parse(cells[j]) for j in roles.features]))
            except ValueError:
                raise self._not_a_number(line, cells) from None
            texts.append([cells[j] for j in text_columns])
        block = np.array(values, dtype=np.float64).reshape(len(values), len(roles.features))
        return block, [as_text([row[k] for row in texts]) for k in range(len(text_columns))]

    def _not_a_number(self, line: int, cells: list[str]) -> InputError:
        for j in self.roles.features:
            try:
                self.numbers.parse(cells[j])
            except ValueError:
                break
        remedy = "give --header if this row names the columns, " * (
            line == self.header.body[0][0] and not self.roles.has_header
        )
        remedy += "check --decimal, " * any(mark in cells[j] for mark in ".,")
        return InputError(
            f"{self.where}, line {line}, column {j + 1} ({self.roles.names[j]!r}): "
            f"{cells[j][:60]!r} is not a number. Correct it, {remedy}list it under --missing, "
            "or keep the column as text with --annotation-columns"
        )

    def batches(self, rows: Iterator[Row]) -> Iterator[Batch]:
        step = rows_in_block((0, self.header.width * 20))
        while some := list(islice(rows, step)):
            yield self.convert(some)

    def contents(
        self, name: str, batches: Iterable[Batch], options: ReadOptions, scratch: Scratch
    ) -> Contents:
        def counted() -> Iterator[Batch]:
            for batch in batches:
                self.rows_read += len(batch[0])
                yield batch

        found = collect(name, self.where, self.roles, counted(), options, scratch, self.numbers)
        for line, cells in self.header.headings:
            cells = [""] * (self.header.width - len(cells)) + cells
            key = cells[self.roles.id or 0] or f"line{line}"
            found.parts[0].headings[key] = as_text([cells[j] for j in self.roles.features])
            found.notes.append(f"line {line} holds no numbers, and is read as part of the header")
        if empty := self.empty_rows:
            found.parts[0].empty_rows = empty
            found.notes.append(f"skipped {len(empty):,} rows with no value in any column")
        return found


def _is_footer(cells: list[str]) -> bool:
    """A last row of totals, or a remark in its first cell."""
    return cells[0] in _TOTAL or (len(cells) > 2 and " " in cells[0] and not any(cells[1:]))


def collect(
    name: str,
    where: str,
    roles: Roles,
    batches: Iterable[Batch],
    options: ReadOptions,
    scratch: Scratch,
    numbers: Numbers | None = None,
) -> Contents:
    """Park the features on disk, so that the file is parsed once however it is then arranged."""
    if len(roles.names) == 3 and "_".join(roles.names) in _LONG_FORMAT and not options.samples_in:
        raise InputError(
            f"{where} holds (row, column, value) triplets, not a view with 3 features. "
            "Save it as a Matrix Market file, or as a table with one row for each sample"
        )
    spill, n, dtype = scratch.spill(), 0, np.dtype(np.float32)
    pieces: list[list[Array]] = [[] for _ in roles.texts]
    last = np.zeros(1)
    for block, texts in batches:
        if len(block):
            spill.add(0, block := _narrowed(block))
            n, dtype, last = n + len(block), np.result_type(dtype, block.dtype), block[-1].copy()
            for so_far, piece in zip(pieces, texts, strict=True):
                _append(so_far, piece)
    if not n:
        raise InputError(f"{where} has no rows of data")
    notes = roles.notes
    columns = {j: _concatenated(pieces.pop(0)) for j in roles.texts}
    is_first = bool(columns) and min(columns) < min(roles.features, default=1)
    if is_first and n > 2 and (leading := columns[min(columns)]).dtype == TEXT:
        remark = (
            leading[-1].count(" ") > leading[-2].count(" ")
            and len(last) > 1
            and np.isnan(last).all()
        )
        if (remark or leading[-1] in _TOTAL) and leading[-1] not in leading[-1000:-1]:
            notes.append(f"the last row, {leading[-1][:60]!r}, is a footer and is left out")
            n, columns = n - 1, {j: column[:-1] for j, column in columns.items()}

    part = Part(name, where)
    if roles.id is not None:
        part.ids, part.id_name = as_text(columns.pop(roles.id)), roles.names[roles.id]
        part.ids_asked = options.id_column is not None
    for j, column in columns.items():
        key = roles.names[j] if roles.has_header or len(roles.names) > 1 else name
        keep_text = numbers is None or key in names.OTHER_ID or key in names.SAMPLE_ID
        part.annotations[key] = _annotation(column, None if keep_text else numbers, options)
    features = [roles.names[j] for j in roles.features]
    codes = []
    for key in [key for key in part.annotations if names.matches(key, options.encode)]:
        values = as_text(part.annotations.pop(key)).astype(object)
        code, levels = pd.factorize(np.where(values == "", None, values), sort=True)  # type: ignore[call-overload]
        if len(levels) > MAX_ENCODED:
            raise InputError(
                f"{where}: {key!r} has {len(levels):,} values, such as {listed(levels, 3)}; "
                f"--encode takes at most {MAX_ENCODED:,}"
            )
        features += [f"{key}={level}" for level in levels]
        codes.append((code, np.vstack([np.eye(len(levels)), np.full(len(levels), np.nan)])))
    step = rows_in_block((n, len(features)))

    def blocks() -> Iterator[Array]:
        start = 0
        for (parked,) in spill.get(0):
            for first in range(0, len(parked), step):
                block = parked[first : first + min(step, n - start)]
                span = slice(start, start := start + len(block))
                if codes:
                    block = np.hstack([block, *(table[code[span]] for code, table in codes)])
                if len(block):
                    yield block

    if features:
        part.matrix = Matrix((n, len(features)), dtype, blocks)
        part.features = as_text(features) if roles.has_header or codes else None
        part.settled = bool(codes)
    elif not part.annotations:
        raise InputError(f"{where} has no column but its ids; check --separator")
    return Contents([part], notes)


def _append(pieces: list[Array], piece: Array) -> None:
    """Merge small pieces as they add up, since only large ones go back to the system when freed."""
    pieces.append(piece)
    large = sum(each.nbytes >= LARGE_PIECE_BYTES for each in pieces)
    if sum(each.nbytes for each in pieces[large:]) >= LARGE_PIECE_BYTES and len(pieces) > large + 1:
        pieces[large:] = [_concatenated(pieces[large:])]


def _concatenated(pieces: list[Array]) -> Array:
    """Frees each piece once it is copied: the ids of a narrow table are much of its size."""
    kind = TEXT if pieces[0].dtype == TEXT else np.result_type(*{piece.dtype for piece in pieces})
    whole = np.empty(end := sum(map(len, pieces)), kind)
    while pieces:
        piece = pieces.pop()
        whole[end - len(piece) : end] = piece
        end -= len(piece)
    return whole


def _narrowed(block: Array) -> Array:
    """As float32 if that loses nothing, as with counts."""
    with np.errstate(over="ignore"):
        for part in (block[:1], block):
            narrow = part.astype(np.float32)
            if not np.array_equal(narrow, part, equal_nan=True):
                return block.astype(np.float64, copy=False)
    return narrow


def _annotation(column: Array, numbers: Numbers | None, options: ReadOptions) -> Array:
    if column.dtype != TEXT:
        return as_annotation(column)
    for gap in TEXT_GAPS | set(options.missing):
        column[column == gap] = ""
    if numbers is None or any(c[0] == "0" and c.isdigit() for c in column[:1000] if len(c) > 1):
        return column
    try:
        values = np.fromiter(map(numbers.parse, column), np.float64, len(column))
    except ValueError:
        return column
    return column if (np.abs(values) > 2**53).any() else as_annotation(values)

"""CSV, TSV and other separated text.

NumPy parses a block of lines if it is plain, and pandas if it has gaps or decimal commas. A block
that neither can vouch for is read cell by cell, which understands it or names the place at fault.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice

import numpy as np
import pandas as pd

from mvmc_dask.errors import InputError
from mvmc_dask.readers.cells import is_number
from mvmc_dask.readers.contents import TEXT, Contents
from mvmc_dask.readers.files import File
from mvmc_dask.readers.header import HEAD_ROWS, Row, read_head
from mvmc_dask.readers.matrix import BLOCK_VALUES, Scratch
from mvmc_dask.readers.options import ReadOptions
from mvmc_dask.readers.tables import Batch, Table

SEPARATORS = "\t;|, "  # in a tie, the earlier one wins
MAX_LINE = 64 * 2**20
_BLOCK_CELLS = 250_000
_BLOCK_ROWS = 200  # at least, in a wide table, where pandas' cost for each column dominates
_BLOCK_BYTES = 64 * 2**20
_WORD = re.compile(r'"((?:[^"]|"")*)"|(\S+)')


def read(file: File, options: ReadOptions, scratch: Scratch, only_notes: bool = False) -> Contents:
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    try:
        with io.TextIOWrapper(file.open(seekable=False), encoding) as stream:
            return _read(stream, file, options, scratch, only_notes)
    except UnicodeError as error:
        raise InputError(
            f"{file} is not {options.encoding} text, or not a format that mvmc reads. If it is a "
            "table, name its encoding: --encoding cp1252, or --encoding utf-16"
        ) from error


def _read(
    stream: io.TextIOWrapper, file: File, options: ReadOptions, scratch: Scratch, only_notes: bool
) -> Contents:
    def checked_lines() -> Iterator[str]:
        while line := stream.readline(MAX_LINE):
            if "\0" in line:
                raise UnicodeError
            if len(line) == MAX_LINE:
                raise InputError(f"{file} has a line of over {MAX_LINE >> 20} MB; is it a table?")
            seen.append(line)
            yield line

    skipped = sum(1 for _ in islice(stream, options.skip_rows or 0))
    seen: list[str] = []
    lines = checked_lines()
    plain, size = [], 0
    for line in lines:
        if line.strip(SEPARATORS + "\n") and not line.startswith(("#", "!")):
            plain.append(line)
            size += len(line)
        if len(plain) >= HEAD_ROWS // 10 or (size > 200_000 and len(plain) > 8):
            break
    separator = options.separator or _find_separator(plain)
    rows = _rows(chain(list(seen), lines), skipped + 1, separator, str(file))
    # Excel's hint at the separator is no part of the table.
    head = read_head(
        row for row in rows if row[0] > 1 or not seen[0].lstrip('"').startswith("sep=")
    )
    table = Table.of(head, options, str(file), only_notes)
    start = table.header.body[0][0]
    # Empty rows right under the header are counted like any others.
    while start > skipped + 1 and not seen[start - skipped - 2].strip(separator + '"\n'):
        start -= 1
    rest = seen[start - skipped - 1 :]
    width, line_bytes = table.header.width, sum(map(len, rest)) // len(rest)
    most = min(_BLOCK_BYTES // line_bytes, BLOCK_VALUES // width)
    step = max(1, min(max(_BLOCK_CELLS // width, _BLOCK_ROWS), most))
    batches = _batches(chain(rest, stream), start, step, table, separator)
    return table.contents(file.stem, batches, options, scratch)


def _rows(lines: Iterable[str], start: int, separator: str, where: str) -> Iterator[Row]:
    if separator == " ":
        for number, line in enumerate(lines, start):
            yield number, [a.replace('""', '"') or b for a, b in _WORD.findall(line)]
        return
    if isinstance(lines, list) and not any('"' in line for line in lines):
        for number, line in enumerate(lines, start):
            yield number, [cell.strip() for cell in line.split(separator)]
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = start
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{where}, line {number}: a quoted cell does not end where it should ({error}). "
            "Correct the quotes, or check --separator"
        ) from error


def _find_separator(lines: list[str]) -> str:
    """The mark that cuts most lines into equally many cells, and leaves the most numbers whole."""

    def score(separator: str) -> float:
        rows: list[list[str]] = []
        with suppress(InputError):  # the sample may end within a quoted cell
            rows.extend(cells for _, cells in _rows(lines, 1, separator, ""))
        if len(rows) < len(lines) / 10:
            return -1
        rows = rows[len(rows) // 3 :]
        width, count = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
        if width < 2 or count < 0.5 * len(rows):
            return -1
        cells = [cell for row in rows for cell in row[:100]]
        numeric = sum(len(cell) for cell in cells if is_number(cell))
        share = numeric / max(sum(map(len, cells)), 1)

        if separator == " ":
            return share - 0.3 if share > 0.3 or lines[-1].startswith('"') else -1
        return round(share, 1) + 0.2 * (separator in lines[0])

    best = max(scores := {mark: score(mark) for mark in SEPARATORS}, key=scores.__getitem__)
    return best if scores[best] > -1 else ","


def _batches(
    source: Iterator[str], start: int, step: int, table: Table, separator: str
) -> Iterator[Batch]:
    plain = bool(table.roles.features) and table.numbers.decimal == "."
    while lines := list(islice(source, step)):
        quoted = [line for line in lines if '"' in line]
        if sum(line.count('"') for line in quoted) % 2:  # a cell runs on into the next block
            for line in islice(source, 1000):
                lines.append(line)
                if line.count('"') % 2:
                    break
        plain = plain and not any(f'{separator} "' in line for line in quoted)
        batch = _parse_plain(lines, table, separator) if plain else None
        plain = batch is not None  # a file with one gap has more
        if batch := batch or _parse_with_gaps(lines, table, separator):
            yield batch
        else:
            yield from table.batches(_rows(lines, start, separator, table.where))
        start += len(lines)


def _parse_plain(lines: list[str], table: Table, separator: str) -> Batch | None:
    """The block by NumPy, which is the fastest and takes only whole rows of plain numbers."""
    roles, fields = table.roles, []
    for numeric, run in groupby(range(table.header.width), set(roles.features).__contains__):
        columns = list(run)
        if numeric:
            fields.append((str(columns[0]), np.float64, (len(columns),)))
        else:
            fields += [(str(j), object, ()) for j in columns]  # type: ignore[misc]
    if not lines[0].strip():
        return None
    try:
        delimiter = separator.strip(" ") or None
        rows = np.loadtxt(lines, fields, None, delimiter, quotechar='"', ndmin=1)
    except ValueError:
        return None
    if len(rows) != len(lines) or any(rows[str(j)].any() for j in roles.empty):
        return None
    runs = [rows[name] for name, kind, _ in fields if kind is np.float64]
    texts = [np.strings.strip(rows[str(j)].astype(TEXT)) for j in roles.texts]
    return np.concatenate(runs, axis=1), texts


def _parse_with_gaps(lines: list[str], table: Table, separator: str) -> Batch | None:
    """The block by pandas, or None if anything in it needs a closer look."""
    text = "".join(lines)
    roles, width = table.roles, table.header.width
    if "\0" in text:  # pandas would end the cell there
        return None
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if separator == " " else separator,
            decimal=table.numbers.decimal,
            header=None,
            converters=dict.fromkeys(roles.texts, " {}".format),  # so that the id NA is no gap
            na_values=list(table.numbers.gaps),
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except ValueError, IndexError:
        return None
    if len(frame) != len(lines):
        lines = [line for line in lines if line.strip()]
    if frame.shape != (len(lines), width) or frame[roles.empty].notna().to_numpy().any():
        return None
    block = frame[roles.features].to_numpy() if roles.features else np.empty((len(frame), 0))
    if block.dtype.kind not in "fiu":
        return None
    texts = [np.strings.strip(frame[j].to_numpy(object).astype(TEXT)) for j in roles.texts]

    # pandas pads a short row and keeps an empty one, so check the rows that end in a gap.
    last = frame[width - 1]
    if len(doubtful := np.flatnonzero(last.isna() | (last == " "))):
        blank = f'{separator} \t\n"'
        for line in map(lines.__getitem__, doubtful):
            if '"' in line or separator == " ":
                whole = len(next(_rows([line], 1, separator, table.where))[1]) == width
            else:
                whole = line.count(separator) == width - 1
            if not whole or line.lstrip(blank)[:1] in ("", "#", "!"):
                return None
    return block, texts

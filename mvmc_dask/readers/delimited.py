"""CSV, TSV and other separated text.

pandas parses each block of lines. A block that it cannot vouch for is read again cell by cell,
which either understands it or names the line and column at fault.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pandas as pd

from mvmc_dask.errors import InputError
from mvmc_dask.readers.cells import is_number
from mvmc_dask.readers.contents import TEXT, Contents
from mvmc_dask.readers.files import File
from mvmc_dask.readers.header import HEAD_ROWS, Row, head_is_full
from mvmc_dask.readers.matrix import Scratch
from mvmc_dask.readers.options import ReadOptions
from mvmc_dask.readers.tables import Batch, Table

SEPARATORS = "\t;|, "  # in a tie, the earlier one wins
MAX_LINE = 64 * 2**20
_BLOCK_CELLS = 500_000
_BLOCK_ROWS = 200  # at least, in a wide table, where pandas' cost for each column dominates
_BLOCK_BYTES = 64 * 2**20
_WORD = re.compile(r'"((?:[^"]|"")*)"|(\S+)')


def read(file: File, options: ReadOptions, scratch: Scratch, only_notes: bool = False) -> Contents:
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    try:
        with io.TextIOWrapper(file.open(), encoding) as stream:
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
    head: list[Row] = []
    for row in _rows(chain(list(seen), lines), skipped + 1, separator, str(file)):
        if any(row[1]):
            head.append(row)
            if head_is_full(head):
                break
    table = Table.of(head, options, str(file), only_notes, separator)
    start = table.header.body[0][0]
    rest = seen[start - skipped - 1 :]
    step = max(_BLOCK_CELLS // table.header.width, _BLOCK_ROWS)
    step = max(1, min(step, _BLOCK_BYTES * len(rest) // sum(map(len, rest))))
    step = max(1, min(step, 8 * _BLOCK_CELLS // table.header.width))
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
    lower = lines[len(lines) // 3 :]

    def score(separator: str) -> float:
        rows = []
        for line in lower:
            with suppress(InputError):
                rows += [cells for _, cells in _rows([line], 1, separator, "")]
        width, count = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
        if width < 2 or count < 0.5 * len(rows):
            return -1
        cells = [cell for row in rows for cell in row[:100]]
        numeric = sum(len(cell) for cell in cells if is_number(cell))
        share = numeric / max(sum(map(len, cells)), 1)
        in_header = any(separator in line for line in lines[: max(1, len(lines) // 3)][:1])
        if separator == " ":
            return share - 0.3 if share > 0.3 or lower[-1].startswith('"') else -1
        return round(share, 1) + 0.2 * in_header

    best = max(scores := {mark: score(mark) for mark in SEPARATORS}, key=scores.__getitem__)
    return best if scores[best] > -1 else ","


def _batches(
    source: Iterator[str], start: int, step: int, table: Table, separator: str
) -> Iterator[Batch]:
    while lines := list(islice(source, step)):
        text = "".join(lines)
        if '"' in text and text.count('"') % 2:  # a quoted cell runs on into the next block
            for line in islice(source, 1000):
                lines.append(line)
                if line.count('"') % 2:
                    break
            text = "".join(lines)
        if batch := _parse(text, lines, table, separator):
            yield batch
        else:
            yield from table.batches(_rows(lines, start, separator, table.where))
        start += len(lines)


def _parse(text: str, lines: list[str], table: Table, separator: str) -> Batch | None:
    """The block by pandas, or None if anything in it needs a closer look."""
    roles, width = table.roles, table.header.width
    if "\0" in text:  # pandas would end the cell there
        return None
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if separator == " " else separator,
            decimal=table.numbers.decimal,
            header=None,
            converters=dict.fromkeys(roles.texts, str.strip),
            na_values=list(table.numbers.gaps),
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except (ValueError, IndexError):
        return None
    if frame.shape[1] != width or frame[roles.empty].notna().to_numpy().any():
        return None
    block = frame[roles.features].to_numpy() if roles.features else np.empty((len(frame), 0))
    if block.dtype.kind not in "fiu":
        return None
    texts = [frame[j].to_numpy(object).astype(TEXT) for j in roles.texts]

    # pandas pads a short row and keeps an empty one, so check the rows that end in a gap.
    last = frame[width - 1]
    if len(doubtful := np.flatnonzero(last.isna() | (last == ""))):
        if len(frame) != len(lines):
            lines = [line for line in lines if line.strip()]
        if len(frame) != len(lines):
            return None
        blank = f'{separator} \t\n"'
        for line in map(lines.__getitem__, doubtful):
            if '"' in line or separator == " ":
                whole = len(next(_rows([line], 1, separator, table.where))[1]) == width
            else:
                whole = line.count(separator) == width - 1
            if not whole or line.lstrip(blank)[:1] in ("", "#", "!"):
                return None
    return block, texts

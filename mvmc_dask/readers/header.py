"""Finds where a table starts: past titles and comments, with or without a header."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from mvmc_dask.errors import InputError
from mvmc_dask.readers import names
from mvmc_dask.readers.cells import GAPS, is_number
from mvmc_dask.readers.options import ReadOptions

Row = tuple[int, list[str]]  # a line number, and the line's cells less surrounding blanks
HEAD_ROWS = 1000  # the rows that are looked at before the rest is streamed
HEAD_CELLS = 100_000
_ID_HEADINGS = (names.SAMPLE_ID, names.PLAIN_ID, names.FEATURE_ID, names.OTHER_ID)


@dataclass
class Header:
    columns: list[str] | None  # None if the table has no header
    body: list[Row]  # the first rows of data
    width: int  # cells in a row of data
    headings: list[Row] = field(default_factory=list)  # further text rows under the header
    notes: list[str] = field(default_factory=list)


def is_comment(cells: list[str]) -> bool:
    if cells[0].startswith("#"):  # but "#12,0.5,0.7" is a sample
        is_data = len(cells) > 2 and cells[0][1:].isalnum() and is_number(cells[-1])
        return not is_data and cells[0] not in GAPS
    return cells[0].startswith("!")


def read_head(rows: Iterable[Row]) -> list[Row]:
    """Enough of the rows that are not empty to tell the layout."""
    head: list[Row] = []
    for row in rows:
        if any(row[1]):
            head.append(row)
            past_comments = len(head) >= 12 and not is_comment(cells := head[-12][1])
            if past_comments and (len(head) >= HEAD_ROWS or len(head) * len(cells) >= HEAD_CELLS):
                break
    return head


def find_header(rows: list[Row], options: ReadOptions, where: str) -> Header:
    """`rows` are the first rows that are not empty."""
    if not rows:
        raise InputError(f"{where} is empty")
    plain = [cells for _, cells in rows if not is_comment(cells)] or [cells for _, cells in rows]
    lower = plain[len(plain) // 3 :] if len(plain) > 2 else plain[-1:]
    width = max(Counter(map(len, lower)).items(), key=lambda item: item[::-1])[0]
    gaps = GAPS | set(options.missing)
    columns = list(zip(*[cells for cells in lower if len(cells) == width][-40:], strict=True))
    used = sum(map(any, columns))
    numeric = [j for j, column in enumerate(columns) if _mostly_numbers(column, gaps)]

    def count(cells: list[str]) -> tuple[int, int]:
        """The numbers and the words that a row has in the numeric columns."""
        shift = int(len(cells) == width - 1 and used == width)
        over = [cells[j - shift] for j in numeric if 0 <= j - shift < len(cells)]
        numbers = sum(map(is_number, over))
        return numbers, sum(cell not in gaps for cell in over) - numbers

    def is_title(index: int) -> bool:
        cells = rows[index][1]
        following = rows[index + 1][1] if index + 1 < len(rows) else cells
        filled = sum(map(bool, cells))
        numbers, words = count(cells)
        if is_comment(cells):  # NumPy and QIIME write the header itself as a last comment
            above_data = not is_comment(following) and count(following)[0] >= count(following)[1]
            return not (used > 1 and filled >= used - 1 and filled > 1 and above_data)
        if filled >= used or (filled == used - 1 > 1 and not cells[0]):
            return False
        heading_below = any(
            sum(map(bool, below)) > filled and count(below)[1] > count(below)[0]
            for _, below in rows[index + 1 : index + 20]
        )
        if heading_below:
            return True
        return filled == 1 and bool(cells[0]) and not is_number(cells[0]) and not words + numbers

    start = 0
    while options.skip_rows is None and start < len(rows) - 1 and is_title(start):
        start += 1
    notes = [f"skipped the title or comments above line {rows[start][0]}"] * bool(start)
    (line, first), body = rows[start], rows[start + 1 :]
    has_header = options.header
    if has_header is None:
        numbers, words = count(first)
        if not numeric:
            has_header = not any(
                cell and cell in column
                for cell, column in zip(first, columns, strict=False)
                if len(plain) > 2
            )
        else:
            has_header = words > numbers or _heads_numbers(first, body, numeric, width)
    if has_header is None:
        raise InputError(
            f"{where}, line {line}: {', '.join(first)} may be a row of data, or the column names "
            "that pandas writes. Give --header or --no-header"
        )
    if not has_header:
        return Header(None, rows[start:], width, notes=notes)
    if not body:
        raise InputError(f"{where} has a header and no rows under it")

    first = [first[0].lstrip("# ") if is_comment(first) else first[0], *first[1:]]
    if not first[0] and len(first) == width + 1:
        first = first[1:]  # "# a b c"
    row_names = [cells[0] for _, cells in body]
    last_is_empty = not any(cells[-1] for _, cells in body if len(cells) == width)
    can_name = len(set(row_names)) > 0.5 * len(body) and all(
        name.isdigit() or not is_number(name) for name in row_names
    )
    # A header that starts with "id" above measurements has lost a later name, not the first.
    names_ids = first[0].lower() in ("id", "sample_id") and any(
        is_number(cell) and not cell.isdigit() for _, cells in body for cell in cells[1:2]
    )
    if len(first) == width - 1 and can_name and not last_is_empty and not names_ids:
        first = ["", *first]
        notes.append("the header is one name short, so the first column names the rows")
    if any(any(cells[len(first) :]) for _, cells in body[:1] if len(cells) == width) or any(
        first[width:]
    ):
        raise InputError(
            f"{where}, line {line}: the header has {len(first):,} names, and the rows under it "
            f"have {width:,} cells. Correct it, or give --separator or --skip-rows"
        )

    def is_sample(cells: list[str]) -> bool:
        """Whether the row's name is numbered like the last row's."""
        ours, theirs = (re.sub(r"\d+", "0", row[0]) for row in (cells, body[-1][1]))
        return "0" in ours and ours == theirs

    def is_heading(cells: list[str]) -> bool:
        numbers, words = count(cells)
        no_units = "-" in cells and not set(cells) - {"", "-"}
        return no_units or (words >= max(2, len(numeric) / 2) and words > 4 * numbers)

    headings = []
    while len(body) > 1 and is_heading(body[0][1]) and not is_sample(body[0][1]):
        headings.append(body.pop(0))
    # Under column names of several levels, pandas gives the name of the index a row of its own.
    line, (name, *values) = body[0]
    if len(body) > 1 and (headings or start) and values and not any(values):
        known = any(name in kind for kind in _ID_HEADINGS)
        if (known or (headings and not first[0])) and not is_sample([name]):
            first[0], body = name, body[1:]
            notes.append(f"line {line} names the first column")
    return Header((first + [""] * width)[:width], body, width, headings, notes)


def _mostly_numbers(cells: tuple[str, ...], gaps: frozenset[str]) -> bool:
    known = [cell for cell in cells if cell not in gaps]
    return bool(known) and 2 * sum(map(is_number, known)) >= len(known)


def _heads_numbers(
    first: list[str], body: list[Row], numeric: list[int], width: int
) -> bool | None:
    """Whether a first row of numbers is a header: years, wavelengths, ids or 0, 1, 2...

    None if it is as likely as not.
    """
    for cell in {first[0], first[-1]}:
        known = any(cell in kind for kind in (*_ID_HEADINGS, names.LABEL))
        if known and not any(cell in (cells[0], cells[-1]) for _, cells in body):
            return True
    first_column = [cells[0] for _, cells in body]
    if len(first) == width - 1:
        return not all(map(is_number, first_column))
    if not first[0] and all(first[1:]) and len(set(first_column) - {""}) == len(body):
        return not all(is_number(cell) and not cell.isdigit() for cell in first_column)
    if len(first) != width:
        return False
    if not is_number(first[0]):  # the heading of numeric ids
        numeric = [j for j in numeric if j]
    rows = [[cells[j] for j in numeric] for _, cells in body[:20] if len(cells) == width]
    top = [first[j] for j in numeric]
    if rows and all(map(_is_scale, rows)):
        return False
    if top == [str(j) for j in range(len(top))] and top:
        if len(top) > 3 or not all(cell.isdigit() for row in rows for cell in row):
            return True
        return None if len(top) == width > 1 and top not in rows else False
    all_integers = len(top) > 2 and all(map(str.isdigit, top)) and len(set(top)) == len(top)
    if all_integers and rows and not any(cell.isdigit() for row in rows for cell in row):
        return True
    return _is_scale(top) and not any(map(_is_scale, rows))


def _is_scale(cells: list[str]) -> bool:
    try:
        steps = [b - a for a, b in pairwise(float(cell.replace(",", ".")) for cell in cells)]
    except ValueError:
        return False
    even = len(steps) >= 3 and len(set(steps)) == 1
    return (even or len(steps) >= 9) and (min(steps) > 0 or max(steps) < 0)

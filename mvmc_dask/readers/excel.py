"""Excel workbooks, streamed row by row. Each sheet with a table on it is a view."""

import warnings
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from zipfile import ZipFile

from mvmc_dask.errors import InputError
from mvmc_dask.readers import names
from mvmc_dask.readers.cells import is_number
from mvmc_dask.readers.contents import Contents, selected
from mvmc_dask.readers.files import File, require
from mvmc_dask.readers.header import Row, read_head
from mvmc_dask.readers.matrix import Scratch
from mvmc_dask.readers.options import ReadOptions
from mvmc_dask.readers.tables import Table

_MAX_ROWS = 2**20


def read(file: File, options: ReadOptions, scratch: Scratch, only_notes: bool = False) -> Contents:
    openpyxl = require("openpyxl", "excel", file)
    with file.open() as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        # Libraries that write formulas leave them to Excel, with nothing or 0 as their value.
        computed = b'fullCalcOnLoad="1"' not in ZipFile(stream).read("xl/workbook.xml")
        book = openpyxl.load_workbook(stream, read_only=True, data_only=computed)
        titles = [sheet.title for sheet in book.worksheets]
        chosen = selected(titles, options.sheet, "sheet", file)
        tables, found = {}, Contents()
        for sheet in book.worksheets:
            rows = _rows(sheet, options.skip_rows or 0, file)
            asked = bool(options.sheet) and sheet.title in chosen
            visible = not options.sheet and sheet.sheet_state == "visible"
            head = read_head(rows) if asked or visible else []
            numeric_rows = sum(any(map(is_number, cells)) for _, cells in head)
            noted = sheet.title in names.ANNOTATION_TABLE
            if asked or (head and (len(titles) == 1 or noted or only_notes or numeric_rows > 1)):
                tables[sheet.title] = head
            elif head or not asked:
                found.notes.append(f"sheet {sheet.title!r} is left out; --sheet reads it")
        if not tables:
            raise InputError(f"{file} has no sheet with a table of numbers; name one with --sheet")
        for title, head in tables.items():
            noted = only_notes or (len(tables) > 1 and title in names.ANNOTATION_TABLE)
            width = max((len(cells) for _, cells in head), default=0)
            where = f"{file}, sheet {title!r}"
            table = Table.of(list(_padded(head, width)), options, where, noted)
            first = table.header.body[0][0]
            above = max((line for line, _ in head if line < first), default=first - 1)
            body = _padded(_rows(book[title], above, file), width)
            name = title if len(tables) > 1 or options.sheet else file.stem
            sheet_contents = table.contents(name, table.batches(body), options, scratch)
            found.parts += sheet_contents.parts
            found.notes += sheet_contents.notes
            found.notes += [f"sheet {title!r} is read as annotations"] * (noted and not only_notes)
    return found


def _rows(sheet: Any, skip: int, file: File) -> Iterator[Row]:
    sheet.reset_dimensions()  # writers often declare the wrong size
    for line, row in enumerate(sheet.iter_rows(min_row=1), 1):
        if line > _MAX_ROWS:
            raise ValueError(f"a sheet has more than Excel's {_MAX_ROWS:,} rows")
        if line <= skip:
            continue
        if formulas := [cell.coordinate for cell in row if cell.data_type == "f"]:
            raise InputError(
                f"{file}, sheet {sheet.title!r}, cell {formulas[0]}: the formula was never "
                "computed. Open the workbook in a spreadsheet program and save it, or "
                "choose other sheets with --sheet"
            )
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield line, cells


def _padded(rows: Any, width: int) -> Iterator[Row]:
    return ((line, cells + [""] * (width - len(cells))) for line, cells in rows)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if type(value) is float:
        # A fourth decimal keeps 1.234 from being read as a thousand and more.
        text = repr(value).removesuffix(".0")
        return text + "0" * (text[-4:-3] == "." and "e" not in text)
    if type(value) is int and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))  # an id that is shown as 007
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value).strip()

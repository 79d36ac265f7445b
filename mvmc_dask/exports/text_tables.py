"""CSV in which a user's text stays text."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

import pandas as pd

from mvmc_dask.progress import log

# A spreadsheet runs these as formulas even in quotes. A signed number is only a number.
_FORMULA = re.compile(r"(?![+-]\d+(?:\.\d+)?\Z)(?=\s*[=+@-]|[\t\r])")


def write_csv(tables: Iterable[pd.DataFrame], file: TextIO, separator: str = ",") -> None:
    """Write tables with the same columns one below the other, without their indexes.

    Text is quoted, and gets a leading apostrophe where a spreadsheet would run it as a formula.
    Open `file` with `newline=""`.
    """
    guarded = 0
    for number, table in enumerate(tables):
        table = table.rename(columns=_as_text)
        for position, dtype in enumerate(table.dtypes):
            if dtype.kind not in "biufmM":
                cells = table.iloc[:, position].to_numpy(object)
                safe = [_as_text(cell) for cell in cells]
                guarded += sum(new is not old for new, old in zip(safe, cells, strict=True))
                table.isetitem(position, pd.array(safe, dtype=object))
        table.to_csv(
            file,
            sep=separator,
            header=number == 0,
            index=False,
            quoting=csv.QUOTE_NONNUMERIC,
            lineterminator="\n",
        )
    if guarded:
        log.warning(
            "%d text cells begin with =, +, - or @ and got a leading apostrophe, so that no "
            "spreadsheet runs them. Parquet and xlsx hold them unchanged.",
            guarded,
        )


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

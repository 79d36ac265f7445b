"""How numbers and gaps are spelled in a table's cells."""

import re
from dataclasses import dataclass

import pandas as pd

from mvmc_dask.errors import InputError
from mvmc_dask.readers.options import ReadOptions

# In a text column "None" or "-" may be a real value, so fewer spellings are gaps there.
TEXT_GAPS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
_GAP_WORDS = (
    "na|n/a|n.a.|nan|-nan|null|none|nil|missing|unknown|nd|n.d.|?|.|-|--|---|–|—|\\N|#na|"
    "#div/0!|#value!|#num!|#null!|[not available]|[not applicable]"
)
GAPS = TEXT_GAPS | {
    case(word) for word in _GAP_WORDS.split("|") for case in (str, str.upper, str.title)
}

_SPACES = " \u00a0\u202f'’"
# Wider than what is parsed, so that "12%" is reported as a bad number, not taken for a label.
_NUMBER_LIKE = re.compile(
    rf"[-+−(]?[$€£]?\s?[-+−]?(\d+([.,]\d*)?|[.,]\d+|\d{{1,3}}([.,{_SPACES}]\d{{3}})+([.,]\d+)?)"
    r"([eE][-+]?\d+)?\s?[%$€£]?[)-]?|[-+]?[iI]nf(inity)?"
)
_THOUSANDS = r"[-+−]?[1-9]\d{0,2}"
_COMMA_IS_DECIMAL = re.compile(rf"(?!{_THOUSANDS},\d{{3}}$)[-+−]?[\d.{_SPACES}]*,\d+([eE].+)?")
_POINT_IS_DECIMAL = re.compile(rf"(?!{_THOUSANDS}\.\d{{3}}$)[-+−]?[\d,{_SPACES}]*\.\d+([eE].+)?")
_GROUPED = {
    decimal: re.compile(rf"{_THOUSANDS}([{other}{_SPACES}]\d{{3}})+(\{decimal}\d*)?")
    for decimal, other in (".,", ",.")
}


def is_number(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(cell) is not None


def numbers_among(cells: list[str]) -> list[float]:
    values = pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce")
    return values.dropna().tolist()


@dataclass(frozen=True)
class Numbers:
    decimal: str = "."
    gaps: frozenset[str] = GAPS
    grouping: bool = True  # whether 1,234 (or 1.234) is known to mean a thousand and more

    def parse(self, cell: str) -> float:
        """Raises ValueError for anything but a number or a gap."""
        if cell in self.gaps:
            return float("nan")
        other = "," if self.decimal == "." else "."
        if "_" in cell:  # Python would read 1_2 as 12
            raise ValueError(cell)
        if other not in cell:
            try:
                return float(cell.replace(",", "."))
            except ValueError:
                pass
        if (self.grouping or other not in cell) and _GROUPED[self.decimal].fullmatch(cell):
            cell = re.sub(f"[{other}{_SPACES}]", "", cell)
        elif other in cell:
            raise ValueError(cell)
        return float(cell.replace(",", ".").replace("−", "-"))


def find_numbers(columns: list[list[str]], options: ReadOptions, where: str) -> Numbers:
    """The decimal mark, from cells of the numeric columns."""
    gaps = GAPS | set(options.missing)
    if options.decimal:
        return Numbers(options.decimal, gaps)
    cells = [cell for column in columns for cell in column]
    with_comma = [cell for cell in cells if "," in cell and is_number(cell)]
    points = sum(1 for cell in cells if "." in cell and _POINT_IS_DECIMAL.fullmatch(cell))
    if sum(1 for cell in with_comma if _COMMA_IS_DECIMAL.fullmatch(cell)) > points:
        return Numbers(",", gaps)
    if points or any(cell.count(",") > 1 for cell in with_comma):
        return Numbers(".", gaps)
    if any(cell.count(".") > 1 and is_number(cell) for cell in cells):
        return Numbers(",", gaps)
    # If every point has three digits after it, 1.234 above 567 may be a thousand and more.
    mixed = [column for column in columns if any(map(str.isdigit, column))]
    doubtful = with_comma or [c for column in mixed for c in column if _GROUPED[","].fullmatch(c)]
    doubtful = [cell for cell in doubtful if "." in cell or "," in cell]
    if doubtful:
        raise InputError(
            f"{where}: {doubtful[0]!r} may have a decimal mark or a thousands mark. "
            "Give --decimal , or --decimal ."
        )
    return Numbers(".", gaps, grouping=False)

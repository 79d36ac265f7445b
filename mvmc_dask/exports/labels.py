"""Labels and confidences by sample id, as a DataFrame or a file written block by block."""

from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mvmc_dask.errors import InputError, missing_extra
from mvmc_dask.exports.files import OutputFile
from mvmc_dask.exports.text_tables import write_csv
from mvmc_dask.result import Result
from mvmc_dask.store import Location, annotations

BLOCK_ROWS = 2**18
SHEET_ROWS = 2**20 - 1  # a sheet's limit, less the header

Tables = Iterable[pd.DataFrame]


def labels_frame(labelled: Any) -> pd.DataFrame:
    """A Result's labels and confidences, or those from `predict`, indexed by sample id."""
    return pd.concat(label_tables(labelled)).set_index("sample")


def export_labels(labelled: Any, path: Location, made_from: str = "") -> None:
    """Write a Result's labels, or those from `predict`, in the format that the suffix names."""
    write_table(label_tables(labelled), path, _dataset(labelled).sizes["sample"], made_from)


def label_tables(labelled: Any) -> Iterator[pd.DataFrame]:
    dataset = _dataset(labelled)
    soft = isinstance(labelled, Result) and "memberships" in dataset
    wanted = ["labels", "confidence", *["memberships"] * soft]
    columns = dataset[wanted].drop_vars(annotations(dataset))
    for rows in _row_ranges(dataset["labels"]):
        block = columns.isel(sample=rows).compute()
        has_ids = "sample" in block.coords
        table = {"sample": block["sample"].to_numpy() if has_ids else np.r_[rows]}
        for k, labels in enumerate(block["labels"].to_numpy().T):
            table[f"clustering_{k}"] = labels
        for k, confidence in enumerate(block["confidence"].to_numpy().T):
            table[f"confidence_{k}"] = confidence.astype(np.float64).round(4)
        if soft:
            pairs = [
                f"{k}_{j}" for k, count in enumerate(labelled.n_clusters) for j in range(count)
            ]
            for pair, weights in zip(pairs, block["memberships"].to_numpy().T, strict=True):
                table[f"membership_{pair}"] = weights.astype(np.float64)
        yield pd.DataFrame(table)


def feature_table(result: Result) -> pd.DataFrame:
    """The cluster of each feature of an MVMCC result."""
    if not result.co_clusters:
        raise InputError("This result has no feature clusters. Fit it with the model mvmcc.")
    labels = {view: found.feature_labels.rename(str) for view, found in result.co_clusters.items()}
    return pd.concat(labels, names=["view", "feature"]).rename("cluster").reset_index()


def export_feature_labels(result: Result, path: Location, made_from: str = "") -> None:
    table = feature_table(result)
    write_table([table], path, len(table), made_from)


def check_table_path(path: Location, n_rows: int = 0) -> None:
    """Refuse, before any long work, a table that `write_table` could not write."""
    _writer(path, n_rows)
    OutputFile(path).check()


def write_table(tables: Tables, path: Location, n_rows: int, made_from: str = "") -> None:
    write = _writer(path, n_rows)
    with OutputFile(path).writing(made_from) as draft:
        write(tables, draft)


def _dataset(labelled: Any) -> xr.Dataset:
    if not isinstance(labelled, Result | xr.Dataset):
        raise InputError(
            f"Labels come from a Result or its predictions, not a {type(labelled).__name__}. Pass "
            "a fitted model's `result_`, or open_result(path)."
        )
    return labelled.dataset if isinstance(labelled, Result) else labelled


def _row_ranges(labels: xr.DataArray) -> Iterator[slice]:
    """Ranges of whole chunks, so that no chunk of a lazy prediction is computed twice."""
    start = 0
    n = labels.sizes["sample"]
    for end in np.cumsum(labels.chunksizes.get("sample", (n,))):
        if end - start >= BLOCK_ROWS or end == n:
            yield slice(start, int(end))
            start = int(end)


def _write_separated(separator: str) -> Callable[[Tables, Path], None]:
    def write(tables: Tables, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_csv(tables, file, separator)

    return write


def _write_parquet(tables: Tables, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    blocks = (pa.Table.from_pandas(table, preserve_index=False) for table in tables)
    first = next(blocks)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for block in blocks:
            writer.write_table(block)


def _write_xlsx(tables: Tables, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils.exceptions import IllegalCharacterError

    book = Workbook(write_only=True)
    sheet = book.create_sheet("labels")

    def typed(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        try:
            cell = WriteOnlyCell(sheet, value)
        except IllegalCharacterError:
            raise InputError(
                f"{value!r} holds a control character, which xlsx cannot store. Use .parquet."
            ) from None
        cell.data_type = "s"  # openpyxl would take "=..." for a formula
        return cell

    for number, table in enumerate(tables):
        if number == 0:
            sheet.append([typed(name) for name in table.columns])
        for row in table.itertuples(index=False):
            sheet.append([typed(value) for value in row])
    book.save(path)


# suffix -> the writer, and the module and extra that it needs
_FORMATS = {
    ".csv": (_write_separated(","), "pandas", ""),
    ".tsv": (_write_separated("\t"), "pandas", ""),
    ".parquet": (_write_parquet, "pyarrow", "parquet"),
    ".xlsx": (_write_xlsx, "openpyxl", "excel"),
}


def _writer(path: Location, n_rows: int) -> Callable[[Tables, Path], None]:
    suffix = PurePosixPath(path).suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(f"{path}: give the table a name that ends in {', '.join(_FORMATS)}.")
    write, module, extra = _FORMATS[suffix]
    if not find_spec(module):
        raise missing_extra(path, module, extra)
    if suffix == ".xlsx" and n_rows > SHEET_ROWS:
        raise InputError(
            f"{path}: a sheet holds {SHEET_ROWS:,} rows, not {n_rows:,}. Use .csv or .parquet."
        )
    return write

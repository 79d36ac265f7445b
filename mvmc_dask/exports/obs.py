"""Labels as columns of an AnnData's or a MuData's `obs`, matched by sample id."""

import os
import shutil
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mvmc_dask.errors import InputError, missing_extra
from mvmc_dask.exports.files import OutputFile
from mvmc_dask.exports.labels import label_tables
from mvmc_dask.progress import log


def add_to_obs(labelled: Any, data: Any, prefix: str = "mvmc_") -> None:
    """Add a Result's labels, as categories, and its confidences to `data.obs`, in place."""
    for name, column in _columns(labelled, data.obs.index, list(data.obs), prefix, "obs").items():
        data.obs[name] = column


def export_obs(
    labelled: Any,
    source: str | os.PathLike[str],
    path: str | os.PathLike[str],
    prefix: str = "mvmc_",
) -> None:
    """Write a copy of an .h5ad or .h5mu file with the labels in `obs`. No matrix is loaded."""
    if not find_spec("anndata"):
        raise missing_extra(source, "anndata", "anndata")
    import h5py
    from anndata import OldFormatWarning
    from anndata.io import read_elem, write_elem

    if not Path(source).is_file() or not h5py.is_hdf5(source):
        raise InputError(f"{source} is not a local .h5ad or .h5mu file.")
    if Path(source).resolve() == Path(path).resolve():
        raise InputError(f"{source} is never changed in place. Give the labelled copy a new name.")
    output = OutputFile(path)
    output.check()
    with h5py.File(source, "r") as file:
        stored = file.get("obs")
        if stored is None or not {"_index", "column-order"} <= set(stored.attrs):
            raise InputError(
                f"{source} has no obs table. Save it with a current anndata or mudata."
            )
        with warnings.catch_warnings(action="ignore", category=OldFormatWarning):  # files from R
            ids = read_elem(stored[stored.attrs["_index"]])
        present = list(stored.attrs["column-order"])
    columns = _columns(labelled, pd.Index(ids), present, prefix, str(source))
    with output.writing() as draft:
        shutil.copyfile(source, draft)
        with h5py.File(draft, "r+") as file:
            for name, column in columns.items():
                write_elem(file["obs"], name, column)
            file["obs"].attrs["column-order"] = [*present, *columns]


def _columns(
    labelled: Any, ids: pd.Index, present: list[str], prefix: str, place: str
) -> dict[str, Any]:
    """Columns in the order of `ids`. A row that the result lacks gets no label."""
    ids = ids.astype(str)
    if ids.has_duplicates:
        raise InputError(
            f"{place} repeats the id {ids[ids.duplicated()][0]!r}. Make obs_names unique."
        )
    values: dict[str, Any] = {}
    found = np.zeros(len(ids), bool)
    for table in label_tables(labelled):
        sample = table.pop("sample").astype(str)
        rows = ids.get_indexer(sample)
        found[rows[rows >= 0]] = True
        for name, column in table.items():
            if name not in values:
                values[name] = np.full(len(ids), -1 if column.dtype.kind in "iu" else np.nan)
            values[name][rows[rows >= 0]] = column[rows >= 0]
    if not found.any():
        raise InputError(
            f"{place} shares no id with the result: it has {list(ids[:3])}, and the result "
            f"{list(sample[:3])}. Use the data that the result was fitted on."
        )
    if taken := [prefix + name for name in values if prefix + name in present]:
        raise InputError(f"{place} already has the column {taken[0]!r}. Choose another prefix.")
    if not found.all():
        log.warning("%d of %d rows of %s get no label", (~found).sum(), len(ids), place)
    return {
        prefix + name: _categories(column) if column.dtype.kind == "i" else column
        for name, column in values.items()
    }


def _categories(labels: np.ndarray) -> pd.Categorical:
    names = pd.Index([str(label) for label in range(labels.max() + 1)], dtype=object)
    return pd.Categorical.from_codes(labels, names)

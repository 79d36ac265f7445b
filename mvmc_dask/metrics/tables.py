"""Contingency tables of the clusterings, with each other and with annotations, in one pass."""

from dataclasses import dataclass
from itertools import combinations

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from mvmc_dask.arrays import Array
from mvmc_dask.start.kmeans import count_pairs
from mvmc_dask.store import as_text
from mvmc_dask.tasks import tree_sum

MAX_CLASSES = 1000
MAX_LEVELS = 20  # of a numeric annotation whose values do not look like class numbers


@dataclass(frozen=True)
class Tables:
    """Clusters stand side by side, one clustering after another, in every table's columns."""

    sizes: Array
    between: dict[tuple[int, int], Array]
    known: dict[str, pd.DataFrame | None]  # a row for each class; None if there are too many

    def __add__(self, other: Tables) -> Tables:
        return Tables(
            self.sizes + other.sizes,
            {pair: table + other.between[pair] for pair, table in self.between.items()},
            {name: _add_classes(table, other.known[name]) for name, table in self.known.items()},
        )


def count_tables(labels: da.Array, n_clusters: list[int], known: dict[str, da.Array]) -> Delayed:
    """The `Tables` of all rows. No table's size depends on the number of rows."""
    columns = {name: values.rechunk((labels.chunks[0],)) for name, values in known.items()}
    blocks = {name: values.to_delayed() for name, values in columns.items()}
    parts = [
        dask.delayed(_count_block)(block, n_clusters, {name: blocks[name][i] for name in blocks})
        for i, block in enumerate(labels.rechunk({1: -1}).to_delayed().ravel())
    ]
    return tree_sum(parts)


def has_few_values(values: Array) -> bool:
    """Whether these rows leave it possible that their annotation is a labeling."""
    return _classes(values) is not None


def why_not_a_labeling(sizes: pd.Series | None) -> str | None:
    """The reason to leave an annotation out, from the number of samples with each value."""
    if sizes is None:
        return f"over {MAX_CLASSES:,} values"
    if len(sizes) < 2:
        return "fewer than two values"
    if len(sizes) > sizes.sum() / 2:
        return "most values are unique"
    if len(sizes) > MAX_LEVELS and pd.api.types.is_numeric_dtype(sizes.index):
        values = sizes.index.to_numpy(np.float64)
        if np.any(values != np.round(values)) or np.ptp(values) > 2 * len(values):
            return "continuous"
    return None


def _classes(values: Array) -> tuple[Array, pd.Index] | None:
    """Each row's code, -1 where it is missing, and the values that the codes stand for."""
    if values.dtype.kind in "STU":
        values = as_text(values)
    codes, classes = pd.Series(values).factorize()
    return (codes, classes) if len(classes) <= MAX_CLASSES else None


def _count_block(labels: Array, n_clusters: list[int], known: dict[str, Array]) -> Tables:
    clusterings = list(zip(np.ascontiguousarray(labels.T), n_clusters, strict=True))
    between = {
        (k, other): count_pairs(first, second, (rows, columns))
        for (k, (first, rows)), (other, (second, columns)) in combinations(
            enumerate(clusterings), 2
        )
    }
    tables: dict[str, pd.DataFrame | None] = dict.fromkeys(known)
    for name, values in known.items():
        if found := _classes(values):
            codes, classes = found
            counts = [count_pairs(codes, column, (len(classes), r)) for column, r in clusterings]
            tables[name] = pd.DataFrame(np.hstack(counts), classes)[classes != ""]
    sizes = np.concatenate([np.bincount(column, minlength=r) for column, r in clusterings])
    return Tables(sizes, between, tables)


def _add_classes(first: pd.DataFrame | None, second: pd.DataFrame | None) -> pd.DataFrame | None:
    if first is None or second is None:
        return None
    if first.empty or second.empty:
        return second if first.empty else first
    total = pd.concat([first, second]).groupby(level=0, sort=False).sum()
    return total if len(total) <= MAX_CLASSES else None

"""Matching the rows of views by their sample ids."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.store.writing import as_text


def check_unique(ids: pd.Index, owner: str) -> None:
    if not ids.is_unique:
        second = int(ids.duplicated().argmax())
        first = int(np.flatnonzero(ids.isin([ids[second]]))[0])
        raise InputError(
            f"{owner} has the sample id {str(ids[second])!r} twice, in rows {first} and {second}. "
            "Give each sample an id of its own, or drop the ids (pandas: reset_index(drop=True))."
        )


def _counts_rows(ids: pd.Index) -> bool:
    """Whether this is the index that pandas gives a table which has none."""
    return ids.dtype.kind in "iu" and ids.equals(pd.RangeIndex(len(ids)))


def align(indexes: Mapping[str, pd.Index]) -> tuple[pd.Index | None, dict[str, Array]]:
    """The ids in the first view's order, and the rows to take of each view that has another."""
    named = {name: ids for name, ids in indexes.items() if not _counts_rows(ids)}
    if not named:
        return None, {}
    for name, ids in named.items():
        check_unique(ids, f"View {name!r}")
    example = next(iter(named.values()))
    if (
        example.dtype.kind in "iu"
        and example.min() < len(example)
        and not example.is_monotonic_increasing
    ):
        named = dict(indexes)  # a shuffled table beside one that still has its row numbers
    (first, reference), *others = named.items()
    orders = {}
    for name, ids in others:
        if ids.equals(reference):
            continue
        ours, theirs = reference, ids
        if ids.dtype != reference.dtype and not {ids.dtype.kind, reference.dtype.kind} <= set(
            "iuf"
        ):
            ours, theirs = pd.Index(as_text(reference)), pd.Index(as_text(ids))
        for lacks, has, absent in [
            (name, first, ours[~ours.isin(theirs)]),
            (first, name, theirs[~theirs.isin(ours)]),
        ]:
            if len(absent):
                raise InputError(
                    f"View {lacks!r} lacks {len(absent):,} of the sample ids of view {has!r}, such "
                    f"as {str(absent[0])!r}. Keep the shared samples only, or reindex the views to "
                    "all ids: a row of NaN stands for a sample that lacks a view."
                )
        orders[name] = theirs.get_indexer(ours)
    return reference, orders

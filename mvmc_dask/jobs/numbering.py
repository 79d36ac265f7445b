"""Gives a new result the cluster numbers, and the order of clusterings, of the one before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.metrics import nmi
from mvmc_dask.progress import log
from mvmc_dask.result import Result
from mvmc_dask.store import take_rows

MATCHED_ROWS = 100_000  # the most samples that are compared, whatever n is
FEWEST_SHARED = 0.05  # of the new samples; fewer may miss whole clusters


@dataclass(frozen=True)
class Match:
    """One clustering of the renumbered result."""

    source: int  # its place in the new fit
    numbers: Array  # the number that each of its clusters gets
    moved: float | None = None  # the share of samples whose number differs from last time
    nmi: float | None = None


def renumbered(
    result: Result, previous: Result, views: str, *, same_rows: bool, kinds: Sequence[Any] | None
) -> tuple[Result, dict[str, Any] | None]:
    """The result in the numbering of `previous`, and an account of how much moved.

    Clusterings trade places only where their `kinds` are equal, or if there are no `kinds`.
    """
    try:
        matched_on, old, new = _labels_of_both(result, previous, views, same_rows)
    except InputError as error:
        log.warning("clusters are numbered afresh: the last result cannot be matched (%s)", error)
        return result, None
    matches = match_clusterings(old, new, previous.n_clusters, result.n_clusters, kinds)
    movement = {
        "matched_on": matched_on,
        "n_compared": len(new),
        "clusterings": [{"moved": match.moved, "nmi": match.nmi} for match in matches],
    }
    return result.relabelled([m.source for m in matches], [m.numbers for m in matches]), movement


def match_clusterings(
    old: Array,
    new: Array,
    old_counts: Sequence[int],
    new_counts: Sequence[int],
    kinds: Sequence[Any] | None = None,
) -> list[Match]:
    """Match two sets of labelings of the same rows, each samples × clusterings."""
    h = len(new_counts)
    tables, agreement = {}, np.zeros((h, h))
    for place, old_count in enumerate(old_counts[:h]):
        for source, count in enumerate(new_counts):
            table = np.zeros((count, old_count), np.int64)
            np.add.at(table, (new[:, source], old[:, place]), 1)
            tables[place, source] = table
            agreement[place, source] = nmi(table)
    allowed = np.array([[a == b for b in kinds] for a in kinds]) if kinds else True
    _, sources = linear_sum_assignment(np.where(allowed, -agreement, np.inf))
    matches = []
    for place, source in enumerate(map(int, sources)):
        count = new_counts[source]
        if place >= len(old_counts):
            matches.append(Match(source, np.arange(count)))
            continue
        shared = min(count, old_counts[place])  # numbers always run from 0 to count - 1
        overlap = np.zeros((count, count))
        overlap[:, :shared] = tables[place, source][:, :shared]
        clusters, numbers = linear_sum_assignment(overlap, maximize=True)
        moved = 1 - overlap[clusters, numbers].sum() / len(new)
        matches.append(Match(source, numbers, float(moved), float(agreement[place, source])))
    return matches


def _labels_of_both(
    result: Result, previous: Result, views: str, same_rows: bool
) -> tuple[str, Array, Array]:
    new, old = result.dataset, previous.dataset
    n = new.sizes["sample"]
    rows = np.sort(np.random.default_rng(0).choice(n, min(n, MATCHED_ROWS), replace=False))
    if same_rows:
        return "shared samples", *_take(rows, old, new)
    if "sample" in new.coords and "sample" in old.coords:
        # Hashes pick the same ids on both sides, with no join of all of them.
        share = min(1.0, MATCHED_ROWS / max(n, old.sizes["sample"]))
        (old_ids, old_labels), (new_ids, new_labels) = _thinned(old, share), _thinned(new, share)
        shared, in_old, in_new = np.intersect1d(old_ids, new_ids, return_indices=True)
        if len(shared) >= max(FEWEST_SHARED * len(new_ids), 10 * max(result.n_clusters)):
            return "shared samples", old_labels[in_old], new_labels[in_new]
    # New samples, or no ids to tell: ask the last model what it would have called them.
    return "predictions", *_take(rows, previous.predict(views), new)


def _take(rows: Array, old: xr.Dataset, new: xr.Dataset) -> tuple[Array, Array]:
    return dask.compute(take_rows(old["labels"].data, rows), take_rows(new["labels"].data, rows))


def _thinned(dataset: xr.Dataset, share: float) -> tuple[Array, Array]:
    """The hashes of the ids that fall in the lowest `share` of all hashes, and their labels."""
    labels = dataset["labels"].variable.chunk({"clustering": -1}).data
    ids = dataset["sample"].variable.to_base_variable().chunk({"sample": labels.chunks[0]}).data
    blocks = zip(ids.to_delayed(), labels.to_delayed().ravel(), strict=True)
    parts = dask.compute(*(dask.delayed(_thin_block)(*block, share) for block in blocks))
    hashes, kept = zip(*parts, strict=True)
    return np.concatenate(hashes), np.concatenate(kept)


def _thin_block(ids: Array, labels: Array, share: float) -> tuple[Array, Array]:
    hashes = pd.util.hash_array(ids.astype(object), categorize=False)
    kept = hashes <= share * 2.0**64
    return hashes[kept], labels[kept]

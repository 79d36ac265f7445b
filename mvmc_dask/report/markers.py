"""The features that tell each cluster from the rest, from sums over some blocks of each view."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed
from scipy.sparse import csr_array, issparse

from mvmc_dask.arrays import Array, Block
from mvmc_dask.report.drawn import Drawn
from mvmc_dask.report.members import CLUSTER
from mvmc_dask.store import feature_names
from mvmc_dask.tasks import blocks_of, locate_in_chunks, shared, tree_sum

MARKERS = 10  # kept for each cluster and direction
LEAST_EFFECT = 0.3
MOST_ROWS = 250_000  # counted in a view
MOST_BLOCKS = 16  # read from a view, unless they hold fewer than LEAST_VALUES
LEAST_VALUES = 2**25
MOST_SUMS = 2**20  # clusters × features; beyond it, only the features that weigh most in the fit
COLUMNS = [*CLUSTER, "view", "feature", "effect", "mean_inside", "mean_outside", "counted"]


class Basis(Protocol):
    """What is needed of the fit's treatment of a view."""

    @property
    def loadings(self) -> Array: ...
    def scaled_slabs(self, block: Block) -> Iterator[tuple[slice, Block, Array]]: ...


@dataclass(frozen=True)
class Markers:
    table: pd.DataFrame  # COLUMNS, strongest first within each cluster
    notes: list[str]  # on what was not looked at


@dataclass(frozen=True)
class _Job:
    basis: Basis
    n_clusters: list[int]
    columns: Array | slice
    share: float  # of a block's rows that are counted


def find_markers(views: xr.Dataset, drawn: Drawn) -> Markers:
    result = drawn.result
    used = [name for name, weight in result.view_weights.items() if weight > 0]
    tables, notes = [], []
    for name in used:
        view, basis = views[name].data, result.model.groundwork.bases[name]
        blocks = _blocks_to_read(view, drawn)
        share = min(1, MOST_ROWS / np.take(view.chunks[0], blocks).sum())
        job = _Job(basis, result.n_clusters, _columns(basis, sum(result.n_clusters)), share)
        sums = _sums_of(view, result.dataset["labels"].data, blocks, job)
        table = dask.delayed(_strongest)(sums, result.n_clusters).compute()
        names = feature_names(views, name)[job.columns]
        tables.append(table.assign(view=name, feature=names[table["feature"]].astype(object)))
        if share < 1 or len(blocks) < view.numblocks[0]:
            count = share * np.take(view.chunks[0], blocks).sum()
            notes.append(f"{name}: measured on about {count:,.0f} of the samples.")
        if len(names) < view.shape[1]:
            notes.append(f"{name}: sought in the {len(names):,} features that weigh most.")
    table = pd.concat(tables).sort_values("effect", key=np.abs, ascending=False, kind="stable")
    table = table[table.groupby([*CLUSTER, (table["effect"] > 0).to_numpy()]).cumcount() < MARKERS]
    return Markers(table.sort_values(CLUSTER, kind="stable")[COLUMNS].reset_index(drop=True), notes)


def _columns(basis: Basis, n_clusters: int) -> Array | slice:
    most = MOST_SUMS // n_clusters
    if len(basis.loadings) <= most:
        return slice(None)
    return np.sort(np.argsort(-np.square(basis.loadings).sum(axis=1))[:most])


def _blocks_to_read(view: da.Array, drawn: Drawn) -> list[int]:
    """Evenly spread blocks, and one for each cluster that they miss, as they may in sorted data."""
    total = view.numblocks[0]
    count = min(total, max(MOST_BLOCKS, int(np.ceil(total * LEAST_VALUES / view.size))))
    chosen = set(np.linspace(0, total - 1, count).round().astype(int).tolist())
    homes = locate_in_chunks(view.chunks[0], drawn.rows)[0]
    for column in drawn.labels.T:
        for _, blocks in pd.Series(homes).groupby(column):
            if chosen.isdisjoint(blocks) and len(chosen) < 4 * count:
                chosen.add(int(blocks.mode().iloc[0]))
    return sorted(chosen)


def _sums_of(view: da.Array, labels: da.Array, blocks: list[int], job: _Job) -> Delayed:
    parts, labelled = blocks_of(view), blocks_of(labels.rechunk((view.chunks[0], -1)))
    node, add_up = shared(job, "markers"), dask.delayed(_sum_block)
    return tree_sum(add_up(parts[i][1], labelled[i][1], i, node) for i in blocks)


def _sum_block(block: Block, labels: Array, number: int, job: _Job) -> Array:
    """Counts, stored values, scaled values and their squares: 4 × clusters × features."""
    if job.share < 1:
        counted = np.flatnonzero(np.random.default_rng(number).random(len(labels)) < job.share)
        block, labels = block[counted], labels[counted]
    width = np.arange(block.shape[1])[job.columns].size
    sums, sizes = np.zeros((4, sum(job.n_clusters), width)), np.zeros(sum(job.n_clusters))
    for rows, scaled, absent in job.basis.scaled_slabs(block):
        present = np.flatnonzero(~absent)
        members = _indicator(labels[rows][present], job.n_clusters)
        scaled = scaled[present][:, job.columns]
        values = block[rows][present][:, job.columns].astype(np.float64)
        sizes += members.sum(axis=1)
        if not issparse(values) and (gaps := np.isnan(values)).any():
            sums[0] -= members @ gaps
            values[gaps] = 0  # as they are already among the scaled values
        for total, part in zip(sums[1:], (values, scaled, scaled * scaled), strict=True):
            if issparse(product := members @ part):
                product = product.tocoo()
                total[product.coords] += product.data
            else:
                total += product
    sums[0] += sizes[:, None]
    return sums


def _indicator(labels: Array, n_clusters: list[int]) -> csr_array:
    """Clusters × rows, with the clusterings one below the other."""
    places = labels + np.cumsum([0, *n_clusters[:-1]])
    starts = np.arange(0, places.size + 1, len(n_clusters))
    return csr_array(
        (np.ones(places.size), places.ravel(), starts), (len(labels), sum(n_clusters))
    ).T


@dataclass(frozen=True)
class _Moments:
    count: Array
    stored_mean: Array
    mean: Array
    variance: Array

    @classmethod
    def of(cls, sums: Array) -> Self:
        stored_mean, mean, square = sums[1:] / sums[0]
        return cls(sums[0], stored_mean, mean, np.maximum(square - mean**2, 0))


def _strongest(sums: Array, n_clusters: list[int]) -> pd.DataFrame:
    parts = np.split(sums, np.cumsum(n_clusters)[:-1], axis=1)
    return pd.concat(table for k, part in enumerate(parts) for table in _marking(k, part))


def _marking(k: int, sums: Array) -> Iterator[pd.DataFrame]:
    """One clustering's highest and lowest features, by their position in the view."""
    total = sums.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):  # empty clusters, constant features
        inside, outside, whole = map(_Moments.of, (sums, total - sums, total))
        difference = inside.mean - outside.mean
        # The floor keeps the effect of a feature that is constant on both sides finite.
        spread = np.maximum((inside.variance + outside.variance) / 2, whole.variance / 100)
        effect = difference / np.sqrt(spread)
        error = np.sqrt(whole.variance * (1 / inside.count + 1 / outside.count))
        # The largest of d standard normal values is about sqrt(2 ln d).
        stands_out = np.abs(difference) > max(2, np.sqrt(2 * np.log(sums.shape[2]))) * error
    effect = np.where(stands_out & (whole.variance > 0), effect, 0)
    for signed in (effect, -effect):
        best = np.argsort(-signed, axis=1, kind="stable")[:, :MARKERS]
        cluster, rank = np.nonzero(np.take_along_axis(signed, best, axis=1) >= LEAST_EFFECT)
        at = cluster, best[cluster, rank]
        yield pd.DataFrame(
            {
                "clustering": k,
                "cluster": cluster,
                "feature": at[1],
                "effect": effect[at],
                "mean_inside": inside.stored_mean[at],
                "mean_outside": outside.stored_mean[at],
                "counted": inside.count[at].astype(np.int64),
            }
        )

"""The silhouette and the Dunn index, from Euclidean distances taken a slab of rows at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn.metrics import pairwise_distances_chunked

from mvmc_dask.arrays import Array, Block
from mvmc_dask.errors import InputError

SLAB_MEGABYTES = 8


@dataclass(frozen=True)
class Separation:
    """One entry for each labeling: NaN if it has a single cluster."""

    silhouette: Array
    dunn: Array  # the least distance between clusters over the greatest distance within one


def separation(features: Block, labels: ArrayLike) -> Separation:
    """Exact scores of each column of `labels`, in time quadratic in the rows and linear memory."""
    labelings = np.asarray(labels)
    if len(labelings) != features.shape[0]:
        raise InputError(
            f"There are {len(labelings)} labels for {features.shape[0]} rows; give one for each."
        )
    tallies = [_Tally(column) for column in labelings.reshape(len(labelings), -1).T]
    if issparse(features):
        features = csr_array(features, dtype=np.float64)
    else:
        # Distances come from inner products, which lose their digits far from the origin.
        features = features - np.mean(features, axis=0, dtype=np.float64)
    start = 0
    for distances in pairwise_distances_chunked(features, working_memory=SLAB_MEGABYTES):
        for tally in tallies:
            tally.add(distances, start)
        start += len(distances)
    scores = np.array([tally.scores() for tally in tallies])
    return Separation(*scores.T)


class _Tally:
    """What one labeling needs to remember of the slabs seen so far."""

    def __init__(self, labels: Array) -> None:
        _, self.codes, self.sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self.order = np.argsort(self.codes, kind="stable")
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.total, self.nearest, self.widest = 0.0, np.inf, 0.0

    def add(self, distances: Array, start: int) -> None:
        if len(self.sizes) < 2:
            return
        own = self.codes[start : start + len(distances)]
        cells = np.arange(len(own)), own
        grouped = np.take(distances, self.order, axis=1)
        sums, least, most = (
            reduction.reduceat(grouped, self.starts, axis=1)
            for reduction in (np.add, np.minimum, np.maximum)
        )
        within = sums[cells] / np.maximum(self.sizes[own] - 1, 1)
        sums[cells] = least[cells] = np.inf
        between = (sums / self.sizes).min(axis=1)
        scale = np.maximum(within, between)
        counted = (self.sizes[own] > 1) & (scale > 0)  # the others score 0
        self.total += np.sum((between - within)[counted] / scale[counted])
        self.nearest = min(self.nearest, least.min())
        self.widest = max(self.widest, most[cells].max())

    def scores(self) -> tuple[float, float]:
        if len(self.sizes) < 2:
            return np.nan, np.nan
        if self.widest == 0:
            return self.total / len(self.codes), np.inf if self.nearest else 0.0
        return self.total / len(self.codes), self.nearest / self.widest

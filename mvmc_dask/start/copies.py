"""Copies of one row share their labels. In a tiny set, the search may part them to fill a cell."""

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.start.additive import Clusterings
from mvmc_dask.start.kmeans import count_pairs


def unite_copies(found: Clusterings, keys: Array) -> None:
    """Give the rows of each key their commonest label, and leave no cluster empty."""
    distinct, originals = np.unique(keys, return_inverse=True)
    if len(distinct) == len(keys):
        return
    for k, count in enumerate(found.problem.counts):
        votes = count_pairs(originals, found.labels[k], (len(distinct), count))
        chosen = votes.argmax(axis=1)
        for empty in np.setdiff1d(np.arange(count), chosen):
            can_leave = np.bincount(chosen)[chosen] > 1
            chosen[np.where(can_leave, votes[:, empty], -1).argmax()] = empty
        found.relabel(k, chosen[originals])

"""The number of feature clusters, by consensus clustering (Monti et al. 2003)."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from mvmc_dask.arrays import Array

MOST_CLUSTERS = 20
MOST_ITEMS = 400
RESAMPLES = 40
RESAMPLED_SHARE = 0.7
UNEXPLAINED = 0.1
FIRM = 0.97  # the consensus within a cluster that holds together under resampling


def consensus_count(items: Array, enough: int, seed: int) -> int:
    """The most clusters that all hold together when random subsets of the items are clustered.

    Fewer clusters than there are can be just as stable, hence the most. If no count is firm, the
    one whose weakest cluster is strongest. Two clusters are nearly always stable, however little
    they explain, so a count under `enough` must explain most of the items' variance.
    """
    rng = np.random.default_rng(seed)
    items = items[rng.permutation(len(items))[:MOST_ITEMS]]
    n, drawn = len(items), round(RESAMPLED_SHARE * len(items))
    # A Ward merge at height t adds t²/2 to the sum of squares within clusters.
    within = np.cumsum(linkage(items, "ward")[:, 2] ** 2)[::-1] if n > 1 else np.zeros(1)
    fewest = max(min(enough, 1 + int(np.sum(within > UNEXPLAINED * within[0]))), 2)
    counts = range(fewest, min(MOST_CLUSTERS, drawn // 2, len(np.unique(items, axis=0))) + 1)
    if not counts:
        return min(fewest, n)
    together, met = np.zeros((len(counts), n, n), np.float32), np.zeros((n, n), np.float32)
    for _ in range(RESAMPLES):
        chosen = rng.permutation(n)[:drawn]
        tree = linkage(items[chosen], "ward")
        labels = np.zeros(n, int)
        for place, count in enumerate(counts):
            labels[chosen] = fcluster(tree, count, "maxclust")
            together[place] += (labels[:, None] == labels) & (labels > 0)
        met += np.outer(labels > 0, labels > 0)
    weakest = np.array(
        [_weakest(each / np.maximum(met, 1), c) for each, c in zip(together, counts, strict=True)]
    )
    return counts[np.flatnonzero(weakest >= min(FIRM, weakest.max()))[-1]]


def _weakest(consensus: Array, count: int) -> float:
    """The lowest mean consensus between two members of one cluster. A lone item scores 0."""
    tree = linkage(squareform(1 - consensus, checks=False), "average")
    members = (fcluster(tree, count, "maxclust") == np.arange(1, count + 1)[:, None]).astype(float)
    sizes = members.sum(axis=1)
    within = np.sum(members @ consensus * members, axis=1) - members @ consensus.diagonal()
    return float(np.min(within / np.maximum(sizes * (sizes - 1), 1)))

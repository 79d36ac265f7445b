"""Small clusters that lie far out. The merit is per row, so the search would rather halve a
large cluster than spend a label on them."""

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.start.additive import Clusterings, squared_gaps
from mvmc_dask.start.kmeans import cluster_means

# Distances are in standard deviations of the noise.
HALVES_GAP = 3.2  # the halves of one Gaussian are 2.65 apart
MIN_DISTANCE = 5.5
VALLEY = (0.5, 0.65)  # the part of the way to a rare cluster that has to be nearly empty
MAX_IN_VALLEY = 0.25  # of the cluster's size
MIN_ROWS, MIN_SHARE = 5, 5e-4
SEEDS = 12
FAR_SHARE = 0.05
STEPS = 4


def admit_rare_clusters(found: Clusterings) -> int:
    """Rejoin the halves of a cluster wherever the label is needed by a far group; count those."""
    admitted = 0
    for k in np.argsort([_nearest_pair(found, k)[0] for k in range(len(found.labels))]):
        for _ in range(found.problem.counts[k] - 1):
            gap, kept, freed = _nearest_pair(found, k)
            if gap > HALVES_GAP:
                break
            labels = np.where(found.labels[k] == freed, kept, found.labels[k])
            members = _far_group(found.left_for(k, coupling=1.0), labels, found.problem.counts[k])
            labels[members] = freed
            if not np.bincount(labels, minlength=found.problem.counts[k]).all():
                break
            found.relabel(k, labels)
            admitted += 1
    return admitted


def _nearest_pair(found: Clusterings, k: int) -> tuple[float, int, int]:
    centres, noise, _ = found.discriminant(k, coupling=0.99)
    gaps = squared_gaps(centres, noise - 0.99 * found.problem.ridge)
    first, second = divmod(int(gaps.argmin()), len(gaps))
    return np.sqrt(abs(gaps.min())), first, second


def _far_group(rows: Array, labels: Array, count: int) -> Array:
    """The largest tight group of rows that a valley parts from every cluster, if there is one."""
    centres = cluster_means(rows, labels, count)
    within = rows - centres[labels]
    values, vectors = np.linalg.eigh(within.T @ within / len(rows))
    whitening = vectors / np.sqrt(np.maximum(values, 1e-6 * values[-1] + 1e-12))
    own = ((within @ whitening) ** 2).sum(axis=1)
    far = np.argsort(-own)[: max(int(FAR_SHARE * len(rows)), SEEDS)]
    rows, centres = rows @ whitening, centres[np.unique(labels)] @ whitening

    groups = rows[far[np.unique(np.geomspace(1, len(far), 2 * SEEDS).astype(int) - 1)]]
    for _ in range(STEPS):
        gaps = (rows[far] ** 2).sum(axis=1)[:, None] - 2 * rows[far] @ groups.T + (groups**2).sum(1)
        inside = gaps < own[far, None]
        groups = inside.T @ rows[far] / np.maximum(inside.sum(axis=0), 1)[:, None]

    for place in np.argsort(-inside.sum(axis=0), kind="stable"):
        members = far[inside[:, place]]
        if len(members) < max(MIN_ROWS, MIN_SHARE * len(rows)):
            break
        if _stands_apart(rows, members, centres, np.searchsorted(np.unique(labels), labels)):
            return members
    return far[:0]


def _stands_apart(rows: Array, members: Array, centres: Array, labels: Array) -> bool:
    ways = rows[members].mean(axis=0) - centres
    squares = (ways**2).sum(axis=1)
    # The mean of a few rows lies farther out than their cluster's centre does.
    if squares.min() - rows.shape[1] / len(members) < MIN_DISTANCE**2:
        return False
    progress = np.einsum("ij,ij->i", rows - centres[labels], (ways / squares[:, None])[labels])
    in_valley = np.sum((progress > VALLEY[0]) & (progress < VALLEY[1]))
    return bool(in_valley <= MAX_IN_VALLEY * len(members))

"""Better uses for the labels that the search spent on halving a cluster.

The merit counts rows and charges for dependence. So it would rather halve a cluster than give
a label to a small, far group, or to a trait that another clustering also has.
"""

from itertools import permutations

import numpy as np
from scipy.sparse.csgraph import connected_components

from mvmc_dask.arrays import Array
from mvmc_dask.start.additive import Clusterings, Problem
from mvmc_dask.start.kmeans import cluster_means
from mvmc_dask.start.moves import merged

# Distances are in standard deviations of the noise.
HALVES_GAP = 3.2  # the halves of one Gaussian are 2.65 apart
CLEAR_GAP = 5.0
CHANCE_GAP = 100.0  # what the search adds to a squared gap, times directions over rows
MIN_DISTANCE = 4.8
VALLEYS = (0.25, 0.375, 0.5, 0.625, 0.75)  # of the way to it; one stretch must be nearly empty
MAX_IN_VALLEY = 0.15  # of the cluster's size
MIN_ROWS, MIN_SHARE = 5, 5e-4
SEEDS = 12
FAR_SHARE = 0.15
STEPS = 4


def share_traits(found: Clusterings) -> Clusterings:
    """Where a clustering's halves can be traded for a coarse trait of another one, do so."""
    problem = found.problem
    halves_gap, clear_gap = _widened(HALVES_GAP, problem), _widened(CLEAR_GAP, problem)
    for k, other in permutations(range(len(problem.counts)), 2):
        gaps = found.gaps(k)
        n_wholes, wholes = connected_components(gaps <= halves_gap)
        between = gaps[wholes[:, None] != wholes]
        if not 1 < n_wholes < problem.counts[k] or between.min() < clear_gap:
            continue
        n_traits, left_over = divmod(problem.counts[k], n_wholes)
        if left_over or n_traits >= problem.counts[other]:
            continue
        rows = found.left_for(other, coupling=1.0)
        traits = merged(rows, found.labels[other], n_traits, problem.ridge)
        labels = n_traits * wholes[found.labels[k]] + traits
        if not np.bincount(labels, minlength=problem.counts[k]).all():
            continue
        tried = Clusterings(problem, found.labels)
        tried.relabel(k, labels)
        if tried.gaps(k, coupling=0.0).min() > clear_gap:
            found = tried
    return found


def admit_rare_clusters(found: Clusterings) -> int:
    """Rejoin the halves of a cluster wherever the label is needed by a far group; count those."""
    admitted = 0
    for k in np.argsort([found.gaps(k).min() for k in range(len(found.labels))]):
        for _ in range(found.problem.counts[k] - 1):
            gaps = found.gaps(k)
            if gaps.min() > HALVES_GAP:
                break
            kept, freed = divmod(gaps.argmin(), len(gaps))
            labels = np.where(found.labels[k] == freed, kept, found.labels[k])
            members = _far_group(found.left_for(k, coupling=1.0), labels, found.problem.counts[k])
            labels[members] = freed
            if not np.bincount(labels, minlength=found.problem.counts[k]).all():
                break
            found.relabel(k, labels)
            admitted += 1
    return admitted


def _widened(gap: float, problem: Problem) -> float:
    """With few rows for each direction, the search finds wider gaps by chance."""
    return float(np.sqrt(gap**2 + CHANCE_GAP * problem.freedom / len(problem.rows)))


def _far_group(rows: Array, labels: Array, count: int) -> Array:
    """The largest tight group of rows that a valley parts from every cluster, if there is one."""
    rows, centres = _in_noise_units(rows, labels, count, np.ones(len(rows), bool))
    own = ((rows - centres[labels]) ** 2).sum(axis=1)
    far = np.argsort(-own)[: max(int(FAR_SHARE * len(rows)), SEEDS)]

    groups = rows[far[np.unique(np.geomspace(1, len(far), 2 * SEEDS).astype(int) - 1)]]
    for _ in range(STEPS):
        gaps = (rows[far] ** 2).sum(axis=1)[:, None] - 2 * rows[far] @ groups.T + (groups**2).sum(1)
        inside = gaps < own[far, None]
        groups = inside.T @ rows[far] / np.maximum(inside.sum(axis=0), 1)[:, None]

    distinct = {column.tobytes(): far[column] for column in inside.T}
    for members in sorted(distinct.values(), key=len, reverse=True):
        if len(members) < max(MIN_ROWS, MIN_SHARE * len(rows)):
            break
        if _stands_apart(rows, members, labels, count):
            return members
    return far[:0]


def _in_noise_units(rows: Array, labels: Array, count: int, used: Array) -> tuple[Array, Array]:
    """All rows and the centres, whitened by the `used` rows' spread around those."""
    centres = cluster_means(rows[used], labels[used], count)
    within = (rows - centres[labels])[used]
    values, vectors = np.linalg.eigh(within.T @ within / len(within))
    whitening = vectors / np.sqrt(np.maximum(values, 1e-6 * values[-1] + 1e-12))
    return rows @ whitening, centres @ whitening


def _stands_apart(rows: Array, members: Array, labels: Array, count: int) -> bool:
    # Left in, a far group would widen the noise toward itself, and so seem near.
    others = np.ones(len(rows), bool)
    others[members] = False
    rows, centres = _in_noise_units(rows, labels, count, others)
    ways = rows[members].mean(axis=0) - centres
    squares = (ways**2).sum(axis=1)
    # The mean of a few rows lies farther out than their cluster's centre does.
    if squares[np.unique(labels[others])].min() - rows.shape[1] / len(members) < MIN_DISTANCE**2:
        return False
    progress = np.einsum("ij,ij->i", rows - centres[labels], (ways / squares[:, None])[labels])
    return bool(np.histogram(progress, VALLEYS)[0].min() <= MAX_IN_VALLEY * len(members))

"""A lean k-means, for the hundreds of short runs that a search makes."""

import numpy as np

from mvmc_dask.arrays import Array


def kmeans(rows: Array, count: int, rng: np.random.Generator, steps: int = 10) -> Array:
    """Labels after greedy k-means++ and some Lloyd steps. No cluster is empty."""
    centres = _spread_centres(rows, count, rng)
    labels = np.full(len(rows), -1)
    for _ in range(steps):
        nearness = rows @ centres.T
        nearness -= 0.5 * np.einsum("ij,ij->i", centres, centres)
        last, labels = labels, _filled(nearness.argmax(axis=1), count)
        if (labels == last).all():
            break
        centres = cluster_means(rows, labels, count)
    return labels


def one_hot(labels: Array, count: int) -> Array:
    return np.eye(count).take(labels, axis=0)


def count_pairs(first: Array, second: Array, shape: tuple[int, int]) -> Array:
    """The contingency table of two arrays of codes. A negative code marks a missing entry."""
    known = (first >= 0) & (second >= 0)
    cells = first[known].astype(np.intp) * shape[1] + second[known]
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def cluster_means(rows: Array, labels: Array, count: int) -> Array:
    sizes = np.maximum(np.bincount(labels, minlength=count), 1)
    return one_hot(labels, count).T @ rows / sizes[:, None]


def within_clusters(rows: Array, labels: Array, count: int) -> Array:
    """Each row less the mean of its cluster."""
    return rows - cluster_means(rows, labels, count).take(labels, axis=0)


def _spread_centres(rows: Array, count: int, rng: np.random.Generator) -> Array:
    squares = np.einsum("ij,ij->i", rows, rows)
    chosen = [rng.integers(len(rows))]
    gaps = np.maximum(squares - 2 * rows @ rows[chosen[0]] + squares[chosen[0]], 0)
    for _ in range(count - 1):
        cumulative = np.cumsum(gaps)
        draws = rng.random(2 + int(np.log(count))) * cumulative[-1]
        tried = np.minimum(np.searchsorted(cumulative, draws), len(rows) - 1)
        left = np.clip(squares - 2 * rows[tried] @ rows.T + squares[tried, None], 0, gaps)
        best = left.sum(axis=1).argmin()
        gaps = left[best]
        chosen.append(tried[best])
    return rows[chosen]


def _filled(labels: Array, count: int) -> Array:
    for empty in np.flatnonzero(np.bincount(labels, minlength=count) == 0):
        labels[np.argmax(labels == np.bincount(labels).argmax())] = empty
    return labels

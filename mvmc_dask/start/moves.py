"""Jumps out of a local optimum. Most cut the rows into small pieces and merge those afresh."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from mvmc_dask.arrays import Array
from mvmc_dask.start.additive import Clusterings, solve
from mvmc_dask.start.kmeans import kmeans, one_hot, within_clusters

ENTROPY_WORTH = 0.5  # stands in for the merit's, which depends on the graphs
SPARE_PIECES = 48  # beyond these, the smallest pieces are not worth merging one by one

# (the clusterings, which one to change, the labels of a rival clustering, rng)
Move = Callable[[Clusterings, int, Array, np.random.Generator], None]


def regroup(found: Clusterings, k: int, rival: Array, rng: np.random.Generator) -> None:
    """Start clustering k again from three times as many k-means clusters."""
    rows = found.left_for(k)
    pieces = kmeans(rows, min(3 * found.problem.counts[k], len(rows)), rng, steps=4)
    _merge_into(found, k, rows, pieces)


def cross(found: Clusterings, k: int, rival: Array, rng: np.random.Generator) -> None:
    """Take the best of clustering k and its rival."""
    pieces = _cells(found.labels[k], rival, found.problem.counts[k])
    _merge_into(found, k, found.left_for(k), pieces)


def halve(found: Clusterings, k: int, rival: Array, rng: np.random.Generator) -> None:
    """Cut each cluster across its longest axis, so that one may split while two others join."""
    rows, labels, count = found.left_for(k), found.labels[k], found.problem.counts[k]
    within, members = within_clusters(rows, labels, count), one_hot(labels, count).T
    axes = rng.standard_normal((count, rows.shape[1]))
    for _ in range(4):
        places = np.einsum("ij,ij->i", within, axes.take(labels, axis=0))
        axes = (members * places) @ within
        axes /= np.linalg.norm(axes, axis=1, keepdims=True) + 1e-12
    _merge_into(found, k, rows, 2 * labels + (places > 0))


def untangle(found: Clusterings, k: int, rival: Array, rng: np.random.Generator) -> None:
    """Share out the cells of two clusterings anew, which undoes a crosswise mix."""
    counts = found.problem.counts
    if len(counts) == 1:
        regroup(found, k, rival, rng)
        return
    other = (k + int(rng.integers(1, len(counts)))) % len(counts)
    rows = found.left_for(k, other, coupling=1.0)
    _merge_into(found, k, rows, _cells(found.labels[k], found.labels[other], counts[k]))
    rest = within_clusters(rows, found.labels[k], counts[k])
    found.relabel(other, kmeans(rest, counts[other], rng, steps=6))


def reseed(found: Clusterings, k: int, rival: Array, rng: np.random.Generator) -> None:
    """Start clustering k again in the leading directions that the others leave, whitened."""
    rows, count = found.left_for(k, coupling=1.0), found.problem.counts[k]
    values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
    white = rows @ (vectors / np.sqrt(np.maximum(values, 1e-9)))[:, -count:]
    found.relabel(k, kmeans(white, count, rng, steps=6))


MOVES: tuple[Move, ...] = (regroup, cross, untangle, reseed, regroup, cross, halve)


def merged(rows: Array, pieces: Array, count: int, ridge: Array) -> Array:
    """Labels of `count` clusters, from joining the cheapest pair of pieces again and again.

    A merge adds a rank-one term to the noise covariance, so the products of the pieces' centres
    in its metric follow from the Sherman-Morrison formula.
    """
    pieces = _renumbered(pieces)
    shares = np.bincount(pieces) / len(rows)
    n_rows, n_pieces = len(rows), len(shares)
    members = csr_array((np.ones(n_rows), pieces, np.arange(n_rows + 1)), (n_rows, n_pieces))
    centres = members.T @ rows / (n_rows * shares[:, None])
    noise = rows.T @ rows / n_rows - (centres.T * shares) @ centres + ridge
    products = centres @ solve(noise, centres.T)
    barred = np.diag(np.full(n_pieces, np.inf))
    homes = np.arange(n_pieces)
    for _ in range(n_pieces - count):
        lengths, both, own = products.diagonal(), shares[:, None] + shares, shares * np.log(shares)
        weights = shares[:, None] * shares / both
        growth = weights * np.abs(lengths[:, None] + lengths - 2 * products)
        cost = np.log1p(growth) / 2 + ENTROPY_WORTH * (both * np.log(both) - own[:, None] - own)
        i, j = divmod((cost + barred).argmin(), n_pieces)
        gap = products[i] - products[j]
        products -= gap[:, None] * (gap * (weights[i, j] / (1 + growth[i, j])))
        products[i] += shares[j] / both[i, j] * (products[j] - products[i])
        products[:, i] += shares[j] / both[i, j] * (products[:, j] - products[:, i])
        shares[i] = both[i, j]
        homes[homes == j] = i
        barred[j] = barred[:, j] = np.inf
    return _renumbered(homes)[pieces]


def _merge_into(found: Clusterings, k: int, rows: Array, pieces: Array) -> None:
    found.relabel(k, merged(rows, pieces, found.problem.counts[k], found.problem.ridge))


def _cells(labels: Array, others: Array, count: int) -> Array:
    """The cells of two labelings. A small cell stays with the largest one of its cluster."""
    stride = others.max() + 1
    pairs = labels * stride + others
    sizes = np.bincount(pairs, minlength=count * stride)
    homes = np.repeat(
        sizes.reshape(count, stride).argmax(axis=1) + stride * np.arange(count), stride
    )
    large = np.argsort(-sizes, kind="stable")[: 2 * count + SPARE_PIECES]
    homes[large] = large
    return homes[pairs]


def _renumbered(labels: Array) -> Array:
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]

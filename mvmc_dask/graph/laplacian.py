"""Heat-kernel weights on each view's neighbours, and the Laplacian of their sum."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from mvmc_dask.arrays import Array
from mvmc_dask.graph.layout import GRAPH_ROWS, cut_into_tiles
from mvmc_dask.graph.neighbours import nearest

WIDTH_ROWS = 1000


def kernel_widths(views: Sequence[Array], n_neighbors: int | None) -> list[float]:
    """Each view's σ, from rows in random order.

    The paper's σ, the deviation of the distances, is tiny in many dimensions and would make every
    weight zero. The median distance to a neighbour is its floor, unless `n_neighbors` is None.
    """
    widths = []
    for points in views:
        pilot = points[:WIDTH_ROWS]
        width = pdist(pilot).std()
        if n_neighbors is not None:
            _, squared = nearest(pilot, min(n_neighbors, len(pilot) - 1))
            width = max(width, np.sqrt(np.median(squared)))
        widths.append(float(width) or 1.0)
    return widths


def weighted_neighbours(
    views: Sequence[Array], widths: Sequence[float], n_neighbors: int
) -> tuple[Array, Array]:
    """The neighbours of one tile's rows and their weights, each (rows, views, neighbours)."""
    found = [nearest(points, n_neighbors) for points in views]
    squared = np.stack([distances for _, distances in found], axis=1)
    weights = np.exp(-squared / (2 * np.square(widths)[:, None]))
    return np.stack([indices for indices, _ in found], axis=1), weights.astype(np.float32)


def affinity(neighbours: Array, weights: Array) -> sparse.csr_array:
    """W of one view within a tile, symmetrised by the maximum."""
    n, count = neighbours.shape
    directed = sparse.csr_array(
        (
            weights.astype(np.float64).ravel(),
            neighbours.astype(np.int32).ravel(),
            np.arange(n + 1, dtype=np.int32) * count,
        ),
        shape=(n, n),
    )
    return directed.maximum(directed.T)


def laplacian(neighbours: Array, weights: Array) -> sparse.csr_array:
    """Σ_v (Λ_v − W_v) within a tile, not yet divided by the mean degree."""
    total = affinity(neighbours[:, 0], weights[:, 0])
    for view in range(1, neighbours.shape[1]):
        total = total + affinity(neighbours[:, view], weights[:, view])
    return sparse.diags_array(total.sum(axis=1), format="csr") - total


def laplacian_of(
    view_features: Mapping[str, Array], n_neighbors: int = 5, graph_rows: int = GRAPH_ROWS
) -> sparse.csr_array:
    """L of a sample in random order, divided by its mean degree."""
    views = list(view_features.values())
    widths = kernel_widths(views, n_neighbors)
    tiles = [
        laplacian(*weighted_neighbours([view[tile] for view in views], widths, n_neighbors))
        for tile in cut_into_tiles(np.arange(len(views[0])), graph_rows)
    ]
    whole = sparse.csr_array(sparse.block_diag(tiles, format="csr"))
    return whole / (whole.diagonal().mean() or 1.0)

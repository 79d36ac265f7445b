"""Curved clusters: pieces of a view that its neighbour graph keeps apart and no plane does."""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from mvmc_dask.arrays import Array
from mvmc_dask.graph.neighbours import nearest
from mvmc_dask.start.additive import solve
from mvmc_dask.start.kmeans import one_hot

GRAPH_ROWS = 1536
MIN_ROWS = 100
WIDTH = 8  # leading scores; density says little in more
NEIGHBOURS = 10
DROPPED_SHARES = (
    0.03,
    0.12,
    0.21,
    0.3,
)  # of the rows, loneliest first, as they may bridge two pieces
MIN_PIECE = 0.04
MIN_COVER = 0.95
MIN_LINEAR_ERROR = 0.03
LANDMARKS = 512
SIGNAL = 200.0  # an indicator's squared height, in noise floors


@dataclass(frozen=True)
class Pieces:
    landmarks: Array
    marks: Array  # for each landmark, the scaled indicator of its piece

    def indicators(self, scores: Array) -> Array:
        """The marks of each row's nearest landmark."""
        points = scores[:, : self.landmarks.shape[1]]
        offsets = 0.5 * (self.landmarks**2).sum(axis=1)
        slabs = np.array_split(points, len(points) // 512 + 1)
        closest = [(slab @ self.landmarks.T - offsets).argmax(axis=1) for slab in slabs]
        return self.marks[np.concatenate(closest)]


def find_pieces(scores: Array, floor: float) -> Pieces | None:
    """None unless the rows fall clearly into pieces that a linear rule would mix up."""
    points = scores[:GRAPH_ROWS, :WIDTH]
    if len(points) < MIN_ROWS:
        return None
    neighbours, distances = nearest(points, NEIGHBOURS)
    if np.mean(distances[:, 0] < 1e-12) > 0.5:  # discrete values fall apart whatever their shape
        return None
    reach = distances[:, -1]
    levels = [
        _large_components(neighbours, reach <= np.quantile(reach, 1 - share))
        for share in DROPPED_SHARES
    ]
    for labels, stricter in pairwise(levels):
        # Clusters that a few stray rows happen to join come apart at the next level.
        if not 1 <= labels.max() == stricter.max():
            continue
        inside = np.flatnonzero(labels >= 0)
        if _linear_error(points[inside], labels[inside]) < MIN_LINEAR_ERROR:
            return None
        chosen = inside[:LANDMARKS]
        marks = one_hot(labels[chosen], labels.max() + 1) * np.sqrt(SIGNAL * floor)
        return Pieces(points[chosen], marks)
    return None


def _large_components(neighbours: Array, dense: Array) -> Array:
    """Number the large connected parts of the graph on the dense rows. Other rows get -1.

    If those parts leave out many dense rows, there are none.
    """
    n_rows, count = neighbours.shape
    heads, tails = np.repeat(np.arange(n_rows), count), neighbours.ravel()
    kept = dense[heads] & dense[tails]
    graph = csr_array((np.ones(kept.sum()), (heads[kept], tails[kept])), (n_rows, n_rows))
    parts = connected_components(graph, directed=False)[1]
    large = np.bincount(parts) >= MIN_PIECE * n_rows
    large &= large[parts].sum() >= MIN_COVER * dense.sum()
    return np.where(large, np.cumsum(large) - 1, -1)[parts]


def _linear_error(points: Array, labels: Array) -> float:
    """The largest share of two pieces that a linear discriminant between them gets wrong."""
    errors = []
    for first, second in combinations(range(labels.max() + 1), 2):
        pair = points[labels == first], points[labels == second]
        means = [rows.mean(axis=0) for rows in pair]
        noise = sum(np.atleast_2d(np.cov(rows.T)) for rows in pair)
        slope = solve(np.asarray(noise), means[1] - means[0])
        places = np.concatenate(pair) @ slope
        is_second = np.argsort(places) >= len(pair[0])
        wrong = np.cumsum(is_second) + len(pair[0]) - np.cumsum(~is_second)
        errors.append(wrong.min() / len(places))
    return float(max(errors))

"""Two dimensions in which to look at one clustering."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from mvmc_dask.arrays import Array
from mvmc_dask.report.drawn import Drawn

PLANE_ROWS = 2000
MAP_ROWS = (300, 1200, 3000)  # least and most in one t-SNE map, and most over all clusterings
MOST_TURNED = 10  # clusters; no plane keeps more of them apart
FAITHFUL = 0.85  # of the rows that are nearest their own centre, the share that a plane must keep


@dataclass(frozen=True)
class Layout:
    """A subspace of one dimension is a `line`, drawn against the embedding's largest remaining
    variation, or, if there is none, a `strip`, drawn against random heights."""

    kind: Literal["strip", "line", "plane", "map"]
    dimensions: int  # of the subspace
    places: Array  # of the rows among those drawn, in random order
    points: Array


def lay_out(drawn: Drawn, k: int) -> Layout:
    places = drawn.places(k, PLANE_ROWS)
    points, labels = drawn.coordinates[k][places], drawn.labels[places, k]
    dimensions = points.shape[1]
    with threadpool_limits(1):  # the products are too small to share out
        if dimensions == 1:
            rest = _largest_remainder(drawn.variables["embedding"].to_numpy()[places], points)
            if rest.std() <= 1e-6 * points.std():
                heights = np.random.default_rng(0).random(len(points))
                return Layout("strip", 1, places, np.column_stack([points, heights]))
            return Layout("line", 1, places, np.column_stack([points, rest]))
        flat = points @ _clearest_plane(points, labels)
        if dimensions <= 3 or _at_home(flat, labels) >= FAITHFUL * _at_home(points, labels):
            return Layout("plane", dimensions, places, flat)
        least, most, total = MAP_ROWS
        places = drawn.places(k, np.clip(total // drawn.labels.shape[1], least, most), least=3)
        points = _neighbour_map(drawn.coordinates[k][places], len(places) / (dimensions + 1))
        return Layout("map", dimensions, places, points)


def _largest_remainder(features: Array, line: Array) -> Array:
    known = np.column_stack([np.ones(len(line)), line])
    rest = features - known @ np.linalg.lstsq(known, features)[0]
    return rest @ np.linalg.eigh(rest.T @ rest)[1][:, -1]


def _centres(points: Array, labels: Array) -> pd.DataFrame:
    return pd.DataFrame(points).groupby(labels).mean()


def _at_home(points: Array, labels: Array) -> float:
    centres = _centres(points, labels)
    return float(np.mean(centres.index[cdist(points, centres).argmin(axis=1)] == labels))


def _clearest_plane(points: Array, labels: Array) -> Array:
    """The plane in which the nearest centres lie furthest apart. The first two axes often put
    one cluster behind another."""
    centres, first = _centres(points, labels).to_numpy(), np.eye(points.shape[1], 2)
    if points.shape[1] == 2 or not 2 < len(centres) <= MOST_TURNED or not pdist(centres).all():
        return first
    centres = centres / pdist(centres).max()

    def plane(entries: Array) -> Array:
        return np.linalg.qr(entries.reshape(-1, 2))[0]

    def crowding(entries: Array) -> float:
        return float(np.log(np.sum(1 / (pdist(centres @ plane(entries)) ** 4 + 1e-9))))

    starts = first + 0.4 * np.random.default_rng(0).standard_normal((100, *first.shape))
    return plane(minimize(crowding, min(starts, key=crowding).ravel(), tol=1e-3).x)


def _neighbour_map(points: Array, cluster_size: float) -> Array:
    """t-SNE, which sees no labels and so cannot draw gaps from them."""
    perplexity = np.clip(cluster_size / 3, min(4, len(points) / 3), 30)
    tsne = TSNE(
        perplexity=perplexity, early_exaggeration=4, max_iter=300, angle=0.8, random_state=0
    )
    return tsne.fit_transform(points)

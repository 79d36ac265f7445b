"""Flat boundaries between clusters, and whether the rows thin out towards them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from mvmc_dask.arrays import Array


@dataclass(frozen=True)
class Discriminant:
    """Linear discriminant analysis with equal priors."""

    clusters: Array
    sizes: Array
    weights: Array  # features × clusters
    products: Array  # of the centres, in the metric of the covariance within clusters

    @property
    def distances(self) -> Array:
        """Between the centres, in standard deviations within a cluster."""
        squares = np.diag(self.products)
        return np.sqrt(np.maximum(squares[:, None] + squares - 2 * self.products, 0))

    def scores(self, rows: Array) -> Array:
        return rows @ self.weights - np.diag(self.products) / 2

    def place(self, rows: Array) -> tuple[Array, Array]:
        """Each row's cluster, and its depth: the distance to the nearest boundary."""
        scores = self.scores(rows)
        best = scores.argmax(axis=1)
        leads, slopes = scores.max(axis=1, keepdims=True) - scores, self.distances[best]
        depths = np.divide(leads, slopes, out=np.full_like(leads, np.inf), where=slopes > 0)
        return self.clusters[best], np.nan_to_num(depths.min(axis=1), posinf=0)


def fit_discriminant(rows: Array, labels: Array, steps: int) -> Discriminant:
    """Alternate between fitting the boundaries and relabelling the rows, at most `steps` times."""
    total = rows.T @ rows / len(rows)
    for _ in range(steps):
        clusters, sizes = np.unique(labels, return_counts=True)
        centres = (labels == clusters[:, None]) @ rows / sizes[:, None]
        within = total - (centres.T * sizes) @ centres / len(rows)
        # The ridge matters only when the rows hardly outnumber the features.
        ridge = np.trace(within) / len(rows) + 1e-9 * (np.trace(total) or 1)
        weights = np.linalg.solve(within + ridge * np.eye(len(total)), centres.T)
        rule = Discriminant(clusters, sizes, weights, centres @ weights)
        previous, labels = labels, clusters[rule.scores(rows).argmax(axis=1)]
        if np.array_equal(previous, labels):
            break
    return rule


@dataclass(frozen=True)
class Gap:
    """How far the shallower half of each cluster keeps from its boundary.

    As shares of the cluster's median depth, those depths average 1/2 in a uniform cloud, less
    in one that peaks at the boundary, and 1 if all rows keep clear of it.
    """

    size: float  # twice that average, less 1
    z: float  # the size in standard errors of a uniform cloud

    @classmethod
    def of(cls, depths_by_cluster: Iterable[Array]) -> Self:
        shares = [np.empty(0)]
        for depths in map(np.sort, depths_by_cluster):
            half = len(depths) // 2
            shares.append(depths[:half] / (depths[half] or 1))
        pooled = np.concatenate(shares)
        size = float(2 * pooled.mean() - 1) if len(pooled) else 0.0
        return cls(size, size * float(np.sqrt(3 * len(pooled))))

    @property
    def p_value(self) -> float:
        return float(ndtr(-self.z))


def crossed(*labelings: Array) -> Array:
    """The cells that labelings form together, numbered from 0 with none empty."""
    cells = np.zeros(len(labelings[0]), np.intp)
    for labels in labelings:
        cells = np.unique(cells * (int(labels.max()) + 1) + labels, return_inverse=True)[1]
    return cells

"""MVMCC's fit term, ‖X_vᵀ(U + D_v) − Q_v S_v R_vᵀ‖², as a metric on the factors.

With M_v = X_vᵀV, a row x of C + E_v stands for the features M_v x. So no features × n product is
needed, and features are clustered by their means over the sample clusters.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.cluster import KMeans

from mvmc_dask.arrays import Array
from mvmc_dask.solver import FeatureSide, Fit, fill_empty, group_means, matrix_power
from mvmc_dask.variants.consensus import consensus_count

RESTARTS = 10
LEVEL_COST = 1.25  # how much worse the profiles may be fitted, if levels are to count
LEVEL_NOISE = 0.1  # and the share of the levels' variance that may then lie within clusters


@dataclass(frozen=True)
class Checkerboards:
    """The factorisation of MVMCC, with one entry in each list for each view."""

    views: list[str]
    targets: list[Array]
    loadings: list[Array]  # M_v, for the scaled view divided by its spectral norm
    norms: list[float]  # that norm, over √n
    levels: list[Array]  # the feature means that centring took away, in the units of M_v
    n_feature_clusters: list[int | None]
    seed: int

    @classmethod
    def of(
        cls,
        features: Array,
        views: dict[str, Array],
        covariances: dict[str, Array],
        whitening: Array,
        levels: list[Array],
        n_feature_clusters: list[int | None],
        seed: int,
    ) -> Self:
        """From F and the F_v of a sample, and from X_vᵀF/n and (FᵀF/n)^(−1/2) over all rows."""
        targets = []
        for rows in views.values():
            # Z0_v = u diag(w) uᵀ for F_v = √n·u diag(w); this is it in the basis V, as a map of F.
            overlap = np.linalg.lstsq(features @ whitening, rows, rcond=None)[0]
            targets.append(whitening @ matrix_power(overlap @ overlap.T, 0.5))
        loadings = [covariances[name] @ whitening for name in views]
        norms = [float(np.sqrt(np.linalg.norm(each.T @ each, 2))) for each in loadings]
        scaled = [each / norm for each, norm in zip(loadings, norms, strict=True)]
        levels = [each / norm for each, norm in zip(levels, norms, strict=True)]
        return cls(list(views), targets, scaled, norms, levels, n_feature_clusters, seed)

    def first(self, k: int, means: Array, shares: Array) -> Fit:
        loadings, target = self.loadings[k], self.targets[k]
        profiles = loadings @ (means @ target).T * np.sqrt(shares)
        labels, levels = self._first_features(profiles, self.levels[k], self.n_feature_clusters[k])
        side = FeatureSide(self.views[k], labels, unset := np.empty(0), levels)
        fit = Fit(target, loadings.T @ loadings, unset, unset, side)
        return self.refit(k, fit, means @ target, shares)

    def _first_features(
        self, profiles: Array, levels: Array, count: int | None
    ) -> tuple[Array, Array]:
        """Feature labels, and the levels that took part in them.

        Centring hides groups that differ mostly in level. But levels are often mere units, so they
        count only if they follow clusters that fit the profiles about as well.
        """
        plain = self._cluster(profiles, count)
        levels = levels - levels.mean()
        if not levels.any():
            return plain, levels
        levels *= min(1, np.linalg.norm(profiles) / np.linalg.norm(levels))
        labels = self._cluster(np.column_stack([profiles, levels]), count)
        follow = _scatter(levels[:, None], labels) < LEVEL_NOISE * levels @ levels
        if follow and _scatter(profiles, labels) <= LEVEL_COST * _scatter(profiles, plain):
            return labels, levels
        return plain, np.zeros_like(levels)

    def _cluster(self, items: Array, count: int | None) -> Array:
        count = count or consensus_count(items, items.shape[1], self.seed)
        found = min(count, len(np.unique(items, axis=0)))
        labels = KMeans(found, n_init=RESTARTS, random_state=self.seed).fit(items).labels_
        return fill_empty(labels, np.zeros((len(labels), count)))

    def refit(self, k: int, fit: Fit, means: Array, shares: Array) -> Fit:
        """One k-means step on the features, then the block means."""
        assert fit.features is not None
        loadings, side = self.loadings[k], fit.features
        profiles = loadings @ means.T
        blocks = group_means(profiles, side.labels)
        costs = blocks**2 @ shares - 2 * (profiles * shares) @ blocks.T
        levels = side.levels[:, None]
        costs += (levels - group_means(levels, side.labels).T) ** 2
        labels = costs.argmin(axis=1)
        if len(np.unique(labels)) < len(blocks):
            labels = side.labels
        blocks = group_means(profiles, labels)
        return replace(
            fit,
            pull=blocks[labels].T @ loadings,
            offsets=np.bincount(labels) @ blocks**2 + _scatter(levels, labels),
            features=replace(side, labels=labels, block_means=blocks * self.norms[k]),
        )


def _scatter(rows: Array, labels: Array) -> float:
    return float(np.sum((rows - group_means(rows, labels)[labels]) ** 2))

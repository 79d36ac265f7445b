"""The part of a result whose size does not depend on n. Its field names are the stored format."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.basis import ViewBasis
from mvmc_dask.given import Known
from mvmc_dask.settings import Settings
from mvmc_dask.solver import Readout, Solution, group_means, matrix_power
from mvmc_dask.start import Prepared
from mvmc_dask.variants import PlainStart, RawBasis


@dataclass(frozen=True)
class Groundwork:
    """What fits that differ only in λ1 and λ2 can share."""

    key: str  # of the data and the settings that it was made from
    pinned_scaling: dict[str, dict[str, Any]]
    bases: dict[str, ViewBasis | RawBasis]
    feature_names: dict[str, list[str]]  # of the views that have any
    feature_counts: dict[str, int]
    known: list[Known]
    prepared: Prepared | PlainStart
    sample_scores: dict[str, Array]
    sample_given: Array | None
    notes: list[str]
    mean_degree: float = 1.0

    def features(self, scores: dict[str, Array]) -> Array:
        """F of some rows."""
        return self.prepared.embedding.features(_widened(scores))

    @cached_property
    def sample_features(self) -> Array:
        return self.features(self.sample_scores)

    @cached_property
    def sample_views(self) -> dict[str, Array]:
        """F_v of the sample, for the views that take part."""
        return self.prepared.embedding.view_features(_widened(self.sample_scores))

    @property
    def graph_views(self) -> list[str]:
        return list(self.sample_views)

    def view_shares(self, readout: Readout) -> Array:
        """Each view's share of the variance that a clustering explains: clusterings × views."""
        labels = readout.labels(self.sample_features, self.sample_given)
        explained = np.zeros((labels.shape[1], len(self.sample_views)))
        for place, rows in enumerate(self.sample_views.values()):
            for k, column in enumerate(labels.T):
                means = group_means(rows - rows.mean(axis=0), column)
                explained[k, place] = np.bincount(column) @ np.sum(means**2, axis=1)
        return explained / np.maximum(explained.sum(axis=1, keepdims=True), 1e-300)


def _widened(scores: dict[str, Array]) -> dict[str, Array]:
    return {name: values.astype(np.float64) for name, values in scores.items()}


@dataclass(frozen=True)
class Model:
    settings: Settings
    groundwork: Groundwork
    solution: Solution
    source: str | None
    timings: dict[str, float]
    residual: float | None = None  # the largest ‖X_v − X_v(U + D_k)‖/‖X_v‖, under the preset

    @cached_property
    def readout(self) -> Readout:
        return Readout.of(self.solution, with_given=True)

    @cached_property
    def whitening(self) -> Array:
        """F·whitening = √n·V, where V is the orthonormal basis in which all factors are written."""
        features = self.solution.columns.features
        return matrix_power(self.solution.moments[features, features], -0.5)

    def centres(self, k: int) -> Array:
        """The cluster means of C + E_k, within the clustering's own directions if it has such."""
        if isinstance(self.groundwork.prepared, Prepared):
            return self.solution.fits[k].pull
        columns = self.solution.columns
        return self.solution.cluster_means(k) @ (
            columns.pick(columns.common) + self.solution.maps[k]
        )

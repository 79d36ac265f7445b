"""Labels, confidences and coordinates from F alone, for rows that are not in the graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from mvmc_dask.arrays import Array
from mvmc_dask.solver.algebra import regress
from mvmc_dask.solver.maps import label_costs
from mvmc_dask.solver.state import Columns, Solution

REVISIONS = 2


@dataclass(frozen=True)
class Readout:
    """The label step, with all that a new row lacks replaced by its regression on what it has."""

    columns: Columns
    guess: Array  # Z -> the costs of all clusters side by side, using no labels
    revise: Array  # Z -> the same, using the labels of the other clusterings
    common: Array  # Z -> C, using all labels
    temperatures: list[float]
    axes: list[Array]  # F -> each clustering's own coordinates

    @classmethod
    def of(cls, solution: Solution, with_given: bool = False) -> Self:
        """`with_given` promises that every call will bring the given labelings and covariates."""
        columns = solution.columns
        observed = np.r_[columns.features, columns.given if with_given else slice(0, 0)]
        known = np.r_[observed, *columns.indicators]
        guesses, revisions, temperatures, axes = [], [], [], []
        for k, costs in enumerate(label_costs(solution)):
            guesses.append(_approximate(solution, observed, costs))
            others = np.setdiff1d(known, np.r_[columns.indicators[k]])
            revisions.append(_approximate(solution, others, costs))
            temperatures.append(_temperature(solution, k, revisions[-1]))
            axes.append(_separating_axes(solution, k, costs))
        common = _approximate(solution, known, columns.pick(columns.common))
        return cls(columns, np.hstack(guesses), np.hstack(revisions), common, temperatures, axes)

    def labels(self, features: Array, given: Array | None = None) -> Array:
        labels = np.zeros((len(features), len(self.axes)), np.int32)
        for costs in [self.guess] + [self.revise] * REVISIONS:
            parts = self._by_clustering(self._apply(costs, features, labels, given))
            labels = np.column_stack([part.argmin(axis=1) for part in parts]).astype(np.int32)
        return labels

    def confidence(
        self, features: Array, labels: Array, evidence: Array, given: Array | None = None
    ) -> Array:
        """The probability of each label, if the clusters were Gaussians of equal spread.

        `evidence` is the share of each clustering that lies in the views which a row has.
        """
        rows = np.arange(len(features))
        costs = self._by_clustering(self._apply(self.revise, features, labels, given))
        chances = [
            softmax(-costs[k] * evidence[:, [k]] / temperature, axis=1)[rows, labels[:, k]]
            for k, temperature in enumerate(self.temperatures)
        ]
        return np.column_stack(chances).astype(np.float32)

    def commonality(self, features: Array, labels: Array, given: Array | None = None) -> Array:
        return self._apply(self.common, features, labels, given)

    def _apply(self, matrix: Array, features: Array, labels: Array, given: Array | None) -> Array:
        return self.columns.assemble(features, 0.0, labels, given) @ matrix

    def _by_clustering(self, costs: Array) -> list[Array]:
        return [costs[:, part] for part in self.columns.clusters]


def _approximate(solution: Solution, predictors: Array, responses: Array) -> Array:
    """The map nearest to `responses` that uses only the `predictors` of Z and a constant."""
    nearest = np.zeros_like(responses)
    nearest[predictors] = regress(solution.covariance, predictors, responses)
    nearest[solution.columns.indicators[0]] += solution.means @ (responses - nearest)
    return nearest


def _temperature(solution: Solution, k: int, costs: Array) -> float:
    """The scale on which a difference of costs is a log-likelihood ratio.

    For two Gaussians it is the variance of that difference over the gap between its two means.
    Both are summed over all pairs of clusters.
    """
    costs = costs - costs.mean(axis=1, keepdims=True)
    means = solution.cluster_means(k) @ costs
    shares = solution.means[solution.columns.indicators[k]]
    within = np.vdot(costs, solution.moments @ costs) - shares @ (means**2).sum(axis=1)
    gap = means.mean(axis=0).sum() - np.trace(means)
    return max(float(within / gap), 1e-12) if gap > 0 else 1.0


def _separating_axes(solution: Solution, k: int, costs: Array) -> Array:
    """Orthonormal directions of F that decide clustering k, the most separating first."""
    columns = solution.columns
    slopes = regress(solution.covariance, columns.features, costs)
    contrasts = slopes - slopes.mean(axis=1, keepdims=True)
    span = np.linalg.svd(contrasts, full_matrices=False)[0][:, : max(columns.n_clusters[k] - 1, 1)]
    centres = (solution.cluster_means(k) - solution.means)[:, columns.features] @ span
    shares = solution.means[columns.indicators[k]]
    _, turns = np.linalg.eigh(centres.T * shares @ centres)
    axes = span @ turns[:, ::-1]
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])

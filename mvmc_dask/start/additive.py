"""The model that the search fits: a row is the sum of one effect per clustering, plus noise.

The noise has one full covariance, so a tight split in a faint direction outranks a loose one in
a strong direction. Rows come scaled so that their covariance plus a ridge is the identity.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from scipy.linalg.lapack import dposv

from mvmc_dask.arrays import Array
from mvmc_dask.start.kmeans import one_hot

COUPLING = 0.75  # below 1, two clusterings cannot hold each other in place with opposite errors
FULL_COUPLING = 0.99  # at 1, the effects are not determined
MAX_TOLL_STEP = 1.5  # in nats; larger steps make the labels swing
MAX_LEVERAGE = 0.8
SETTLED = 0.002  # the share of rows that may still move


@dataclass(frozen=True)
class Edges:
    """One view's neighbour graph, with weights that sum to 1, and the view's own weight."""

    heads: Array
    tails: Array
    weights: Array
    say: float


@dataclass(frozen=True)
class Problem:
    rows: Array
    counts: list[int]
    given: Array  # centred and white; it may have no columns
    aversion: float = 1.0  # to dependence between clusterings, relative to the default
    graphs: tuple[Edges, ...] = ()

    @cached_property
    def parts(self) -> list[slice]:
        """Where each clustering stands among the effects. The given columns come first."""
        return [slice(*e) for e in pairwise(accumulate(self.counts, initial=self.given.shape[1]))]

    @cached_property
    def owners(self) -> Array:
        """The clustering of each effect, or -1 for a given column."""
        return np.repeat(np.arange(-1, len(self.counts)), [self.given.shape[1], *self.counts])

    @cached_property
    def ridge(self) -> Array:
        return np.eye(self.rows.shape[1]) - self.rows.T @ self.rows / len(self.rows)

    @cached_property
    def freedom(self) -> float:
        """The number of directions, each counted by how far it stands above the ridge."""
        return float(len(self.ridge) - np.trace(self.ridge))


class Clusterings:
    """Labels (h, n) with the moments of [rows, given, indicators], updated as rows move."""

    def __init__(self, problem: Problem, labels: Array) -> None:
        self.problem, self.labels = problem, labels.copy()
        self.width = problem.rows.shape[1]
        indicators = map(one_hot, labels, problem.counts, strict=True)
        self.table = np.hstack([problem.rows, problem.given, *indicators])
        self.design = self.table[:, self.width :]
        self.moments = self.design.T @ self.table / len(self.table)
        self.cross, self.gram = self.moments[:, : self.width], self.moments[:, self.width :]

    def relabel(self, k: int, labels: Array) -> int:
        """Replace clustering k, and return how many rows moved."""
        moved = np.flatnonzero(labels != self.labels[k])
        part, count, n_rows = self.problem.parts[k], self.problem.counts[k], len(labels)
        change = one_hot(labels[moved], count) - one_hot(self.labels[k, moved], count)
        self.moments[part] += change.T @ self.table[moved] / n_rows
        self.design[moved, part] += change
        self._close(k, labels, np.bincount(labels, minlength=count) / n_rows)
        return len(moved)

    def share_out(self, k: int, chances: Array) -> float:
        """Give the rows to k's clusters in parts, and return how many rows' worth moved.

        The moments are then expected ones, and `relabel` no longer applies.
        """
        part = self.problem.parts[k]
        moved = np.abs(chances - self.design[:, part]).sum() / 2
        self.design[:, part] = chances
        self.moments[part] = chances.T @ self.table / len(chances)
        self._close(k, chances.argmax(axis=1), chances.mean(axis=0))
        return moved

    def _close(self, k: int, labels: Array, shares: Array) -> None:
        part = self.problem.parts[k]
        self.gram[:, part] = self.gram[part].T
        self.gram[part, part] = np.diag(shares)
        self.labels[k] = labels

    def shares(self, k: int) -> Array:
        return self.gram.diagonal()[self.problem.parts[k]]

    def effects(self, coupling: float = COUPLING) -> Array:
        """Each cluster's mean, once `coupling` of the other clusterings' effects is taken out."""
        owners = self.problem.owners
        gram = np.where(owners[:, None] == owners, self.gram, coupling * self.gram)
        return solve(gram, self.cross)

    def left_for(self, *kept: int, coupling: float = COUPLING) -> Array:
        """The rows less the effects of the given columns and of all clusterings but `kept`."""
        effects = coupling * self.effects(coupling)
        for k in kept:
            effects[self.problem.parts[k]] = 0
        return self.problem.rows - self.design @ effects

    def discriminant(self, k: int, coupling: float = COUPLING) -> tuple[Array, Array, Array]:
        """Clustering k's centres, the noise covariance around them, and the others' effects."""
        part = self.problem.parts[k]
        effects = self.effects(coupling)
        removed = coupling * effects
        removed[part] = effects[part]
        overlap = removed.T @ self.cross
        noise = np.eye(self.width) - overlap - overlap.T + removed.T @ self.gram @ removed
        removed[part] = 0
        return effects[part], noise, removed

    def gaps(self, k: int, coupling: float = FULL_COUPLING) -> Array:
        """Between k's centres, in standard deviations of the noise; infinite on the diagonal."""
        centres, noise, _ = self.discriminant(k, coupling)
        products = centres @ solve(noise - 0.99 * self.problem.ridge, centres.T)
        gaps = np.sqrt(np.abs(_squared_gaps(products)))
        np.fill_diagonal(gaps, np.inf)
        return gaps

    def refine(
        self,
        rounds: int,
        coupling: float = COUPLING,
        pressure: float = 0,
        release: float = 0,
        euclidean: bool = False,
    ) -> Self:
        """Give rows to their nearest centres, in the metric of the noise unless `euclidean`.

        `pressure` puts a toll on the cells that make two clusterings dependent. At a `release`
        of 1, a row is judged about as if it were left out of the fit, in all rounds but the last.
        """
        tolls = np.zeros_like(self.gram)
        for left in reversed(range(rounds)):
            moved = 0
            for k, part in enumerate(self.problem.parts):
                centres, noise, others = self.discriminant(k, coupling)
                slopes = centres.T if euclidean else solve(noise, centres.T)
                shifts = -others @ slopes
                if pressure:
                    change = pressure * self._crowding(k) - tolls[:, part]
                    tolls[:, part] += change / max(pressure / MAX_TOLL_STEP, 2)
                    shifts -= tolls[:, part]
                products = centres @ slopes
                shifts[part] = -0.5 * products.diagonal()
                if release and left:
                    shifts[part] += release * self._own_pull(k, products)
                labels = (self.table @ np.vstack([slopes, shifts])).argmax(axis=1)
                if np.bincount(labels, minlength=len(centres)).all():
                    moved += self.relabel(k, labels)
            if moved <= SETTLED * len(self.table):
                break
        return self

    def _own_pull(self, k: int, products: Array) -> Array:
        """The lead that a typical row gives its own cluster over each other one, by being fitted.

        It draws the centre toward itself and widens the noise along its own residual. With few
        rows for each direction, that alone holds nearly any labels in place.
        """
        n_rows, freedom = len(self.table), self.problem.freedom
        sizes = self.shares(k) * n_rows
        leaving, joining = sizes[:, None] / np.maximum(sizes[:, None] - 1, 1), sizes / (sizes + 1)
        leverage = np.minimum(leaving * freedom / n_rows, MAX_LEVERAGE)
        pull = (_squared_gaps(products) * leverage + freedom * (leaving / joining - 1)) / 2
        np.fill_diagonal(pull, 0)
        return pull

    def _crowding(self, k: int) -> Array:
        """How much fuller than by chance each cell of k and another clustering is, as a log."""
        n_given = self.problem.given.shape[1]
        cells = self.gram[:, self.problem.parts[k]] / self.shares(k)
        ratios = cells[n_given:] / self.gram.diagonal()[n_given:, None]
        return np.vstack([np.zeros_like(cells[:n_given]), 2 * np.log((1 + ratios) / 2)])


def solve(covariance: Array, right: Array) -> Array:
    """For a small positive semi-definite matrix. LAPACK is called directly, to spare the checks."""
    steadied = covariance.copy()
    steadied.flat[:: len(steadied) + 1] += 1e-9
    return dposv(steadied, right)[1]


def _squared_gaps(products: Array) -> Array:
    return products.diagonal()[:, None] + products.diagonal() - 2 * products

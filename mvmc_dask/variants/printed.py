"""Eq. 6 and Eq. 7 as printed, for reproduction.

The constraint X = X(U + D_k) is met by U + D_k = VVᵀ, with V spanning the unscaled views. That
leaves two separate problems: a relaxed factorisation, which gives the labels, and one in U alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mvmc_dask.arrays import Array, Block
from mvmc_dask.basis.rows import dense
from mvmc_dask.errors import InputError
from mvmc_dask.solver import Penalties, Solution, Step, Sums
from mvmc_dask.variants.linear import LinearEmbedding, PlainStart

PAPER_PENALTIES = Penalties(lambda1=10.0, lambda2=100.0, delta=0.0)
MAX_SAMPLES = 50_000
MAX_RANK = 4096
MAX_CELLS = 2**27
RANK_TOLERANCE = 1e-6  # of the largest singular value; above the rounding of float32 scores


def check_printed_size(n_samples: int, n_features: int) -> None:
    if (
        n_samples > MAX_SAMPLES
        or min(n_samples, n_features) > MAX_RANK
        or n_samples * n_features > MAX_CELLS
    ):
        raise InputError(
            f"preset='paper' works at full rank on one graph of all rows, so it takes at most "
            f"{MAX_SAMPLES:,} samples, rank {MAX_RANK:,} and {MAX_CELLS:,} values; these views "
            f"have {n_samples:,} samples of {n_features:,} features. Leave the preset out."
        )


@dataclass(frozen=True)
class RawBasis:
    """A view as it is, turned into the span of its rows. Distances keep their ratios."""

    loadings: Array
    notes: list[str]

    @classmethod
    def learn(cls, rows: Block) -> Self:
        values = dense(rows)
        if np.isnan(values).any():
            raise InputError("preset='paper' takes no missing values. Fill them, or leave it out.")
        narrow = values.shape[1] <= len(values)
        axes = np.eye(values.shape[1]) if narrow else np.linalg.qr(values.T)[0]
        # A power of two brings any units within float32's range, and rounds nothing.
        return cls(np.ldexp(axes, -np.frexp(np.abs(values).max())[1]), [])

    @property
    def choice(self) -> dict[str, Any]:
        return {}

    def project(self, block: Block) -> Array:
        return block @ self.loadings

    def scaled_slabs(self, block: Block) -> Iterator[tuple[slice, Block, Array]]:
        yield slice(None), block.astype(np.float64), np.zeros(block.shape[0], bool)


def prepare_printed(scores: dict[str, Array], n_clusters: list[int]) -> PlainStart:
    """F = √n·V, at full rank."""
    stacked = np.hstack(list(scores.values()))
    if (distinct := len(np.unique(stacked, axis=0))) < max(n_clusters):
        raise InputError(
            f"The views hold only {distinct} distinct row(s), too few for {max(n_clusters)} "
            "clusters. Ask for fewer."
        )
    lengths = np.linalg.norm(stacked, axis=0)
    lengths[lengths == 0] = 1
    _, values, vectors = np.linalg.svd(stacked / lengths, full_matrices=False)
    kept = values > RANK_TOLERANCE * values[0]
    joint = vectors[kept].T / values[kept] / lengths[:, None] * np.sqrt(len(stacked))
    origins = {name: np.zeros(rows.shape[1]) for name, rows in scores.items()}
    return PlainStart(LinearEmbedding(origins, {}, joint), n_clusters, [])


@dataclass(frozen=True)
class PrintedRules:
    """The sweeps that lower λ1 Σ_{k≠l} HSIC(D_k, D_l) + λ2 tr(U L Uᵀ), with D_k = VVᵀ − U."""

    penalties: Penalties
    n_samples: int
    fit_term: float  # of the relaxed factorisation, which U cannot change

    def begin(self, solution: Solution) -> Solution:
        """λ1 cannot reach the labels, so the solution itself, which `predict` reads, has none."""
        columns, h = solution.columns, len(solution.fits)
        own = columns.pick(columns.features) - columns.pick(columns.common)
        plain = replace(self.penalties, lambda1=0.0)
        return replace(solution, penalties=plain, maps=[own] * h, frozen=[True] * h, hold=0)

    def step(self, solution: Solution) -> Step:
        """With N = EᵀHE/n held at its last value, C solves λ2 L C + 2c·C N = 2c·H F N."""
        columns = solution.columns
        values, rotation = np.linalg.eigh(self._spread(solution))
        shifts = 2 * self._weight(solution) * values.clip(1e-12)
        centred = columns.pick(columns.features)
        centred[columns.indicators[0]] -= solution.means[columns.features]
        moves = self.penalties.commonality and shifts.any()
        load = centred @ rotation * shifts if moves else None
        return Step(columns, self.penalties.lambda2, load, rotation, shifts, {})

    def absorb(self, solution: Solution, sums: Sums) -> Solution:
        solution = replace(solution, moments=sums.gram / sums.n_rows)
        value = self.value(solution, sums.roughness / sums.n_rows)
        return replace(solution, objective=[*solution.objective, value])

    def value(self, solution: Solution, roughness: float) -> float:
        dependence = self._weight(solution) * float(np.sum(self._spread(solution) ** 2))
        return self.fit_term + dependence + self.penalties.lambda2 * roughness

    def _weight(self, solution: Solution) -> float:
        h = len(solution.fits)
        return self.penalties.lambda1 * h * (h - 1) / (self.n_samples - 1) ** 2

    def _spread(self, solution: Solution) -> Array:
        return solution.maps[0].T @ solution.covariance @ solution.maps[0]

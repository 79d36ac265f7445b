"""The factorisations with non-negative memberships in place of labels.

Semi-NMF (Ding, Li and Jordan 2010) fits Y ≈ R B with R ≥ 0, and the tri-factorisation also has
B = (Q S)ᵀ with Q ≥ 0. Y is Z times a map, so B needs only the sums RᵀZ and RᵀR.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mvmc_dask.arrays import Array

SOFTENING = 0.2  # added to an indicator, since the multiplicative rule cannot leave a zero


def multiplicative_step(memberships: Array, overlap: Array, gram: Array) -> Array:
    """Lower ‖Y − memberships·B‖², given overlap = Y Bᵀ and gram = B Bᵀ."""
    up = np.maximum(overlap, 0) + memberships @ np.maximum(-gram, 0)
    down = np.maximum(-overlap, 0) + memberships @ np.maximum(gram, 0)
    return memberships * np.sqrt(np.divide(up, down, out=np.ones_like(up), where=down > 0))


def softened(labels: Array, count: int) -> Array:
    return np.eye(count)[labels] + SOFTENING


def fill_empty(labels: Array, preference: Array) -> Array:
    """Give each empty cluster the item that prefers it most, among those that can be spared."""
    labels, count = labels.copy(), preference.shape[1]
    for cluster in np.setdiff1d(np.arange(count), labels):
        spare = np.bincount(labels, minlength=count)[labels] > 1
        labels[np.where(spare, preference[:, cluster], -np.inf).argmax()] = cluster
    return labels


def largest_entry(memberships: Array) -> Array:
    return fill_empty(memberships.argmax(axis=1), memberships)


@dataclass(frozen=True)
class Relaxed:
    """One clustering's relaxed factorisation of Y = Z·data."""

    data: Array
    feature_memberships: Array | None = None  # Q, in a tri-factorisation
    blocks: Array | None = None  # S
    basis: Array | None = None  # B
    explained: float = 0.0  # ‖Y‖² − ‖Y − R B‖²

    def refit(self, with_rows: Array, gram: Array) -> Self:
        """Update B, or S and Q, from RᵀZ and RᵀR."""
        overlap = with_rows @ self.data
        basis = np.linalg.pinv(gram, hermitian=True) @ overlap
        memberships, blocks = self.feature_memberships, None
        if memberships is not None:
            blocks = np.linalg.lstsq(memberships, basis.T, rcond=None)[0]
            memberships = multiplicative_step(
                memberships, overlap.T @ blocks.T, blocks @ gram @ blocks.T
            )
            basis = (memberships @ blocks).T
        explained = float(np.vdot(basis, 2 * overlap - gram @ basis))
        return replace(
            self, feature_memberships=memberships, blocks=blocks, basis=basis, explained=explained
        )

    @property
    def row_step(self) -> tuple[Array, Array]:
        """The map from Z to Y Bᵀ, and B Bᵀ."""
        assert self.basis is not None
        return self.data @ self.basis.T, self.basis @ self.basis.T

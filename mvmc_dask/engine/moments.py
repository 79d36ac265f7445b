"""One more read of the views, for their products with F."""

from dataclasses import dataclass
from typing import Self

import dask
import numpy as np

from mvmc_dask.arrays import Array, Block
from mvmc_dask.basis import ViewBasis
from mvmc_dask.engine.blocks import Blocks
from mvmc_dask.engine.inputs import Inputs
from mvmc_dask.result import Groundwork
from mvmc_dask.solver import matrix_power
from mvmc_dask.tasks import blocks_of, shared, tree_sum
from mvmc_dask.variants import RawBasis


@dataclass(frozen=True)
class Moments:
    """Sums over one scaled view X."""

    n_rows: int
    products: Array  # [X 1]ᵀ[F 1], over the rows that have the view
    squares: float  # ‖X‖²
    gram: Array  # FᵀF

    def __add__(self, other: Self) -> Moments:
        return Moments(
            self.n_rows + other.n_rows,
            self.products + other.products,
            self.squares + other.squares,
            self.gram + other.gram,
        )

    @property
    def uncentred(self) -> Array:
        """XᵀF/n."""
        return self.products[:-1, :-1] / self.n_rows

    @property
    def centred(self) -> Array:
        """The same for the centred view, in which a row that lacks it is zero."""
        mean = self.products[:-1, -1] / self.products[-1, -1]
        return self.uncentred - np.outer(mean, self.products[-1, :-1]) / self.n_rows

    @property
    def whitening(self) -> Array:
        return matrix_power(self.gram / self.n_rows, -0.5)

    @property
    def residual(self) -> float:
        """‖X − VVᵀX‖/‖X‖. Rounding hides anything under 1e-8."""
        kept = self.n_rows * np.sum((self.uncentred @ self.whitening) ** 2)
        return float(np.sqrt(abs(1 - kept / self.squares))) if self.squares else 0.0


def view_moments(inputs: Inputs, groundwork: Groundwork, blocks: Blocks) -> dict[str, Moments]:
    pending = {}
    for name, view in inputs.views.items():
        node = shared((groundwork.bases[name], blocks), "basis")
        pending[name] = tree_sum(dask.delayed(_moments)(node, *part) for part in blocks_of(view))
    return dask.compute(pending)[0]


def _moments(job: tuple[ViewBasis | RawBasis, Blocks], first: int, block: Block) -> Moments:
    basis, blocks = job
    rows = np.arange(first, first + block.shape[0])
    features = blocks.graph["embedding"].take(*blocks.layout.locate(rows))
    products, squares = np.zeros((block.shape[1] + 1, features.shape[1] + 1)), 0.0
    for slab, scaled, absent in basis.scaled_slabs(block):
        right = np.column_stack([features[slab], np.ones(len(absent))]) * ~absent[:, None]
        products[:-1] += scaled.T @ right
        products[-1] += right.sum(axis=0)
        values = scaled if isinstance(scaled, np.ndarray) else scaled.data
        squares += float(np.vdot(values, values))
    return Moments(len(rows), products, squares, features.T @ features)

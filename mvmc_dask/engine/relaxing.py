"""The relaxed factorisations over all rows: one task for each block, and one sum."""

from dataclasses import dataclass

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.engine.blocks import Blocks
from mvmc_dask.engine.scratch import Table
from mvmc_dask.solver import Columns, Relaxed, multiplicative_step, softened
from mvmc_dask.tasks import sum_over_blocks


@dataclass(frozen=True)
class Rows:
    """Where Z and the first memberships come from: a finished fit, or F and random numbers."""

    blocks: Blocks
    columns: Columns
    fitted: tuple[Table, Table] | None  # C and the labels

    def memberships(self, turn: int) -> Table:
        width = sum(self.columns.n_clusters)
        return self.blocks.scratch.table(f"memberships-{turn}", np.float64, width)

    def first_memberships(self, block: int) -> Array:
        if self.fitted is None:
            shape = (len(self.blocks.layout.rows(block)), sum(self.columns.n_clusters))
            return np.random.default_rng([self.blocks.layout.seed, block, 1]).random(shape)
        labels = self.blocks.read(self.fitted[1], block)
        return np.hstack(list(map(softened, labels.T, self.columns.n_clusters, strict=True)))


def relax(
    rows: Rows, factors: list[Relaxed], n_passes: int, n_steps: int
) -> tuple[Table, list[Relaxed], list[float]]:
    """Alternate `n_steps` multiplicative steps on the rows with one update of the other factors.

    Returns the memberships, those factors, and how much they explain after each pass.
    """
    steps: list[tuple[Array, Array]] = []
    explained = []
    for turn in range(n_passes + 1):
        rows.memberships(turn).create()
        sums = sum_over_blocks(
            _relax_block, (rows, turn, steps, n_steps), rows.blocks.layout.n_blocks
        )
        rows.memberships(turn - 1).remove()
        with_rows, gram = np.split(sums, [-len(sums)], axis=1)
        factors = [
            factor.refit(with_rows[part], gram[part, part])
            for factor, part in zip(factors, rows.columns.clusters, strict=True)
        ]
        steps = [factor.row_step for factor in factors]
        explained.append(sum(factor.explained for factor in factors))
    return rows.memberships(n_passes), factors, explained[1:]


def _relax_block(job: tuple[Rows, int, list[tuple[Array, Array]], int], block: int) -> Array:
    """Returns [RᵀZ, RᵀR]."""
    rows, turn, steps, n_steps = job
    blocks = rows.blocks
    if turn:
        memberships = blocks.read(rows.memberships(turn - 1), block).copy()
    else:
        memberships = rows.first_memberships(block)
    fitted = [blocks.read(table, block) for table in rows.fitted or []]
    sums = []
    for slab, z, given in blocks.read_slabs(block):
        if fitted:
            z = rows.columns.assemble(z, fitted[0][slab], fitted[1][slab], given)
        own = memberships[slab]
        # The first pass has no steps yet.
        for (to_overlap, gram), part in zip(steps, rows.columns.clusters, strict=False):
            overlap, updated = z @ to_overlap, own[:, part]
            for _ in range(n_steps):
                updated = multiplicative_step(updated, overlap, gram)
            own[:, part] = updated
        sums.append(np.hstack([own.T @ z, own.T @ own]))
    rows.memberships(turn).write(block, memberships)
    return np.sum(sums, axis=0)

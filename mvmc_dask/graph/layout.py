"""Which rows share a block (one task) and a tile (one neighbour search).

Runs of rows are dealt round-robin into blocks, and each block is cut into random tiles. So a tile
is a fair sample even if the input is sorted by cluster; in tiles of similar rows, U would absorb
what belongs to the D_k. Chunk sizes and the cluster play no part.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from mvmc_dask.arrays import Array

GRAPH_ROWS = 4096
BLOCK_ROWS = 32768
RUN_ROWS = 512


def cut_into_tiles(rows: Array, graph_rows: int) -> list[Array]:
    """Near-equal parts of at most `graph_rows` rows."""
    return np.array_split(rows, ceil(len(rows) / graph_rows))


@dataclass(frozen=True)
class Layout:
    n_samples: int
    graph_rows: int
    seed: int
    block_rows: int = BLOCK_ROWS
    run_rows: int = RUN_ROWS

    @property
    def n_blocks(self) -> int:
        if self.n_samples <= max(self.graph_rows, 4 * self.run_rows):
            return 1
        needed = ceil(self.n_samples / max(self.block_rows, self.graph_rows))
        return needed + needed % 2  # an even number keeps two cores busy to the end

    def rows(self, block: int) -> Array:
        """The input rows that a block holds, in its own order, which is ascending."""
        starts = np.arange(block * self.run_rows, self.n_samples, self.n_blocks * self.run_rows)
        rows = (starts[:, None] + np.arange(self.run_rows)).ravel()
        return rows[rows < self.n_samples]

    def locate(self, rows: Array) -> tuple[Array, Array]:
        """The block of each input row, and its position there."""
        runs, offsets = np.divmod(rows, self.run_rows)
        turns, blocks = np.divmod(runs, self.n_blocks)
        return blocks, turns * self.run_rows + offsets

    def tiles(self, block: int) -> list[Array]:
        """The positions within a block of each of its tiles."""
        size = len(self.rows(block))
        order = np.random.default_rng([self.seed, block]).permutation(size)
        return cut_into_tiles(order, self.graph_rows)

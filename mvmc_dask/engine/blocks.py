"""The dealt blocks in the work folder: F, the graph and the sweeps' state, one task for each."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np
from scipy.sparse import csr_array

from mvmc_dask.arrays import Array
from mvmc_dask.engine.scratch import Scratch, Table
from mvmc_dask.graph import Layout, laplacian
from mvmc_dask.store.blocks import from_row_blocks

CHUNK_ROWS = 65536
SLAB_ROWS = 2048


@dataclass(frozen=True)
class Tile:
    positions: Array  # within its block
    laplacian: csr_array
    features: Array
    given: Array


@dataclass(frozen=True)
class Blocks:
    scratch: Scratch
    layout: Layout
    rank: int
    n_given: int
    n_views: int
    n_neighbors: int
    n_clusterings: int

    @property
    def graph(self) -> dict[str, Table]:
        """What the graph stage leaves for the result, by the names that it has there."""
        table, edges = self.scratch.table, (self.n_views, self.n_neighbors)
        index = np.int32 if self.layout.n_samples < 2**31 else np.int64
        return {
            "embedding": table("embedding", np.float64, self.rank),
            "given": table("given", np.float32, self.n_given),
            "has_view": table("has_view", np.bool_, self.n_views),
            "neighbors": table("neighbors", index, *edges),
            "neighbor_weights": table("neighbor_weights", np.float32, *edges),
            "degree": table("degree", np.float64),
        }

    @property
    def laplacian_parts(self) -> list[Table]:
        """Each tile's L in compressed rows, tile after tile: row sizes, columns and values."""
        table = self.scratch.table
        return [table("sizes", np.int32), table("columns", np.int32), table("values", np.float64)]

    def state(self, attempt: int) -> tuple[Table, Table]:
        """C and the labels after one attempt at a sweep."""
        return (
            self.scratch.table(f"common-{attempt}", np.float64, self.rank),
            self.scratch.table(f"labels-{attempt}", np.int32, self.n_clusterings),
        )

    def write_graph(self, block: int, arrays: dict[str, Array]) -> float:
        """Store a block's F and neighbours, with the Laplacians that they define.

        Returns the sum of the degrees.
        """
        tiles = self.layout.tiles(block)
        in_tile = np.empty(len(arrays["embedding"]), np.int32)
        for tile in tiles:
            in_tile[tile] = np.arange(len(tile))
        neighbours = in_tile[self.layout.locate(arrays["neighbors"])[1]]
        degree = np.empty(len(in_tile))
        parts = []
        for tile in tiles:
            matrix = laplacian(neighbours[tile], arrays["neighbor_weights"][tile])
            degree[tile] = matrix.diagonal()
            parts.append((np.diff(matrix.indptr), matrix.indices, matrix.data))
        for table, part in zip(self.laplacian_parts, zip(*parts, strict=True), strict=True):
            table.write(block, np.concatenate(part))
        for name, table in self.graph.items():
            table.write(block, degree if name == "degree" else arrays[name])
        return float(degree.sum())

    def read(self, table: Table, block: int) -> Array:
        return table.read(block, len(self.layout.rows(block)))

    def _observed(self, block: int) -> tuple[Array, Array]:
        return self.read(self.graph["embedding"], block), self.read(self.graph["given"], block)

    def read_slabs(self, block: int) -> Iterator[tuple[slice, Array, Array]]:
        """F and the given columns, in parts that stay in cache, for work that needs no graph."""
        features, given = self._observed(block)
        for start in range(0, len(features), SLAB_ROWS):
            part = slice(start, start + SLAB_ROWS)
            yield part, features[part], given[part]

    def read_tiles(self, block: int, mean_degree: float) -> Iterator[Tile]:
        features, given = self._observed(block)
        size_table, *entry_tables = self.laplacian_parts
        ends = np.cumsum(np.r_[0, self.read(size_table, block)])
        columns, values = (table.read(block, ends[-1]) for table in entry_tables)
        for positions in self.layout.tiles(block):
            n = len(positions)
            entries = slice(ends[0], ends[n])
            starts = (ends[: n + 1] - ends[0]).astype(np.int32)
            matrix = csr_array((values[entries] / mean_degree, columns[entries], starts), (n, n))
            yield Tile(positions, matrix, features[positions], given[positions])
            ends = ends[n:]

    def in_input_order(self, table: Table) -> da.Array:
        """A table as a lazy array, which keeps the work folder alive."""
        name, n = f"{table.name}-{uuid.uuid4().hex}", self.layout.n_samples
        read = partial(_read_in_input_order, table, self.layout)
        bounds = [*range(0, n, CHUNK_ROWS), n]
        return from_row_blocks(
            name, lambda *span: (read, *span), bounds, table.row_shape, table.dtype
        )


def _read_in_input_order(table: Table, layout: Layout, start: int, stop: int) -> Array:
    return table.take(*layout.locate(np.arange(start, stop)))

"""Dask arrays made of row blocks, dense or CSR."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed

from mvmc_dask.arrays import Array, Block

BLOCK_BYTES = 32 * 2**20
_LEAST_ROW_BYTES = 256  # the solver's work on a row takes this much, however narrow the view


def rows_per_block(row_bytes: float, block_bytes: int) -> int:
    return max(1, int(block_bytes // max(row_bytes, _LEAST_ROW_BYTES)))


def even_bounds(n_rows: int, most_rows: int) -> list[int]:
    """The edges of the fewest blocks of equal length (but for the last) within `most_rows`."""
    if n_rows == 0:
        return [0, 0]
    step = math.ceil(n_rows / math.ceil(n_rows / most_rows))
    return [*range(0, n_rows, step), n_rows]


class SparseRows(da.Array):
    """A Dask array of CSR blocks that NumPy, and so xarray's `.values`, can make dense."""

    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: Any = None, **kwargs: Any) -> Array:
        blocks = dask.compute(*self.to_delayed().ravel())
        return np.asarray(sp.vstack(blocks, format="csr").toarray(), dtype)


def from_row_blocks(
    name: str,
    block_at: Callable[[int, int], Any],
    bounds: Sequence[int],
    row_shape: tuple[int, ...],
    dtype: Any,
    *,
    sparse: bool = False,
) -> da.Array:
    """A Dask array whose rows `start:stop` are `block_at(start, stop)`: data, or a task."""
    graph = {
        (name, i, *[0] * len(row_shape)): block_at(start, stop)
        for i, (start, stop) in enumerate(itertools.pairwise(bounds))
    }
    chunks = (tuple(np.diff(bounds).tolist()), *[(length,) for length in row_shape])
    if sparse:
        return SparseRows(graph, name, chunks, meta=sp.csr_array((0, 0), dtype=dtype))
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def is_sparse(view: Any) -> bool:
    """Whether a view (a DataArray, its Dask array, or one block) is stored as sparse rows."""
    array = view.data if hasattr(view, "dims") else view
    return sp.issparse(da.utils.meta_from_array(array) if isinstance(array, da.Array) else array)


def stack_rows(blocks: Sequence[Block]) -> Block:
    return sp.vstack(blocks, format="csr") if sp.issparse(blocks[0]) else np.concatenate(blocks)


def _pick(block: Block, rows: Array) -> Block:
    return block[rows]


def take_rows(array: da.Array, sorted_rows: Array) -> Delayed:
    """Some rows of an array as one block, with one task for each block that holds any."""
    rows = np.asarray(sorted_rows, dtype=np.int64)
    if rows.size and (rows[0] < 0 or rows[-1] >= array.shape[0] or (np.diff(rows) < 0).any()):
        raise IndexError(f"rows must be sorted and lie in 0..{array.shape[0] - 1}")
    if math.prod(array.numblocks[1:]) > 1:
        array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    blocks = array.to_delayed().ravel()
    starts = np.cumsum((0, *array.chunks[0]))
    cuts = np.searchsorted(rows, starts)
    touched = np.flatnonzero(np.diff(cuts)) if rows.size else [0]
    pick = dask.delayed(_pick)
    parts = [pick(blocks[i], rows[cuts[i] : cuts[i + 1]] - starts[i]) for i in touched]
    return dask.delayed(stack_rows)(parts)

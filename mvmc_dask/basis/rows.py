"""Facts about the rows of a block, dense or sparse, found with few copies."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from mvmc_dask.arrays import Array, Block

SLAB_VALUES = 2**17  # as float64, a slab stays in the processor's cache
MIN_SLAB_ROWS = 16
REPEAT_SHARE = 0.1


def slabs(block: Block) -> Iterator[slice]:
    """Runs of rows that are small enough to copy."""
    n_rows = block.shape[0]
    stored = block.size if isinstance(block, np.ndarray) else block.nnz
    step = max(MIN_SLAB_ROWS, SLAB_VALUES * n_rows // max(stored, 1))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def dense(block: Block) -> Array:
    """A float64 copy, in which a sparse row that holds a NaN is all NaN."""
    if isinstance(block, np.ndarray):
        return block.astype(np.float64)
    rows = block.toarray().astype(np.float64, copy=False)
    rows[np.isnan(rows).any(axis=1)] = np.nan
    return rows


def lacking(block: Block) -> Array:
    """Which rows lack the view."""
    if isinstance(block, np.ndarray):
        found = np.asarray(np.isnan(block[:, :1]).all(axis=1))
        found[found] = np.isnan(block[found]).all(axis=1)
        return found
    found = np.zeros(block.shape[0], bool)
    found[np.searchsorted(block.indptr, np.flatnonzero(np.isnan(block.data)), "right") - 1] = True
    return found


def zeros_per_row(block: Block) -> Array:
    if isinstance(block, np.ndarray):
        return np.concatenate([(block[rows] == 0).sum(axis=1) for rows in slabs(block)])
    return block.shape[1] - (block != 0).sum(axis=1)


def as_sparse(block: Block) -> csr_array:
    """A float64 copy with no stored zeros, in which gaps are zeros."""
    rows = csr_array(block if block.dtype != np.float16 else block.astype(np.float32))
    rows = rows.astype(np.float64)
    rows.sum_duplicates()
    rows.data[np.isnan(rows.data)] = 0
    rows.eliminate_zeros()
    return rows


def surplus_repeats(keys: Array) -> Array:
    """All but one copy of each key that fills much of otherwise distinct rows.

    Where most rows have a twin the data are discrete, and repeats are its real weights.
    """
    _, first, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    flooding = counts > max(REPEAT_SHARE * len(keys), 5)
    if (counts == 1).sum() <= max(0.8 * counts[~flooding].sum(), 20):
        return np.zeros(len(keys), bool)
    surplus = flooding[inverse]
    surplus[first] = False
    return surplus


def row_keys(block: Block) -> Array:
    """One integer a row, equal for equal rows."""
    multipliers = np.random.default_rng(0).integers(2**63, size=block.shape[1], dtype=np.uint64) | 1

    def hashed(values: Array) -> Array:
        bits = (values.astype(np.float64) + 0.0).view(np.uint64)
        return bits ^ (bits >> np.uint64(32))

    if isinstance(block, np.ndarray):
        return np.concatenate([hashed(block[rows]) @ multipliers for rows in slabs(block)])
    return csr_array((hashed(block.data), block.indices, block.indptr), block.shape) @ multipliers

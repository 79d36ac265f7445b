"""Sparse views: CSR on disk and in memory, cut into blocks of about equal numbers of entries."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.base import tokenize

from mvmc_dask.store.blocks import even_bounds, from_row_blocks, rows_per_block
from mvmc_dask.store.groups import StoredGroup
from mvmc_dask.store.reading import RawRows, is_raw

SPARSE_GROUP = "_sparse"
ENTRIES_PER_MARK = 2**18  # a view's `row_marks` are the rows at which this many more have passed


def canonical_csr(matrix: Any) -> sp.csr_array:
    """CSR with sorted indices and no repeated entry. The caller's matrix is never changed."""
    rows = sp.csr_array(matrix.tocsr() if hasattr(matrix, "tocsr") else matrix)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def entries_per_block(dtype: np.dtype, block_bytes: int) -> int:
    return max(1, block_bytes // (dtype.itemsize + 4))


def sparse_bounds(cuts: Sequence[int], n_rows: int, block_bytes: int) -> list[int]:
    """Block edges at `cuts`, and between them wherever a block would have too many rows."""
    bounds = [0]
    for start, stop in itertools.pairwise(sorted({0, *cuts, n_rows})):
        bounds += [
            start + row for row in even_bounds(stop - start, rows_per_block(0, block_bytes))[1:]
        ]
    return bounds


@dataclass(frozen=True)
class _StoredRows:
    data: RawRows
    indices: RawRows
    indptr: RawRows
    name: str
    n_features: int
    n_entries: int

    def __call__(self, start: int, stop: int) -> sp.csr_array:
        edges = self.indptr(start, stop + 1)
        first, last = int(edges[0]), int(edges[-1])
        # SciPy trusts these numbers, and would read outside its memory on wrong ones.
        if first < 0 or last > self.n_entries or (np.diff(edges) < 0).any():
            raise self.data.snapshot.damaged(f"view {self.name!r} has bad row edges after {start}")
        indices = self.indices(first, last)
        if indices.size and not 0 <= indices.min() <= indices.max() < self.n_features:
            raise self.data.snapshot.damaged(
                f"view {self.name!r} has bad columns after row {start}"
            )
        edges = (edges - first).astype(indices.dtype if indices.size < 2**31 else np.int64)
        shape = (stop - start, self.n_features)
        return sp.csr_array((self.data(first, last), indices, edges), shape=shape)


def sparse_view_names(group: StoredGroup) -> list[str]:
    parts = (name.split("/") for name in group.members)
    return [part[1] for part in parts if len(part) == 2 and part[0] == SPARSE_GROUP]


def read_sparse_view(group: StoredGroup, name: str, block_bytes: int) -> da.Array:
    path = f"{SPARSE_GROUP}/{name}"
    attrs: Any = group.members[path].attrs
    arrays = [group.arrays.get(f"{path}/{part}") for part in ("data", "indices", "indptr")]
    parts = [array for array in arrays if array is not None and is_raw(array)]
    if len(parts) < 3 or "row_marks" not in attrs:
        raise group.snapshot.damaged(f"the sparse view {name!r} is not as mvmc writes it")
    n_rows, n_features = attrs["shape"]
    data, indices, indptr = (RawRows.of(group.snapshot, part) for part in parts)
    read = _StoredRows(data, indices, indptr, name, n_features, parts[0].shape[0])
    step = max(1, entries_per_block(data.dtype, block_bytes) // ENTRIES_PER_MARK)
    bounds = sparse_bounds(attrs["row_marks"][step - 1 :: step], n_rows, block_bytes)
    key = f"read-{tokenize(group.token, path, bounds)}"
    return from_row_blocks(
        key, lambda *span: (read, *span), bounds, (n_features,), data.dtype, sparse=True
    )

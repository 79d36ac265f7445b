"""Arrays and tables of any kind as Dask arrays of whole rows, without copying what is in memory."""

import uuid
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.store.blocks import (
    BLOCK_BYTES,
    SparseRows,
    even_bounds,
    from_row_blocks,
    is_sparse,
    rows_per_block,
)
from mvmc_dask.store.contract import check_view
from mvmc_dask.store.sparse import canonical_csr, entries_per_block, sparse_bounds


def wrap_view(name: str, data: Any, block_bytes: int, order: Array | None = None) -> da.Array:
    """One view as row blocks, with its rows taken in `order` if that is given."""
    if isinstance(data, pd.DataFrame):
        data = _table_values(name, data)
    elif hasattr(data, "to_dask_array"):
        data = data.to_dask_array(lengths=True)
    elif hasattr(data, "chunks") and hasattr(data, "dtype") and not isinstance(data, da.Array):
        data = da.from_array(data, name=False)  # Zarr or HDF5, which stay on disk
    if isinstance(data, da.Array):
        return _regrouped(name, data, block_bytes, order)
    if hasattr(data, "tocsr"):
        check_view(name, data.shape, data.dtype)
        rows = canonical_csr(data)
        return _wrap_sparse(rows if order is None else rows[order], block_bytes)
    values = _numbers(name, data)
    check_view(name, values.shape, values.dtype)
    return wrap_rows(values if order is None else values[order], block_bytes)


def wrap_rows(values: Array, block_bytes: int = BLOCK_BYTES) -> da.Array:
    """Each block is a slice that shares the array's memory, and travels to one worker only."""
    bounds = even_bounds(len(values), rows_per_block(values[:1].nbytes, block_bytes))
    name = f"rows-{uuid.uuid4().hex}"
    return from_row_blocks(name, lambda a, b: values[a:b], bounds, values.shape[1:], values.dtype)


def _wrap_sparse(matrix: sp.csr_array, block_bytes: int) -> da.Array:
    def block_at(start: int, stop: int) -> sp.csr_array:
        entries = slice(matrix.indptr[start], matrix.indptr[stop])
        # Assigned rather than passed, because the constructor copies slices of larger arrays.
        block = sp.csr_array((stop - start, matrix.shape[1]), dtype=matrix.dtype)
        block.data, block.indices = matrix.data[entries], matrix.indices[entries]
        block.indptr = matrix.indptr[start : stop + 1] - matrix.indptr[start]
        return block

    step = entries_per_block(matrix.dtype, block_bytes)
    cuts = np.searchsorted(matrix.indptr, np.arange(step, matrix.nnz, step)).tolist()
    bounds = sparse_bounds(cuts, matrix.shape[0], block_bytes)
    name = f"rows-{uuid.uuid4().hex}"
    return from_row_blocks(name, block_at, bounds, matrix.shape[1:], matrix.dtype, sparse=True)


def _masked_as_nan(values: Any) -> Array:
    if not np.ma.is_masked(values) or values.dtype.kind not in "biuf":
        return np.asarray(values)
    return np.asarray(values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan))


def _numbers(name: str, data: Any) -> Array:
    try:
        values = _masked_as_nan(data)
    except ValueError as error:
        raise InputError(
            f"View {name!r} has rows of different lengths. Give every sample the same features."
        ) from error
    if values.dtype == object and values.ndim == 2:
        return _table_values(name, pd.DataFrame(values))
    return (
        values.astype(values.dtype.newbyteorder("="), copy=False)
        if values.dtype.kind in "iuf"
        else values
    )


def _table_values(name: str, table: pd.DataFrame) -> Any:
    types = set(table.dtypes)
    if types and all(isinstance(t, pd.SparseDtype) and t.fill_value == 0 for t in types):
        return table.sparse.to_coo()
    if all(isinstance(t, np.dtype) and t.kind in "biuf" for t in types):
        return table.to_numpy(np.result_type(*types) if types else float)
    values = np.empty(table.shape)
    for position, (label, column) in enumerate(table.items()):
        numbers = pd.to_numeric(column, errors="coerce") if column.dtype == object else column
        bad = np.flatnonzero(numbers.isna().to_numpy() & column.notna().to_numpy())
        if bad.size or numbers.dtype.kind not in "biuf":
            row = bad[0] if bad.size else column.notna().to_numpy().argmax()
            raise InputError(
                f"Column {label!r} of view {name!r} is not numeric: row {row} holds "
                f"{str(column.iloc[row])[:40]!r} ({column.dtype}). Drop the column, make it the "
                "index if it names the samples, or encode it with pandas.get_dummies."
            )
        values[:, position] = numbers.to_numpy(dtype=float, na_value=np.nan)
    return values


def _regrouped(name: str, array: da.Array, block_bytes: int, order: Array | None) -> da.Array:
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    check_view(name, array.shape, array.dtype)
    meta = da.utils.meta_from_array(array)
    if is_sparse(array) or hasattr(meta, "tocsr"):
        if order is not None:
            raise InputError(
                f"The sparse Dask view {name!r} lists the samples in another order than the first "
                "view. Put them in one order, or make it the first view."
            )
        return array if isinstance(array, SparseRows) else _sparse_bands(array)
    if isinstance(meta, np.ma.MaskedArray):
        floats = array.astype(np.result_type(array.dtype, np.float32))
        array = floats.map_blocks(_masked_as_nan, meta=np.empty((0, 0), floats.dtype))
    if order is not None:
        array = array[order]
    rows = rows_per_block(array.shape[1] * array.dtype.itemsize, block_bytes)
    sizes: list[int] = []
    for band in filter(None, array.chunks[0]):
        if band > 2 * rows:
            sizes += np.diff(even_bounds(band, rows)).tolist()
        elif sizes and sizes[-1] + band <= rows // 4:  # merging copies, so only small ones
            sizes[-1] += band
        else:
            sizes.append(band)
    return array.rechunk((tuple(sizes), -1), method="tasks")


def _join_columns(*blocks: Any) -> sp.csr_array:
    parts = [canonical_csr(block) for block in blocks]
    return parts[0] if len(parts) == 1 else canonical_csr(sp.hstack(parts, format="csr"))


def _sparse_bands(array: da.Array) -> da.Array:
    """Dask's own rechunking cannot be trusted with SciPy blocks."""
    name = f"rows-{tokenize(array.name)}"
    bands = [i for i, rows in enumerate(array.chunks[0]) if rows]
    layer: dict[Any, Any] = {
        (name, new, 0): (_join_columns, *[(array.name, old, j) for j in range(array.numblocks[1])])
        for new, old in enumerate(bands)
    }
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[array])
    chunks = (tuple(array.chunks[0][i] for i in bands), (array.shape[1],))
    return SparseRows(graph, name, chunks, meta=sp.csr_array((0, 0), dtype=array.dtype))

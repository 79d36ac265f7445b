"""U, D_k, W_v or L, or a range of one, to Zarr block by block."""

from itertools import product
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.utils import format_bytes
from scipy import sparse

from mvmc_dask.engine.planning import free_bytes
from mvmc_dask.errors import InputError
from mvmc_dask.result import Result
from mvmc_dask.result.matrices import representation
from mvmc_dask.store import (
    Location,
    absolute_url,
    create_array,
    is_local,
    open_for_writing,
    publishing,
    write_dataset,
)

CHUNK = 2048
ENTRY_CHUNK = 2**18
BATCH = 16 * CHUNK  # rows and columns at a time, since the whole task graph grows as n²
MAX_BYTES = 2**40


def export_matrix(
    result: Result,
    name: str,
    path: Location,
    rows: slice = slice(None),
    columns: slice = slice(None),
) -> None:
    """Write "U", "D_0" ..., "W_<view>" or "L" as a Zarr group that xarray opens.

    U and D_k become `value (row, column)`. W and L are sparse, and become `row`, `column` and
    `value` along `entry`. Rows and columns keep their numbers in the result.
    """
    n = result.dataset.sizes["sample"]
    spans = _span("rows", rows, n), _span("columns", columns, n)
    factors = {"U": result.commonality_factor}
    factors |= {f"D_{k}": factor for k, factor in enumerate(result.individuality_factors)}
    graphs = {f"W_{view}": matrix for view, matrix in result.affinity.items()}
    graphs["L"] = result.laplacian
    if name in factors:
        size = 8 * len(spans[0]) * len(spans[1])
    elif name in graphs:  # at most each edge in both directions, and the diagonal
        edges = result.dataset.sizes["neighbor"] * (len(graphs) - 1 if name == "L" else 1)
        size = 24 * (2 * edges + 1) * min(map(len, spans))
    else:
        raise InputError(f"There is no matrix {name!r}. Choose from {', '.join(factors | graphs)}.")
    url = absolute_url(path)
    room = min(free_bytes(url), MAX_BYTES) if is_local(url) else MAX_BYTES
    if size > room:
        raise InputError(
            f"{len(spans[0]):,} × {len(spans[1]):,} of {name} takes {format_bytes(size)}, and "
            f"{path} can take {format_bytes(room)}. Export a range of rows and columns, or use "
            "the factors in the result."
        )
    with publishing(path, "matrix", keep=0) as staging:
        open_for_writing(staging).attrs.update({"matrix": name, "n_samples": n})
        if name in factors:
            _write_dense(result.sample_basis, factors[name], *spans, staging)
        else:
            _write_entries(graphs[name], *spans, staging)


def _span(what: str, wanted: slice, n: int) -> range:
    span = range(wanted.start or 0, n if wanted.stop is None else wanted.stop)
    if not 0 <= span.start < span.stop <= n or wanted.step not in (None, 1):
        raise InputError(f"The {what} {span.start}:{span.stop} must be an unbroken part of 0:{n}.")
    return span


def _write_dense(basis: da.Array, factor: da.Array, rows: range, columns: range, url: str) -> None:
    dims, shape = ("row", "column"), (len(rows), len(columns))
    numbers = {
        dim: xr.Variable(dim, da.arange(span.start, span.stop, chunks=ENTRY_CHUNK))
        for dim, span in zip(dims, (rows, columns), strict=True)
    }
    write_dataset(xr.Dataset(coords=xr.Coordinates(numbers, indexes={})), url)
    chunks = [min(CHUNK, length) for length in shape]
    target: Any = create_array(url, "value", shape, chunks, np.float64, dims)
    n = len(basis)
    basis, factor = basis[rows.start : rows.stop], factor[columns.start : columns.stop]
    for i, j in product(*(range(0, length, BATCH) for length in shape)):
        region = slice(i, min(i + BATCH, shape[0])), slice(j, min(j + BATCH, shape[1]))
        left = basis[region[0]]
        # `representation` takes n to be the number of rows that it is given.
        part = representation(left * np.sqrt(len(left) / n), factor[region[1]])
        da.store(part.rechunk(chunks), target, regions=region, lock=False)


def _write_entries(matrix: da.Array, rows: range, columns: range, url: str) -> None:
    types = {"row": np.int64, "column": np.int64, "value": np.float64}
    row, column, value = (
        create_array(url, name, (0,), (ENTRY_CHUNK,), dtype, ("entry",))
        for name, dtype in types.items()
    )
    part = matrix[rows.start : rows.stop, columns.start : columns.stop]
    firsts = rows.start + np.cumsum((0, *part.chunks[0][:-1]))
    for first, blocks in zip(firsts, part.to_delayed(), strict=True):
        stripe = sparse.hstack(dask.compute(*blocks), format="coo")
        row.append(first + stripe.row.astype(np.int64))
        column.append(columns.start + stripe.col.astype(np.int64))
        value.append(stripe.data)

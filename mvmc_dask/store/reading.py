"""Stored arrays as Dask arrays of row blocks, each read by one small task."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
import zarr
from dask.base import tokenize

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.store.blocks import BLOCK_BYTES, even_bounds, from_row_blocks, rows_per_block
from mvmc_dask.store.locations import redact
from mvmc_dask.store.snapshot import Snapshot

_DECODING = {"scale_factor", "add_offset", "missing_value", "_Unsigned"}
_LEAST_CHUNK_LIMIT = 160 * 2**20  # Dask's default chunks, of 128 MiB, always pass
_MOST_REREADS = 32


def is_raw(array: zarr.Array) -> bool:
    """Whether each chunk file is the bytes of a C-ordered NumPy array."""
    codecs: tuple[Any, ...] = getattr(array.metadata, "codecs", ())
    if len(codecs) != 1 or array.dtype.kind not in "biuf" or not np.little_endian:
        return False
    codec = codecs[0].to_dict()
    return codec["name"] == "bytes" and codec.get("configuration", {}).get("endian") != "big"


@dataclass(frozen=True)
class RawRows:
    """Reads just the bytes of the rows asked for, straight into the block."""

    snapshot: Snapshot
    key_pattern: tuple[str, str]  # what stands before and after a chunk's number
    chunk_rows: int
    row_shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, snapshot: Snapshot, array: zarr.Array) -> RawRows:
        key = array.metadata.encode_chunk_key((1, *[0] * (array.ndim - 1)))
        before, _, after = key.partition("1")
        pattern = (f"{array.path}/{before}", after)
        return cls(snapshot, pattern, array.chunks[0], array.shape[1:], array.dtype)

    def __call__(self, start: int, stop: int) -> Array:
        block = np.empty((stop - start, *self.row_shape), self.dtype)
        row = start
        while row < stop and block.size:
            chunk, offset = divmod(row, self.chunk_rows)
            part = block[row - start : row - start + self.chunk_rows - offset]
            key = str(chunk).join(self.key_pattern)
            self.snapshot.read_into(key, offset * block[:1].nbytes, part)
            row += len(part)
        return block


@dataclass(frozen=True, eq=False)
class DecodedRows:
    """Reads rows through Zarr's codecs and xarray's decoding."""

    snapshot: Snapshot
    name: str
    variable: xr.Variable
    dims: tuple[Any, ...]  # the rows' dimension first
    strip: int | None = None  # columns to decode at a time, when chunks are taller than blocks

    def __call__(self, start: int, stop: int) -> Array:
        rows = self.variable.isel({self.dims[0]: slice(start, stop)})
        if self.strip is None:
            return self.load(rows)
        block = np.empty([rows.sizes[dim] for dim in self.dims], rows.dtype)
        for first in range(0, block.shape[1], self.strip):
            columns = slice(first, first + self.strip)
            block[:, columns] = self.load(rows.isel({self.dims[1]: columns}))
        return block

    def load(self, part: xr.Variable) -> Array:
        try:
            values = part.to_numpy()
        except InputError, OSError, MemoryError:
            raise
        except Exception as error:  # each codec has its own
            cause = f"a chunk of {self.name} cannot be decoded ({error})"
            raise self.snapshot.damaged(cause) from error
        values = values.transpose(part.get_axis_num(self.dims))
        return values.astype(_block_dtype(values.dtype), order="C", copy=False)


def _block_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(object) if dtype.kind in "TU" else dtype.newbyteorder("=")


def _needs_decoding(array: zarr.Array, variable: xr.Variable) -> bool:
    fill = variable.encoding.get("_FillValue")
    masks = fill is not None and fill == fill  # NaN stands for itself
    return masks or variable.dtype != array.dtype or bool(_DECODING & set(array.attrs))


def lazy_variable(
    snapshot: Snapshot,
    array: zarr.Array,
    variable: xr.Variable,
    token: str,
    block_bytes: int = BLOCK_BYTES,
    *,
    as_view: bool = False,
) -> xr.Variable:
    """A stored variable as blocks of whole rows. A view gets `sample` first and bounded blocks."""
    dims = variable.dims
    if as_view:
        dims = tuple(sorted(dims, key=lambda dim: dim != "sample"))
    read: Any = DecodedRows(snapshot, array.path, variable, dims)
    if variable.ndim == 0 or variable.size == 0:
        return xr.Variable(dims, read.load(variable), variable.attrs)

    n_rows, *row_shape = (variable.sizes[dim] for dim in dims)
    chunk = [array.chunks[axis] for axis in variable.get_axis_num(dims)]
    row_bytes = math.prod(row_shape) * variable.dtype.itemsize
    rows = rows_per_block(row_bytes, block_bytes)
    raw = is_raw(array) and dims == variable.dims and chunk[1:] == row_shape
    raw = raw and not _needs_decoding(array, variable)
    if raw and not any(key.startswith(f"{array.path}/") for key in snapshot.omitted):
        read = RawRows.of(snapshot, array)
    limit = max(4 * block_bytes, _LEAST_CHUNK_LIMIT)
    band_bytes = min(chunk[0], n_rows) * row_bytes  # the chunks that share their rows

    if chunk[0] <= rows:
        bounds = [*range(0, n_rows, rows // chunk[0] * chunk[0]), n_rows]
    elif isinstance(read, RawRows):
        bounds = even_bounds(n_rows, rows)
    elif band_bytes <= limit or not as_view:
        bounds = [*range(0, n_rows, chunk[0]), n_rows]
    else:
        chunk_bytes = math.prod(chunk) * variable.dtype.itemsize
        if chunk_bytes > limit or band_bytes > _MOST_REREADS * max(block_bytes, BLOCK_BYTES):
            raise InputError(
                f"View {array.path!r} of {redact(snapshot.url)} is stored in chunks of "
                f"{chunk[0]:,} samples × {chunk[1]:,} features, so reading any one sample means "
                f"decoding {band_bytes / 2**20:,.0f} MB. Write it again in chunks of rows: "
                f"dataset.drop_encoding().chunk({{'sample': {rows}, {dims[1]!r}: -1}}).to_zarr(...)"
            )
        strip = chunk[1] * max(1, block_bytes // chunk_bytes)
        read, bounds = (
            DecodedRows(snapshot, array.path, variable, dims, strip),
            even_bounds(n_rows, rows),
        )

    name = f"read-{tokenize(token, array.path, dims, bounds)}"
    dtype = _block_dtype(variable.dtype)
    data = from_row_blocks(name, lambda *span: (read, *span), bounds, tuple(row_shape), dtype)
    if as_view and max(data.chunks[0]) > rows:  # decode a tall chunk once, then cut it
        cuts = [int(size) for band in data.chunks[0] for size in np.diff(even_bounds(band, rows))]
        data = data.rechunk({0: tuple(cuts)}, method="tasks")
    return xr.Variable(dims, data, variable.attrs)

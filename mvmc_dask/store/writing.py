"""Writing arrays that xarray can read, with every chunk present and one task to a chunk."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from zarr.codecs import ZstdCodec

from mvmc_dask.arrays import Array
from mvmc_dask.store.blocks import even_bounds
from mvmc_dask.store.locations import Location, absolute_url

CHUNK_BYTES = 16 * 2**20
MOST_CHUNK_ROWS = 2**17


def chunk_rows(row_shape: Sequence[int], dtype: Any) -> int:
    row_bytes = max(1, math.prod(row_shape) * np.dtype(dtype).itemsize)
    return max(1, min(MOST_CHUNK_ROWS, CHUNK_BYTES // row_bytes))


def open_for_writing(url: Location) -> zarr.Group:
    return zarr.open_group(absolute_url(url), mode="a", zarr_format=3, use_consolidated=False)


def create_array(
    url: Location,
    name: str,
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: Any,
    dims: Sequence[Hashable],
    attrs: dict[str, Any] | None = None,
) -> zarr.Array:
    """A new array in the group at `url`, for tasks to fill one whole chunk at a time.

    Hand the tasks this very object: unlike one opened anew, it writes chunks of zeros too.
    Numbers are not compressed, so that any range of rows can be read by itself.
    """
    kind = np.dtype(dtype).kind
    text = kind in "OSTU"
    return open_for_writing(url).create_array(
        name,
        shape=tuple(map(int, shape)),
        chunks=tuple(max(1, int(length)) for length in chunks),
        dtype=str if text else np.dtype(dtype).newbyteorder("="),
        fill_value="" if text else np.nan if kind == "f" else 0,
        compressors=ZstdCodec(level=1) if text else None,
        dimension_names=[str(dim) for dim in dims],
        attributes=attrs,
        config={"write_empty_chunks": True},
    )


def as_text(values: Any) -> Array:
    """Values of any type as an object array of strings, with "" for those that are missing."""
    values = np.asarray(values)
    flat = values.ravel()
    if flat.dtype.kind in "TU" or pd.api.types.infer_dtype(flat, skipna=False) == "string":
        return values.astype(object, copy=False)
    items = pd.Index(flat, dtype=None if flat.dtype.kind in "Mm" else object, tupleize_cols=False)
    items = items.astype(str).where(items.notna()) if flat.dtype.kind in "Mm" else items
    text = [
        "" if missing else item.decode(errors="replace") if isinstance(item, bytes) else str(item)
        for item, missing in zip(items, items.isna(), strict=True)
    ]
    return np.array(text, dtype=object).reshape(values.shape)


def encode(values: Array) -> tuple[Array, dict[str, str]]:
    """Values as they are stored, and the attributes by which xarray decodes them."""
    if values.dtype.kind in "OSTU":
        return as_text(values), {}
    if values.dtype.kind == "M":
        units = {"units": "microseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
        return values.astype("datetime64[us]").view(np.int64), units
    if values.dtype.kind == "m":
        units = {"units": "microseconds", "dtype": "timedelta64[us]"}
        return values.astype("timedelta64[us]").view(np.int64), units
    return values, {}


class _Encoder:
    """The target of `da.store`, which encodes each chunk on its way to the array."""

    def __init__(self, array: zarr.Array) -> None:
        self.array = array

    def __setitem__(self, region: Any, values: Array) -> None:
        self.array[region] = encode(np.asarray(values))[0]


def _stored_chunks(data: Any) -> tuple[int, ...]:
    """Whole rows, in the Dask array's own chunks where those are regular and of a fair size."""
    if data.ndim == 0:
        return ()
    rows = chunk_rows(data.shape[1:], data.dtype)
    if isinstance(data, da.Array):
        first, *others = data.chunks[0]
        regular = set(others[:-1]) <= {first} and max(others, default=0) <= first
        if regular and rows // 8 <= first <= 4 * rows:
            return (first, *data.shape[1:])
    return (even_bounds(data.shape[0], rows)[1], *data.shape[1:])


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def write_dataset(dataset: xr.Dataset, url: Location) -> None:
    """Add the variables and attributes of a dense Dataset to the group at `url`, in one compute."""
    sources, targets = [], []
    for name, variable in dataset.variables.items():
        data: Any = variable.data if isinstance(variable.data, da.Array) else variable.to_numpy()
        example, decoding = encode(np.empty(0, data.dtype))
        attrs = {key: _plain(value) for key, value in variable.attrs.items()} | decoding
        chunks = _stored_chunks(data)
        array = create_array(
            url, str(name), data.shape, chunks, example.dtype, variable.dims, attrs
        )
        if isinstance(data, da.Array) and data.size:
            sources.append(data.rechunk(chunks, method="tasks"))  # tasks never share a chunk
            targets.append(_Encoder(array))
        elif data.size:
            _Encoder(array)[...] = data
    if sources:
        da.store(sources, targets, lock=False)  # type: ignore[arg-type]
    open_for_writing(url).attrs.update({key: _plain(value) for key, value in dataset.attrs.items()})
    mark_coordinates(url, [str(name) for name in dataset.coords if name not in dataset.dims])


def mark_coordinates(url: Location, names: Sequence[str]) -> None:
    """Have these arrays of the group open as coordinates."""
    if not names:
        return
    attrs: Any = open_for_writing(url).attrs
    names = list(dict.fromkeys([*attrs.get("mvmc_coordinates", []), *names]))
    one_word = " ".join(name for name in names if len(name.split()) == 1)
    attrs.update({"mvmc_coordinates": names, "coordinates": one_word})

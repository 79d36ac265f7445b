"""Anything that `fit` takes, as one lazy Dataset of views."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from mvmc_dask.errors import InputError
from mvmc_dask.progress import log
from mvmc_dask.store.blocks import BLOCK_BYTES
from mvmc_dask.store.contract import assemble, check_view
from mvmc_dask.store.groups import StoredGroup, read_current
from mvmc_dask.store.identities import align, check_unique
from mvmc_dask.store.reading import lazy_variable
from mvmc_dask.store.sparse import read_sparse_view, sparse_view_names
from mvmc_dask.store.wrapping import wrap_rows, wrap_view
from mvmc_dask.store.writing import as_text

_MOST_IDS_CHECKED = 200_000  # of a plain Zarr group; more would make opening slow


def open_views(source: Any, *, block_bytes: int | None = None) -> xr.Dataset:
    """The views of `source` as Dask arrays of samples × features, in blocks of whole rows.

    `source` is a store's path or URL, a Zarr group written by xarray, a Dataset, or a dict or list
    of arrays (NumPy, SciPy sparse, pandas, Dask, xarray). One array alone is one view.
    `block_bytes` is the size to aim for in a block, 32 MiB by default.
    """
    size = BLOCK_BYTES if block_bytes is None else int(block_bytes)
    if isinstance(source, str | os.PathLike):
        return read_current(source, lambda group: views_of_group(group, size))
    if isinstance(source, xr.Dataset):
        return _from_dataset(source, size)
    return _from_arrays(_named(source), size)


def _named(source: Any) -> dict[str, Any]:
    _refuse_annotated(source)
    if isinstance(source, Mapping):
        named = {str(name): view for name, view in source.items()}
        if len(named) < len(source):
            raise InputError(f"Two views have the same name among {list(source)}. Rename one.")
        return named
    if hasattr(source, "shape"):
        source = [source]
    elif not isinstance(source, list | tuple):
        raise InputError(
            f"The views cannot be a {type(source).__name__}. Give a dict or list of arrays of "
            "samples × features, an xarray Dataset, or the path of a store."
        )
    elif source and isinstance(source[0], list | tuple) and all(map(np.isscalar, source[0])):
        source = [source]  # one table as nested lists
    return {f"view_{position}": view for position, view in enumerate(source)}


def _refuse_annotated(source: Any) -> None:
    """AnnData and MuData have a shape, and NumPy would index into them without end."""
    if hasattr(source, "obs_names"):
        raise InputError(
            f"A view cannot be a whole {type(source).__name__}. Save it and pass the file to "
            "mvmc_dask.ingest, which keeps its ids and annotations, or pass a matrix such as .X."
        )


def _text(values: Any) -> da.Array:
    lazy = values if isinstance(values, da.Array) else wrap_rows(np.asarray(values))
    return lazy.map_blocks(as_text, meta=np.empty(0, object))


def _column(values: Any) -> da.Array:
    lazy = values if isinstance(values, da.Array) else wrap_rows(np.asarray(values))
    return _text(lazy) if lazy.dtype.kind in "OSTU" else lazy


def _from_arrays(arrays: dict[str, Any], block_bytes: int) -> xr.Dataset:
    indexes, features, described = {}, {}, {}
    for name, view in arrays.items():
        _refuse_annotated(view)
        if isinstance(view, str | os.PathLike):
            raise InputError(
                f"View {name!r} is a path, not an array. Make a store of the files with "
                "`mvmc ingest` or mvmc_dask.ingest, and pass the store's path."
            )
        if isinstance(view, pd.Series):
            view = arrays[name] = view.to_frame()
        if isinstance(view, pd.DataFrame):
            indexes[name] = view.index.to_flat_index()
            if not view.columns.equals(pd.RangeIndex(view.shape[1])):
                features[name] = as_text(view.columns.to_flat_index())
        elif isinstance(view, xr.DataArray):
            check_view(name, view.shape, view.dtype)
            view = view.transpose("sample", ...) if "sample" in view.dims else view
            rows, across = view.dims
            if rows in view.coords:
                indexes[name] = pd.Index(view[rows].to_numpy(), tupleize_cols=False)
            if across in view.coords:
                features[name] = as_text(view[across].to_numpy())
            described[name] = {
                str(key): coord.data
                for key, coord in view.coords.items()
                if coord.dims == (rows,) and key != rows
            }
            arrays[name] = view.data
    ids, orders = align(indexes)
    views = {
        name: wrap_view(name, view, block_bytes, orders.get(name)) for name, view in arrays.items()
    }
    columns = {} if ids is None else {"sample": _text(ids.to_numpy())}
    for name, coords in described.items():
        for key, values in coords.items():
            columns.setdefault(key, _column(values[orders[name]] if name in orders else values))
    return assemble(views, features, columns)


def _view_names(dataset: xr.Dataset, owner: str) -> list[str]:
    """The variables with `sample` and more dimensions. Those without `sample` are left alone."""
    if "sample" not in dataset.dims and dataset.data_vars:
        raise InputError(
            f"{owner} has no dimension named 'sample', only {sorted(map(str, dataset.dims))}. "
            "Rename the one that counts the samples: dataset.rename({...: 'sample'})."
        )
    return [
        str(name)
        for name, variable in dataset.data_vars.items()
        if "sample" in variable.dims and variable.ndim > 1
    ]


def _descriptions(
    dataset: xr.Dataset, feature_dims: Mapping[str, Any], data_of: Callable[[Any], Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The feature names of each view, and the ids and annotations."""
    features = {
        name: _text(data_of(dim)) for name, dim in feature_dims.items() if dim in dataset.variables
    }
    columns = {
        str(name): (_text if name == "sample" else _column)(data_of(name))
        for name, variable in dataset.variables.items()
        if variable.dims == ("sample",)
    }
    return features, columns


def _array_names(dataset: xr.Dataset) -> dict[Any, Any]:
    return {name: getattr(item.data, "name", None) for name, item in dataset.variables.items()}


def _from_dataset(dataset: xr.Dataset, block_bytes: int) -> xr.Dataset:
    # xarray keeps `encoding` through most edits, so it is trusted for untouched arrays only.
    if "arrays" in dataset.encoding and dataset.encoding["arrays"] == _array_names(dataset):
        if block_bytes == BLOCK_BYTES:
            return dataset
        reopened = open_views(dataset.encoding["source"], block_bytes=block_bytes)
        same = reopened.encoding["token"] == dataset.encoding["token"]
        return (
            reopened.assign_attrs(dataset.attrs)
            if same
            else _from_dataset(dataset.drop_encoding(), block_bytes)
        )
    if any(not isinstance(name, str) for name in dataset.data_vars):
        dataset = dataset.rename({name: str(name) for name in dataset.data_vars})
    if absent := [name for name in dataset.attrs.get("mvmc_views", []) if name not in dataset]:
        log.warning(
            "The Dataset lacks its store's views %s. xarray.open_zarr skips sparse views; "
            "open_views(path) reads them.",
            absent,
        )
    views, feature_dims = {}, {}
    for name in _view_names(dataset, "The Dataset"):
        variable = dataset.variables[name]
        if variable.chunks is None and "source" in dataset.encoding:
            variable = variable.chunk({"sample": "auto"})  # it may still be on disk
        if variable.dims[0] != "sample":
            variable = variable.transpose("sample", ...)
        views[name] = wrap_view(name, variable.data, block_bytes)
        feature_dims[name] = variable.dims[1]
    if "sample" in dataset.indexes:
        check_unique(dataset.indexes["sample"], "The Dataset")
    described = _descriptions(dataset, feature_dims, lambda name: dataset.variables[name].data)
    attrs = {key: value for key, value in dataset.attrs.items() if not str(key).startswith("mvmc_")}
    return assemble(views, *described, attrs)


def _check_plain_chunks(group: StoredGroup, views: list[str]) -> None:
    """Zarr leaves out chunks that hold only the fill value, and they look just like lost ones."""
    for name, array in group.arrays.items():
        absent = dict(group.absent_chunks(name)) if "/" not in name else {}
        if not absent:
            continue
        key, span = next(iter(absent.items()))
        if name in views or (name == "sample" and array.chunks[0] > 1):
            raise InputError(
                f"{group.shown} lacks the chunk {key}, with {name}[{span}] ({len(absent):,} absent "
                "in all). If it was lost, copy the group again. If it held only the fill value "
                f"{array.fill_value}, which Zarr leaves out, write the group with "
                "to_zarr(..., write_empty_chunks=True)."
            )
        # Sorted labels, for one, leave out their chunks of zeros as a matter of course.
        group.snapshot.omitted.update(absent)
        if array.size > 1:
            fill = array.fill_value
            log.warning("%s has no chunk for %s[%s], read as %s", group.shown, name, span, fill)


def views_of_group(group: StoredGroup, block_bytes: int) -> xr.Dataset:
    if group.seal:
        group.require_kind("views")
        group.require_whole()
    decoded = group.decoded()
    dense = _view_names(decoded, group.shown)
    if not group.seal:
        _check_plain_chunks(group, dense)

    def lazy(name: str, **options: Any) -> xr.Variable:
        stored = group.arrays[name], decoded.variables[name]
        return lazy_variable(group.snapshot, *stored, group.token, **options)

    sparse = sparse_view_names(group)
    listed = [name for name in group.attrs.get("mvmc_views", []) if name in dense + sparse]
    views, feature_dims = {}, {}
    for name in dict.fromkeys(listed + sorted(dense + sparse)):
        if name in sparse:
            views[name] = read_sparse_view(group, name, block_bytes)
            feature_dims[name] = f"{name}_feature"
        else:
            check_view(name, decoded[name].shape, decoded[name].dtype)
            variable = lazy(name, block_bytes=block_bytes, as_view=True)
            views[name], feature_dims[name] = variable.data, str(variable.dims[1])
    features, columns = _descriptions(decoded, feature_dims, lambda name: lazy(name).data)
    if not group.seal and "sample" in columns and decoded.sizes["sample"] <= _MOST_IDS_CHECKED:
        ids = lazy("sample").data.compute(scheduler="synchronous")
        check_unique(pd.Index(ids), group.shown)
    dataset = assemble(views, features, columns, decoded.attrs)
    dataset.encoding.update(
        source=group.snapshot.url, token=group.token, arrays=_array_names(dataset)
    )
    return dataset

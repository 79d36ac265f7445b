"""Zarr: a store of ours, a group from xarray or AnnData, plain arrays, or one array."""

import warnings
from collections.abc import Iterator
from typing import Any

import xarray as xr
import zarr

from mvmc_dask import store
from mvmc_dask.arrays import Block
from mvmc_dask.readers import anndata_files, labelled
from mvmc_dask.readers.contents import Contents, Part, as_annotation, as_text
from mvmc_dask.readers.files import File, check_chunks
from mvmc_dask.readers.matrix import Matrix, Scratch
from mvmc_dask.readers.options import ReadOptions
from mvmc_dask.readers.variables import sort_variables


def read(file: File, options: ReadOptions, scratch: Scratch) -> Contents:
    if store.stored_kind(file.url):
        return _read_store(file, options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at")  # files that are not Zarr's
        root: Any = zarr.open(file.url, mode="r")
        if isinstance(root, zarr.Array):
            arrays = {file.stem: root}
        elif anndata_files.is_anndata(root):
            return anndata_files.read_group(root, file, options, scratch)
        else:
            members = sorted(root.members(max_depth=None))
            arrays = {name: node for name, node in members if isinstance(node, zarr.Array)}
        for name, array in arrays.items():
            file.check_shape(name, array.shape)
            if array.ndim > 1 and options.wants(name):
                check_chunks(array, file, options)
        if isinstance(root, zarr.Array) or not all(map(_has_dimension_names, arrays.values())):
            return sort_variables(arrays, file, options, scratch)
        dataset = xr.open_dataset(file.url, engine="zarr", consolidated=False, **labelled.UNDECODED)
    return labelled.read_dataset(dataset, file, options)


def _has_dimension_names(array: Any) -> bool:
    named = getattr(array.metadata, "dimension_names", None) or "_ARRAY_DIMENSIONS" in array.attrs
    return bool(named) or not array.ndim


def _read_store(file: File, options: ReadOptions) -> Contents:
    dataset = store.open_views(file.url)

    def loaded(name: str) -> Any:
        return dataset[name].data.compute(scheduler="synchronous")

    ids = as_text(loaded("sample")) if "sample" in dataset.coords else None
    entries = store.describe_store(file.url)["views"]
    found = Contents()
    for name, view in dataset.data_vars.items():
        if options.wants(str(name)):

            def blocks(lazy: Any = view.data) -> Iterator[Block]:
                return (b.compute(scheduler="synchronous") for b in lazy.to_delayed().ravel())

            shape = (view.shape[0], view.shape[1])
            matrix = Matrix(shape, view.dtype, blocks, entries[name].get("n_entries"))
            features = as_text(loaded(f"{name}_feature")) if view.dims[1] in view.coords else None
            where = f"{file}: {name}"
            found.parts.append(Part(str(name), where, matrix, ids, features, id_name="sample"))
    if columns := {name: as_annotation(loaded(name)) for name in store.annotations(dataset)}:
        found.parts.append(Part("", str(file), ids=ids, annotations=columns))
    return found

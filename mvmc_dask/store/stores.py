"""Writing and describing a store of views."""

import itertools
from typing import Any

import dask
import xarray as xr

from mvmc_dask.store.appending import ViewWriter
from mvmc_dask.store.blocks import is_sparse
from mvmc_dask.store.contract import annotations
from mvmc_dask.store.groups import StoredGroup, read_current
from mvmc_dask.store.locations import Location
from mvmc_dask.store.publish import publishing
from mvmc_dask.store.seal import FORMAT_VERSION
from mvmc_dask.store.sparse import SPARSE_GROUP
from mvmc_dask.store.views import open_views, views_of_group
from mvmc_dask.store.writing import open_for_writing, write_dataset

_SPARSE_BLOCKS_AT_ONCE = 4


def write_store(dataset: Any, path: Location) -> None:
    """Publish anything that `open_views` takes as a store at `path`, in bounded memory."""
    views = open_views(dataset)
    with publishing(path, "views") as staging:
        write_views(views, staging)


def write_views(views: xr.Dataset, url: Location) -> None:
    """Add a Dataset from `open_views` to a staging group."""
    earlier: Any = open_for_writing(url).attrs.get("mvmc_views", [])
    sparse = [str(name) for name, view in views.data_vars.items() if is_sparse(view)]
    write_dataset(views.drop_vars(sparse), url)
    for name in sparse:
        # A block's place in the file depends on those before it, so they pass through here.
        writer = ViewWriter(url, name)
        blocks = iter(views[name].data.to_delayed().ravel())
        while batch := list(itertools.islice(blocks, _SPARSE_BLOCKS_AT_ONCE)):
            for block in dask.compute(*batch):
                writer.append(block)
        writer.close()
    open_for_writing(url).attrs["mvmc_views"] = [*earlier, *views.data_vars]


def describe_store(path: Location) -> dict[str, Any]:
    """What a store or a plain Zarr group holds, for JSON. No view is read."""
    return read_current(path, _describe)


def _describe(group: StoredGroup) -> dict[str, Any]:
    dataset = views_of_group(group, block_bytes=2**60)  # any chunking can be described
    views = {}
    for name, view in dataset.data_vars.items():
        folder = f"{SPARSE_GROUP}/{name}/" if is_sparse(view) else f"{name}/"
        views[name] = {
            "n_features": view.shape[1],
            "dtype": str(view.dtype),
            "sparse": is_sparse(view),
            "feature_names": view.dims[1] in dataset.coords,
            "bytes": sum(
                file["size"] for key, file in group.files.items() if key.startswith(folder)
            ),
        }
        if is_sparse(view):
            views[name]["n_entries"] = group.arrays[f"{folder}data"].shape[0]
    return {
        "kind": "views",
        "format_version": FORMAT_VERSION if group.seal else None,
        "n_samples": dataset.sizes["sample"],
        "sample_ids": "sample" in dataset.coords,
        "views": views,
        "annotations": {
            name: "text" if column.dtype == object else str(column.dtype)
            for name, column in annotations(dataset).items()
        },
    }

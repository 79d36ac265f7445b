"""The Dataset of views that the rest of the package works on, and what can be asked of it."""

from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError

_RESERVED = {"sample", "zarr.json", "_mvmc", "_sparse"}
_LONGEST_NAME = 200  # in bytes; file systems allow 255, and suffixes are added


def check_name(name: str, role: str) -> None:
    """Refuse a name that cannot be an array's in a store or a result."""
    if name in _RESERVED or name.startswith(("__", ".z")):
        cause = "is reserved"
    elif not name.strip(". "):
        cause = "is empty"
    elif "/" in name or "\\" in name or not name.isprintable():
        cause = "holds a slash or a control character"
    elif len(name.encode()) > _LONGEST_NAME:
        cause = f"is longer than {_LONGEST_NAME} bytes"
    else:
        return
    raise InputError(f"The {role} name {name[:80]!r} {cause}. Rename the {role}.")


def check_view(name: str, shape: tuple[Any, ...], dtype: Any) -> None:
    if len(shape) != 2:
        remedy = "reshape(-1, 1) for one feature" if len(shape) < 2 else "reshape(len(x), -1)"
        raise InputError(
            f"View {name!r} has shape {shape}, and a view is samples × features. Use {remedy}."
        )
    if 0 in shape:
        raise InputError(f"View {name!r} is empty, with shape {shape}. Fill it or leave it out.")
    if dtype.kind not in "biuf":
        raise InputError(
            f"View {name!r} holds values of type {dtype}, and a view needs real numbers. Encode "
            "them as numbers, or leave the view out."
        )


def assemble(
    views: Mapping[str, da.Array],
    features: Mapping[str, Any],
    columns: Mapping[str, Any],
    attrs: Mapping[Any, Any] | None = None,
) -> xr.Dataset:
    """The Dataset of these views, feature names, and ids ("sample") and annotations."""
    if not views:
        raise InputError(
            "There is no view. Give at least one array of samples × features; in a Dataset or a "
            "Zarr group, a variable with the dimension 'sample' and one other."
        )
    check_lengths({name: view.shape[0] for name, view in views.items()})
    taken = {f"{name}_feature" for name in views}
    for role, names in [("view", list(views)), ("annotation", sorted(columns.keys() - {"sample"}))]:
        for name in names:
            check_name(name, role)
            if name in taken:
                raise InputError(
                    f"The {role} name {name!r} is in use by a view. Rename the {role}."
                )
            taken.add(name)
    coords = {name: xr.Variable("sample", values) for name, values in columns.items()}
    for name, values in features.items():
        coords[f"{name}_feature"] = xr.Variable(f"{name}_feature", values)
    variables = {name: (("sample", f"{name}_feature"), view) for name, view in views.items()}
    return xr.Dataset(variables, xr.Coordinates(coords, indexes={}), attrs)


def check_lengths(lengths: Mapping[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        listing = ", ".join(f"{name!r} has {n:,}" for name, n in lengths.items())
        raise InputError(
            f"The views differ in their number of rows: {listing}. Each view needs one row for "
            "each sample; transpose a view that has its samples in columns."
        )


def annotations(dataset: xr.Dataset) -> dict[str, xr.DataArray]:
    """The known labelings and other columns that describe the samples."""
    return {
        str(name): coord
        for name, coord in dataset.coords.items()
        if coord.dims == ("sample",) and name != "sample"
    }


def sample_ids(dataset: xr.Dataset) -> da.Array:
    """The ids of the samples, or their row numbers if they have none."""
    if "sample" in dataset.coords:
        return da.asarray(dataset["sample"].data)
    return da.arange(dataset.sizes["sample"], chunks=2**17)


def feature_names(dataset: xr.Dataset, view: str) -> Array:
    """The names of a view's features as strings; their column numbers if they have none."""
    dim = f"{view}_feature"
    if dim in dataset.coords:
        return dataset[dim].to_numpy()
    return np.arange(dataset.sizes[dim]).astype(str).astype(object)

"""NetCDF, and any xarray Dataset: one dimension is the samples, and the rest are flattened."""

import math
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.readers import names
from mvmc_dask.readers.contents import Contents, Part, as_annotation, as_text, listed, selected
from mvmc_dask.readers.files import File, require
from mvmc_dask.readers.layouts import label_annotations, label_columns
from mvmc_dask.readers.matrix import Scratch, from_array, with_gaps
from mvmc_dask.readers.options import ReadOptions

UNDECODED: dict[str, Any] = {
    "decode_times": False,  # other calendars need cftime, and only the ids need dates
    "decode_timedelta": False,
    "create_default_indexes": False,
    "cache": False,
    "chunks": None,
}
_MAX_NAMED_FEATURES = 1_000_000
_NEVER_WRITTEN = 9.969209968386869e36  # NetCDF's fill for floats, where a file names no other


def read(file: File, options: ReadOptions, scratch: Scratch) -> Contents:
    stream: Any = scratch.enter_context(file.open())
    magic = stream.read(4)
    stream.seek(0)
    if magic == b"CDF\x05":
        raise InputError(f"{file} is CDF-5; convert it with: nccopy -k nc4 IN OUT")
    if magic.startswith(b"CDF"):
        # Given a path, SciPy maps the file; given a stream, it reads all of it.
        engine, stream = "scipy", file.path if file.is_plain else stream
    else:
        engine = require("h5netcdf", "netcdf", file).__name__
    dataset = scratch.enter_context(xr.open_dataset(stream, engine=engine, **UNDECODED))
    return read_dataset(dataset, file, options)


def read_dataset(dataset: xr.Dataset, file: File, options: ReadOptions) -> Contents:
    variables = {str(name): variable for name, variable in dataset.variables.items()}
    for name, variable in variables.items():
        file.check_shape(name, variable.shape)
    bounds = {v.attrs.get(key) for v in variables.values() for key in ("bounds", "climatology")}
    arrays = {
        name: variable
        for name, variable in variables.items()
        if name in dataset.data_vars and variable.dtype.kind in "iufb" and variable.ndim
    }
    labels = [
        name
        for name, variable in arrays.items()
        if variable.ndim == 2
        and not names.matches(name, options.select + options.exclude)
        and (name in names.LABEL or names.matches(name, options.annotation_columns))
    ]
    views = {
        name: arrays[name]
        for name in selected(arrays, options.select, "variable", file)
        if options.wants(name)
        and name not in labels
        and (
            options.select
            or (
                arrays[name].ndim > 1
                and name not in bounds
                and not name.endswith(("bnds", "bounds"))
            )
        )
    }
    if not views:
        raise InputError(f"{file} has no numeric variable with two dimensions; try --select")
    dim, reason = _sample_dimension(views, file, options)

    shared = Part("", str(file))
    id_name = options.id_column or dim
    if options.id_column and getattr(variables.get(id_name), "dims", None) != (dim,):
        raise InputError(f"{file} has no variable {id_name!r} along {dim!r} alone")
    if id_name in variables and not options.no_ids:
        shared.ids, shared.id_name = _names(variables[id_name]), id_name
    found, left_out = Contents(), []
    for name, variable in variables.items():
        if name in views and dim in variable.dims:
            others = [str(other) for other in variable.dims if other != dim]
            matrix = from_array(variable, variable.dims.index(dim))
            if variable.dtype.kind == "f" and variable.dtype.itemsize >= 4:
                matrix = with_gaps(matrix, [_NEVER_WRITTEN])
            features = _feature_names(others, variables, dict(variable.sizes)) if others else None
            part = Part(name, f"{file}: {name}", matrix, shared.ids, features, reason=reason)
            part.id_name, part.samples_in = id_name, f"dimension {dim}"
            found.parts.append(part)
        elif name in labels and dim in variable.dims:
            shared.annotations |= label_annotations(name, label_columns(variable.to_numpy()))
        elif name != id_name and variable.dims == (dim,):
            if not names.matches(name, options.exclude):
                shared.annotations[name.removeprefix("label_")] = as_annotation(_dated(variable))
        elif name in dataset.data_vars:
            left_out.append(name)
    if left_out:
        found.notes.append(f"variables left out: {listed(left_out, 10)}")
    found.parts += [shared] * bool(shared.annotations)
    return found


def _sample_dimension(views: dict[str, Any], file: File, options: ReadOptions) -> tuple[str, str]:
    dims = list(dict.fromkeys(str(dim) for view in views.values() for dim in view.dims))
    if options.sample_dim:
        if options.sample_dim not in dims:
            raise InputError(
                f"{file} has no dimension {options.sample_dim!r}; it has {listed(dims, 10)}"
            )
        return options.sample_dim, "as asked"
    common = [dim for dim in dims if all(dim in view.dims for view in views.values())]
    times = [dim for dim in dims if "time" in dim.lower()]
    named = [dim for dim in dims if dim in names.SAMPLE_ID or dim in names.PLAIN_ID]
    named = [dim for dim in named if not (times and dim in ("row", "cell", "index"))]  # of a grid
    not_features = [dim for dim in dims if dim.rpartition("_")[2] not in names.FEATURE_ID]
    # A field over a grid has its times as samples; a (time, station) table could be either.
    grids = [view for view in views.values() if view.ndim > 2]
    times = [dim for dim in times if any(grid.sizes.get(dim, 0) > 1 for grid in grids)]
    for candidates, reason in (
        ([dim for dim in dims if dim == "sample"], ""),
        (named, "by its name"),
        (not_features, "the others are features"),
        (times, "a grid at each time; --sample-dim chooses another"),
        (common, "the only one that all variables have"),
    ):
        if len(candidates) == 1:
            return candidates[0], reason
    raise InputError(
        f"{file}: the samples may lie along any of {listed(dims, 10)}; choose with --sample-dim"
    )


def _dated(variable: xr.Variable) -> Array:
    if " since " not in str(variable.attrs.get("units")):
        return variable.to_numpy()
    try:
        return xr.coders.CFDatetimeCoder(use_cftime=False).decode(variable).to_numpy()
    except ValueError, OverflowError:
        return np.strings.add(as_text(variable.to_numpy()), f" {variable.attrs['units']}")


def _names(variable: xr.Variable) -> Array:
    values = _dated(variable)
    return as_text(values.astype(str).astype(float) if values.dtype == np.float32 else values)


def _feature_names(dims: list[str], variables: dict, sizes: dict[Any, int]) -> Array | None:
    if len(dims) == 1:
        return _names(variables[dims[0]]) if dims[0] in variables else None
    if math.prod(sizes[dim] for dim in dims) > _MAX_NAMED_FEATURES:
        return None
    sides = [
        [f"{dim}={v}" for v in (_names(variables[dim]) if dim in variables else range(sizes[dim]))]
        for dim in dims
    ]
    return as_text(np.array([",".join(place) for place in product(*sides)], object))

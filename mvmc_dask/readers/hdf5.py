"""HDF5 files: AnnData, MuData, NetCDF-4, 10x and Loom by their marks, or plain named arrays."""

from typing import Any

from mvmc_dask.errors import InputError
from mvmc_dask.readers import anndata_files, labelled
from mvmc_dask.readers.contents import Contents, Part, as_annotation, as_text
from mvmc_dask.readers.files import File, check_chunks, require
from mvmc_dask.readers.matrix import Scratch, from_array, from_compressed, transposed
from mvmc_dask.readers.matrix_market import by_feature_type
from mvmc_dask.readers.options import ReadOptions
from mvmc_dask.readers.variables import sort_variables


def read(file: File, options: ReadOptions, scratch: Scratch) -> Contents:
    extra = {"h5ad": "anndata", "h5mu": "anndata", "nc": "netcdf"}.get(file.suffix, "hdf5")
    h5py = require("h5py", extra, file)
    root = scratch.enter_context(h5py.File(scratch.enter_context(file.open())))
    if anndata_files.is_anndata(root):
        return anndata_files.read_group(root, file, options, scratch)
    if "PYTABLES_FORMAT_VERSION" in root.attrs and any(
        "pandas_type" in node.attrs for node in root.values()
    ):
        raise InputError(
            f"{file} is a pandas HDFStore, which may hold pickles. Save the table with to_parquet"
        )
    arrays: dict[str, Any] = {}
    root.visititems(lambda k, v: arrays.update({k: v}) if getattr(v, "shape", None) else None)
    if "_NCProperties" in root.attrs or "_Netcdf4Dimid" in [
        key for array in arrays.values() for key in array.attrs
    ]:
        return labelled.read(file, options, scratch)
    for name, array in arrays.items():
        file.check_shape(name, array.shape)
    genomes = [k.removesuffix("/barcodes") for k in arrays if k.endswith("/barcodes")]
    if len(genomes) == 1 and f"{genomes[0]}/indptr" in arrays:
        return _tenx(root[genomes[0]], file, options, scratch)
    if {"matrix", "row_attrs", "col_attrs"} <= set(root):
        return _loom(root, file, scratch)
    if sparse := [k.removesuffix("/indptr") for k in arrays if k.endswith("/indptr")]:
        raise InputError(
            f"{file}: {sparse[0]} is a sparse matrix in a layout that mvmc does not know. "
            "Save it with scipy.sparse.save_npz, or as .h5ad"
        )
    for name, array in arrays.items():
        if array.ndim > 1 and options.wants(name):
            check_chunks(array, file, options)
    return sort_variables(arrays, file, options, scratch)


def _tenx(group: Any, file: File, options: ReadOptions, scratch: Scratch) -> Contents:
    shape = group["shape"][()][::-1]
    file.check_shape(group.name, shape, len(group["data"]))
    matrix = from_compressed(group["data"], group["indices"], group["indptr"], shape)
    features = as_text(group["features/name" if "features" in group else "gene_names"][()])
    part = Part(file.stem, str(file), matrix, as_text(group["barcodes"][()]), features)
    part.id_name = "barcodes"
    kinds = group["features/feature_type"][()] if "features" in group else []
    return by_feature_type(part, as_text(kinds), options)


def _loom(root: Any, file: File, scratch: Scratch) -> Contents:
    part = Part(file.stem, str(file), transposed(from_array(root["matrix"]), scratch))
    part.samples_in, part.reason = "columns", "the Loom layout"
    for name, values in root["col_attrs"].items():
        if name in ("CellID", "obs_names"):
            part.ids, part.id_name = as_text(values[()]), name
        elif values.ndim == 1:
            part.annotations[name] = as_annotation(values[()])
    for name in {"Gene", "var_names"} & set(root["row_attrs"]):
        part.features = as_text(root["row_attrs"][name][()])
    return Contents([part])

"""AnnData and MuData, in HDF5 or Zarr. Matrices stay on disk; `obs` becomes annotations."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from mvmc_dask.errors import InputError
from mvmc_dask.readers import names
from mvmc_dask.readers.contents import Contents, Part, as_annotation, as_text, listed, selected
from mvmc_dask.readers.files import File, check_chunks, require
from mvmc_dask.readers.matrix import Matrix, Scratch, from_array, from_group
from mvmc_dask.readers.matrix_market import by_feature_type
from mvmc_dask.readers.options import ReadOptions

# obsm holds both further measurements and results computed from X; only the former are views.
_MEASURED = names.Kind(r"(x_)?(proteins?|prot|adt|cite|antibod(y|ies)|atac)(_(expression|counts))?")
_DERIVED = names.Kind(
    r"x_\w+|(\w+_)?(pca|umap|t_?sne|lsi|harmony|scvi|latent|spatial|qc|scores?|"
    r"covariates?|covs|estimate|pvals?|abundances?|probs?|predictions?|embedding)(_\w+)?"
)


def is_anndata(root: Any) -> bool:
    return "obs" in root and ("mod" in root or "var" in root)


def read_group(root: Any, file: File, options: ReadOptions, scratch: Scratch) -> Contents:
    require("anndata", "anndata", file)
    found = Contents()
    if "mod" in root:
        options = options.model_copy(update={"no_ids": False})  # each modality has its own order
        order = [str(name) for name in root["mod"].attrs.get("mod-order", [])]
        every = [name for name in dict.fromkeys([*order, *root["mod"]]) if name in root["mod"]]
        chosen = selected(every, options.select, "modality", file)
        groups = {name: root["mod"][name] for name in chosen if options.wants(name)}
        if (obs := _annotations(_frame(root["obs"]), file, options)).annotations:
            found.parts.append(obs)
    else:
        groups = {file.stem: root}
    layers = [key for group in groups.values() for key in _members(group, "layers")]
    layers += ["raw"] * any("X" in _members(group, "raw") for group in groups.values())
    entries = [key for group in groups.values() for key in _members(group, "obsm")]
    if options.layer and options.layer not in layers:
        raise InputError(
            f"{file} has no layer {options.layer!r}; it has {listed(layers, 20) or 'none'}"
        )
    selected(entries, options.obsm, "obsm", file)
    for name, group in groups.items():
        _read_modality(name, group, found, file, options, scratch)
    return found


def _members(group: Any, name: str) -> dict[str, Any]:
    """Empty also where anndata wrote a null in place of the group."""
    entries = group.get(name, {})
    return {key: entries[key] for key in entries} if hasattr(entries, "keys") else {}


def _read_modality(
    name: str, group: Any, found: Contents, file: File, options: ReadOptions, scratch: Scratch
) -> None:
    obs = _annotations(cells := _frame(group["obs"]), file, options)
    entry, var = "X", "var"
    if options.layer in _members(group, "layers"):
        entry = f"layers/{options.layer}"
    elif options.layer == "raw" and "X" in _members(group, "raw"):
        entry, var = "raw/X", "raw/var"
    elif options.layer:
        found.notes.append(f"{name} has no layer {options.layer!r}, so its X is read")

    def add(view: str, place: str, matrix: Matrix, features: Any) -> None:
        if matrix.shape != (len(cells), matrix.shape[1] if features is None else len(features)):
            raise ValueError(f"{place} is {matrix.shape}, which does not fit its obs and var")
        features = None if features is None else as_text(features)
        found.parts.append(
            Part(view, f"{file}: {place}", matrix, obs.ids, features, id_name=obs.id_name)
        )

    if entry in group and getattr(group[entry], "shape", True) and "X" not in options.exclude:
        place = group[entry].name.lstrip("/")
        genes = _frame(group[var])
        add(name, place, _matrix(group[entry], file, options, scratch), genes.index)
        if "feature_types" in genes and group.name == "/":  # as scanpy keeps a 10x matrix
            split = by_feature_type(found.parts.pop(), as_text(genes["feature_types"]), options)
            found.parts += split.parts
            found.notes += split.notes
    left_out = [f"layers/{key}" for key in _members(group, "layers") if key != options.layer]
    for key, node in _members(group, "obsm").items():
        is_table = node.attrs.get("encoding-type") == "dataframe"
        measured = key in _MEASURED or (is_table and key not in _DERIVED and key[0] != "_")
        wanted = names.matches(key, options.obsm) if options.obsm else measured
        if not wanted or names.matches(key, options.exclude):
            left_out.append(f"obsm/{key}")
            continue
        view = key if name == file.stem else f"{name}_{key}"
        if not is_table:
            add(view, f"obsm/{key}", _matrix(node, file, options, scratch), None)
            continue
        table = _frame(node)
        numbers = table.select_dtypes(["number", "bool"])
        left_out += [f"obsm/{key}/{column}" for column in table if column not in numbers]
        if numbers.shape[1]:
            values = numbers.to_numpy(np.float64, na_value=np.nan)
            add(view, f"obsm/{key}", from_array(values), numbers.columns)
    if left_out:
        found.notes.append(
            f"{name}: " * (name != file.stem)
            + f"not read as views: {listed(left_out, 8)}; --layer and --obsm choose them"
        )
    if obs.annotations:
        found.parts.append(obs)


def _matrix(node: Any, file: File, options: ReadOptions, scratch: Scratch) -> Matrix:
    if hasattr(node, "shape"):
        file.check_shape(node.name, node.shape)
        check_chunks(node, file, options)
        return from_array(node)
    layout = node.attrs.get("encoding-type") or node.attrs["h5sparse_format"]
    shape = tuple(node.attrs["shape" if "shape" in node.attrs else "h5sparse_shape"])
    file.check_shape(node.name, shape, node["data"].shape[0])
    for key in ("data", "indices", "indptr"):
        check_chunks(node[key], file, options)
    return from_group(node, str(layout), shape, scratch)


def _frame(node: Any) -> pd.DataFrame:
    from anndata.io import read_elem

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about files from R and from older versions
        table = read_elem(node)
    if isinstance(table, np.ndarray):  # a record array, before anndata 0.7
        table = pd.DataFrame(table)
        return table.set_index(table.columns[0])
    return table


def _annotations(obs: pd.DataFrame, file: File, options: ReadOptions) -> Part:
    part = Part("", f"{file}: obs", ids=as_text(obs.index), id_name="obs_names", fragment=True)
    if options.id_column:
        if options.id_column not in obs:
            raise InputError(f"{file} has no obs column {options.id_column!r}: {listed(obs, 8)}")
        part.ids, part.id_name = as_text(obs.pop(options.id_column)), options.id_column
    elif options.no_ids:
        part.ids = None
    for name, column in obs.items():
        if not names.matches(str(name), options.exclude):
            nullable = column.dtype.kind in "iufb" and column.hasnans
            values = column.to_numpy(np.float64, na_value=np.nan) if nullable else column.to_numpy()
            part.annotations[str(name)] = as_annotation(values)
    return part

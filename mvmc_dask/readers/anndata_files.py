"""AnnData and MuData, in HDF5 or Zarr. Matrices stay on disk; `obs` becomes annotations."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from mvmc_dask.errors import InputError
from mvmc_dask.readers import names
from mvmc_dask.readers.contents import Contents, Part, as_annotation, as_text, listed
from mvmc_dask.readers.files import File, require
from mvmc_dask.readers.matrix import Matrix, Scratch, from_array, from_compressed, transposed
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
        order = [str(name) for name in root["mod"].attrs.get("mod-order", [])]
        every = [name for name in dict.fromkeys([*order, *root["mod"]]) if name in root["mod"]]
        chosen = [n for n in every if not options.select or names.matches(n, options.select)]
        groups = {n: root["mod"][n] for n in chosen if not names.matches(n, options.exclude)}
        if not groups:
            raise InputError(f"{file}: --select matches none of the modalities {listed(every)}")
        found.parts.append(_annotations(_frame(root["obs"]), file, options))
    else:
        groups = {file.stem: root}
    layers = [key for group in groups.values() for key in _members(group, "layers")]
    layers += ["raw"] * any("X" in _members(group, "raw") for group in groups.values())
    entries = [key for group in groups.values() for key in _members(group, "obsm")]
    for kind, asked, known in (("layer", [options.layer], layers), ("obsm", options.obsm, entries)):
        if absent := [name for name in asked if name and name not in known]:
            raise InputError(
                f"{file} has no {kind} {absent[0]!r}; it has {listed(known, 20) or 'none'}"
            )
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
    obs = _annotations(_frame(group["obs"]), file, options)
    entry, var = "X", "var"
    if options.layer in _members(group, "layers"):
        entry = f"layers/{options.layer}"
    elif options.layer == "raw" and "X" in _members(group, "raw"):
        entry, var = "raw/X", "raw/var"
    elif options.layer:
        found.notes.append(f"{name} has no layer {options.layer!r}, so its X is read")

    def add(view: str, place: str, matrix: Matrix, features: Any) -> None:
        if matrix.shape != (len(obs), matrix.shape[1] if features is None else len(features)):
            raise ValueError(f"{place} is {matrix.shape}, which does not fit its obs and var")
        features = None if features is None else as_text(features)
        found.parts.append(
            Part(view, f"{file}: {place}", matrix, obs.ids, features, id_name="obs_names")
        )

    if entry in group and getattr(group[entry], "shape", True) and "X" not in options.exclude:
        place = group[entry].name.lstrip("/")
        add(name, place, _matrix(group[entry], file, scratch), _frame(group[var]).index)
    left_out = [f"layers/{key}" for key in _members(group, "layers") if key != options.layer]
    for key, node in _members(group, "obsm").items():
        is_table = node.attrs.get("encoding-type") == "dataframe"
        measured = key in _MEASURED or (is_table and key not in _DERIVED and key[0] != "_")
        wanted = key in options.obsm if options.obsm else measured
        if not wanted or names.matches(key, options.exclude):
            left_out.append(f"obsm/{key}")
            continue
        view = key if name == file.stem else f"{name}_{key}"
        if not is_table:
            add(view, f"obsm/{key}", _matrix(node, file, scratch), None)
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


def _matrix(node: Any, file: File, scratch: Scratch) -> Matrix:
    if hasattr(node, "shape"):
        file.check_shape(node.name, node.shape)
        return from_array(node)
    layout = node.attrs.get("encoding-type") or node.attrs["h5sparse_format"]
    shape = tuple(node.attrs["shape" if "shape" in node.attrs else "h5sparse_shape"])
    data = node["data"]
    file.check_shape(node.name, shape, data.shape[0])
    if "csc" in str(layout):
        columns = from_compressed(data, node["indices"], node["indptr"], shape[::-1])
        return transposed(columns, scratch)
    return from_compressed(data, node["indices"], node["indptr"], shape)


def _frame(node: Any) -> pd.DataFrame:
    from anndata.io import read_elem

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about files from R and from older versions
        table = read_elem(node)
    if isinstance(table, np.ndarray):  # a record array, before anndata 0.7
        return pd.DataFrame(table).set_index(table.dtype.names[0])
    return table


def _annotations(obs: pd.DataFrame, file: File, options: ReadOptions) -> Part:
    part = Part("", f"{file}: obs", ids=as_text(obs.index), id_name="obs_names", fragment=True)
    if options.id_column:
        if options.id_column not in obs:
            raise InputError(f"{file} has no obs column {options.id_column!r}: {listed(obs, 8)}")
        part.ids, part.id_name = as_text(obs.pop(options.id_column)), options.id_column
    for name, column in obs.items():
        if not names.matches(str(name), options.exclude):
            nullable = column.dtype.kind in "iufb" and column.hasnans
            values = column.to_numpy(np.float64, na_value=np.nan) if nullable else column.to_numpy()
            part.annotations[str(name)] = as_annotation(values)
    return part

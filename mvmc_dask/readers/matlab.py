"""MATLAB files: v5 to v7 in memory through SciPy, and v7.3 (HDF5) a block at a time."""

from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from mvmc_dask.readers.contents import Contents, as_text
from mvmc_dask.readers.files import File, require
from mvmc_dask.readers.matrix import BLOCK_VALUES, Reversed, Scratch, from_compressed, transposed
from mvmc_dask.readers.options import ReadOptions
from mvmc_dask.readers.variables import sort_variables

_MAX_VIEWS = 100  # a longer cell of arrays has one for each sample or repeat
_MAX_DEPTH = 4


def read(file: File, options: ReadOptions, scratch: Scratch) -> Contents:
    stream = scratch.enter_context(file.open())
    is_hdf5 = _has_signature(stream)
    stream.seek(0)
    if is_hdf5:
        root = scratch.enter_context(require("h5py", "hdf5", file).File(stream))
        found = {k: _from_hdf5(root[k], file, scratch) for k in root if not k.startswith("#")}
    else:
        for name, shape, kind in scipy.io.whosmat(stream):
            file.check_shape(name, shape, 0 if kind in ("sparse", "logical") else None)
        loaded = scipy.io.loadmat(stream, spmatrix=False)
        found = {k: _from_scipy(v) for k, v in loaded.items() if not k.startswith("__")}
    return sort_variables(_flat(found), file, options, scratch, rows_are_usual=False)


def _has_signature(stream: Any) -> bool:
    """The text at the top does not tell: some writers put HDF5 under a version 7.0 header."""
    for offset in (0, 512):
        stream.seek(offset)
        if stream.read(4) == b"\x89HDF":
            return True
    return False


def _flat(found: dict[str, Any]) -> dict[str, Any]:
    """A struct's fields as variables of their own, named struct/field."""
    flat: dict[str, Any] = {}
    for name, value in found.items():
        if isinstance(value, dict):
            flat |= {f"{name}/{key}": item for key, item in _flat(value).items()}
        else:
            flat[name] = value
    return flat


def _cell(items: list[Any]) -> Any:
    """A cell of names or numbers is a vector, and a cell of arrays is a list."""
    if len(items) == 1:
        return items[0]
    if items and all(isinstance(item, np.ndarray) and item.size <= 1 for item in items):
        values = [item.item() if item.size else "" for item in items]
        return as_text(np.array(values, object)) if str in map(type, values) else np.array(values)
    nested = any(isinstance(item, list | dict) for item in items)
    return None if nested or len(items) > _MAX_VIEWS else items


def _struct(elements: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: _cell([e[key] for e in elements]) for key in (elements[0] if elements else ())}


def _from_scipy(value: Any) -> Any:
    if sp.issparse(value):
        value = value.tocsc()
        value.check_format()
        return value
    if not isinstance(value, np.ndarray) or isinstance(value, scipy.io.matlab.MatlabOpaque):
        return None
    items = value.ravel(order="F") if value.dtype.kind in "OV" else ()
    if value.dtype.names:
        return _struct([{k: _from_scipy(item[k]) for k in value.dtype.names} for item in items])
    if value.dtype.kind == "O":
        return _cell([_from_scipy(item) for item in items])
    return np.strings.rstrip(value) if value.dtype.kind == "U" else value


def _from_hdf5(node: Any, file: File, scratch: Scratch, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH or "MATLAB_object_decode" in node.attrs:
        return None
    if "MATLAB_sparse" in node.attrs:
        if "data" not in node:
            return None
        shape = (len(node["jc"]) - 1, int(node.attrs["MATLAB_sparse"]))
        file.check_shape(node.name, shape, len(node["data"]))
        columns = from_compressed(node["data"], node["ir"], node["jc"], shape)
        if len(node["data"]) <= BLOCK_VALUES:
            return sp.vstack(list(columns.blocks())).T
        return transposed(columns, scratch)
    if not hasattr(node, "shape"):
        return {key: _from_hdf5(node[key], file, scratch, depth + 1) for key in node}
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0)
    file.check_shape(node.name, node.shape)
    if node.dtype.kind == "O":
        return _cell([_from_hdf5(node.file[r], file, scratch, depth + 1) for r in node[()].ravel()])
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array(["".join(map(chr, row)).rstrip() for row in node[()].T])
    return node[()].T if node.size == 1 else Reversed(node)

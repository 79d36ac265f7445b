"""Sorts the named arrays of a .mat, .npz or HDF5 file into views, labelings, ids and masks.

Nothing in such a file says which is which, so the evidence is the shapes, the values and the
names. A variable is an array that slices like NumPy's, a SciPy sparse array, a Matrix, a list of
those (a MATLAB cell), or None for anything else.
"""

import math
import re
from typing import Any

import numpy as np
import scipy.sparse as sp

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.readers import names
from mvmc_dask.readers.contents import Contents, Part, as_annotation, as_text, is_whole, listed
from mvmc_dask.readers.files import File
from mvmc_dask.readers.layouts import blank_rows, label_columns, refuse_kernels, refuse_triplets
from mvmc_dask.readers.matrix import BLOCK_VALUES, Matrix, Scratch, from_array, taken, transposed
from mvmc_dask.readers.options import ReadOptions

_VIEW_CELL = names.Kind(r"x|xs|data|fea|features?|views?")
_ID_VARIABLE = names.Kind(r"ids?|(sample|cell|obs|row)_?(ids?|names?)|samples?|barcodes?")


class Reversed:
    """An array on disk with its axes reversed, as MATLAB and Fortran mean it."""

    def __init__(self, stored: Any) -> None:
        self.stored, self.shape, self.dtype = stored, stored.shape[::-1], stored.dtype

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        key = (*key, *[slice(None)] * (len(self.shape) - len(key)))[::-1]
        return self.stored[() if all(k == slice(None) for k in key) else key].T


def sort_variables(
    variables: dict[str, Any],
    file: File,
    options: ReadOptions,
    scratch: Scratch,
    rows_are_usual: bool = True,
) -> Contents:
    """`rows_are_usual` is false for MATLAB, whose users keep samples either way round."""
    found = {k: _loaded(v) for k, v in variables.items() if not names.matches(k, options.exclude)}
    marked = [name for name in found if name.startswith("view_") and _is_matrix(found[name])]
    labels = _labels(found, file, options)
    views = _views({k: v for k, v in found.items() if k not in labels}, marked, file, options)
    vectors = {k: v for k, v in found.items() if _is_vector(v) and k not in views}
    views = {name: view for name, view in _unpacked(views).items() if name not in labels}
    masks = _masks(found, views) if not (options.select or marked) else {}
    views = {name: view for name, view in views.items() if name not in masks}
    lengths = [len(columns[0]) for columns in labels.values()]
    if not (options.samples_in or marked):
        for name, view in views.items():
            refuse_triplets(view, lengths, f"{file}: {name}")

    if not views:
        n = max([*lengths, *map(len, vectors.values())], default=0)
    elif options.sample_dim or options.samples_in or marked or len(variables) == 1:
        n = 0
    else:
        n = _sample_count(views, lengths, [len(v) for v in vectors.values()], file)
    if not (options.select or marked):
        refuse_kernels(views, n, file)
    parts = [
        _view_part(name, view, n, views, file, options, scratch) for name, view in views.items()
    ]
    for part in parts:
        if marked and not options.samples_in:
            part.name, part.settled = part.name.removeprefix("view_"), True
        elif not part.settled and not rows_are_usual:
            part.reason = "unsure"
    if parts and parts[0].settled:
        n = len(parts[0])

    notes: list[str] = []
    used = {*marked, *(k for k in found if k in views or f"{k}1" in views), *labels}
    shared = Part("", str(file))
    for name, columns in ({k: [v] for k, v in vectors.items()} | labels).items():
        if name in labels and len(columns[0]) != n and n:
            if name.startswith("label_") or len(labels) == 1:
                raise InputError(
                    f"{file}: {name} has {len(columns[0]):,} values for {n:,} samples. "
                    "Correct it, leave it out with --exclude, or check --samples-in"
                )
            used.discard(name)
        elif len(columns[0]) == n:
            used.add(name)
            _attach(shared, name, columns, options)
    if options.id_column and shared.ids is None:
        raise InputError(f"{file} has no vector {options.id_column!r} with an id for each sample")
    for part in parts:
        part.ids, part.id_name = shared.ids, shared.id_name
        wanted = names.Kind(rf"((view_)?{re.escape(part.name.lower())}_)?(feature|gene|var)_?names")
        for name, vector in vectors.items():
            if name in wanted and part.matrix and len(vector) == part.matrix.shape[1]:
                part.features = as_text(vector)
                used.add(name)
                shared.annotations.pop(name, None)
    for name, mask in masks.items():
        if note := _apply_mask(mask, parts, scratch):
            notes.append(f"{name} {note}")
            used.add(name)
    if unused := [name for name in variables if name not in used]:
        notes.append(f"variables left out: {listed(unused, 10)}; --select names the views")
    return Contents(parts + [shared] * bool(shared.annotations), notes)


def _loaded(value: Any) -> Any:
    """Vectors and small arrays in memory, vectors flat, and None for what cannot be used."""
    if isinstance(value, list):
        return [_loaded(item) for item in value]
    if value is None or (size := math.prod(value.shape)) < 2:
        return None
    if isinstance(value, Matrix):
        return value
    if size == max(value.shape):
        return (value.toarray() if sp.issparse(value) else np.asarray(value[()])).ravel()
    if value.dtype.kind not in "iufb":
        return None
    return np.asarray(value[()]) if size <= BLOCK_VALUES and not sp.issparse(value) else value


def _is_vector(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind not in "cV"


def _is_matrix(value: Any) -> bool:
    return hasattr(value, "shape") and len(value.shape) > 1


def _labels(found: dict[str, Any], file: File, options: ReadOptions) -> dict[str, list[Array]]:
    """The variables that hold labelings, each as its distinct columns."""
    labels, doubtful = {}, []
    for name, value in found.items():
        leaf = name.rpartition("/")[2]
        sure = names.matches(name, options.annotation_columns) or leaf.startswith("label_")
        named = leaf in names.LABEL or leaf in names.LIKELY_LABEL
        if names.matches(name, options.select) or leaf.startswith("view_") or not (sure or named):
            continue
        if isinstance(value, list) and all(map(_is_vector, value)):
            value = np.column_stack(value) if len({len(v) for v in value}) == 1 else None
        if sp.issparse(value) and math.prod(value.shape) <= 25 * BLOCK_VALUES:
            value = value.toarray()
        if isinstance(value, np.ndarray) and value.ndim <= 2:
            if value.ndim == 2 and not (sure or leaf in names.LABEL or is_whole(value)):
                continue  # the second view of an X, Y pair
            columns = label_columns(value)
            if len(columns) <= 10 or sure or leaf in names.LABEL:
                labels[name] = columns
            else:
                doubtful.append(name)
    if doubtful and not labels and not options.select and len(found) > 1:
        raise InputError(
            f"{file}: {doubtful[0]} may be a view or a matrix of labels. Name the views with "
            f"--select, or give --annotation-columns {doubtful[0]}"
        )
    return labels


def _views(found: dict[str, Any], marked: list[str], file: File, options: ReadOptions) -> dict:
    cells = [k for k, v in found.items() if isinstance(v, list) and any(map(_is_matrix, v))]
    matrices = [name for name, value in found.items() if _is_matrix(value)]
    if options.select:
        every = found | _unpacked({name: found[name] for name in cells})
        usable = [k for k, v in every.items() if k in cells or _is_matrix(v) or _is_vector(v)]
        for pattern in options.select:
            if not any(names.matches(name, [pattern]) for name in usable):
                raise InputError(f"{file} has no array {pattern!r}; it has {listed(usable, 20)}")
        return {name: every[name] for name in usable if names.matches(name, options.select)}
    if marked:
        return {name: value for name, value in found.items() if name.startswith("view_")}
    cells = [name for name in cells if name not in names.MASK]
    if len(cells) > 1:
        usual = [name for name in cells if name.rpartition("/")[2] in _VIEW_CELL]
        if len(usual) != 1:
            raise InputError(f"{file}: the views may be {listed(cells)}; choose with --select")
        cells = usual
    # Beside a cell of views, loose matrices are copies of them, graphs or masks.
    return {name: found[name] for name in cells or matrices}


def _unpacked(views: dict[str, Any]) -> dict[str, Any]:
    flat = {}
    for name, value in views.items():
        if isinstance(value, list):
            flat |= {f"{name}{i}": item for i, item in enumerate(value, 1)}
        else:
            flat[name] = value
    return {
        name: value[:, None] if _is_vector(value) else value
        for name, value in flat.items()
        if _is_matrix(value) or (_is_vector(value) and value.dtype.kind in "iufb")
    }


def _masks(found: dict[str, Any], views: dict[str, Any]) -> dict[str, Array]:
    """The 0/1 matrices with a column for each view, as samples × views."""
    masks = {}
    for name, value in found.items():
        if isinstance(value, np.ndarray) and value.ndim == 2:
            count = len(views) - (name in views)
            likely = name in names.MASK or name not in views
            if likely and count in value.shape and np.isin(value, (0, 1)).all():
                masks[name] = (value if value.shape[1] == count else value.T).astype(bool)
    return masks


def _apply_mask(mask: Array, parts: list[Part], scratch: Scratch) -> str:
    """Mark samples as missing if the mask, either way up, points only at rows with no data."""
    matrices = [p.matrix for p in parts if p.matrix and p.settled and len(p) == len(mask)]
    if len(matrices) != len(parts):
        return ""
    blank = np.column_stack([blank_rows(matrix) for matrix in matrices])
    for absent in (~mask, mask):
        if absent.any() and blank[absent].all():
            for part, matrix, gone in zip(parts, matrices, absent.T, strict=True):
                part.matrix = taken(matrix, np.where(gone, -1, np.arange(len(gone))), scratch)
            return "marks the samples that each view lacks; their rows are stored as missing"
    return "looks like a mask, but the samples that it marks have data, so it was not applied"


def _sample_count(views: dict[str, Any], labels: list[int], others: list[int], file: File) -> int:
    """The one length that the views share with each other and the labels; 0 if there are more."""
    common = set.intersection(*(set(view.shape) for view in views.values()))
    if not common or (labels and not common & set(labels)):
        shapes = [f"{name} {' × '.join(map(str, view.shape))}" for name, view in views.items()]
        against = f", with {labels[0]:,} labels" if labels else ""
        raise InputError(
            f"{file}: no number of samples fits all of {listed(shapes, 8)}{against}. "
            "Name the views with --select, or leave variables out with --exclude"
        )
    if labels:
        common &= set(labels)
    elif len(common) > 1 or not all(view.shape[0] in common for view in views.values()):
        # A list of feature names has a matching length too, so it can confirm rows but no more.
        common = {v.shape[0] for v in views.values() if v.shape[0] in others} & common
    return common.pop() if len(common) == 1 else 0


def _view_part(
    name: str, view: Any, n: int, views: dict, file: File, options: ReadOptions, scratch: Scratch
) -> Part:
    shape, where = view.shape, str(file) if name == file.stem else f"{file}: {name}"
    axes = [axis for axis, length in enumerate(shape) if length == n]
    reason = f"{n:,} samples fit the file's other variables"
    if options.sample_dim or options.samples_in:
        chosen = options.sample_dim or {"rows": "0", "columns": "-1"}[options.samples_in or "rows"]
        if chosen not in map(str, range(-len(shape), len(shape))):
            raise InputError(f"{where} has no named dimensions; give --sample-dim an axis, as 0")
        axes, reason = [int(chosen) % len(shape)], "as asked"
    elif len(axes) > 1:
        oblong = [v.shape[0] != n for v in views.values() if v.shape.count(n) == 1]
        axes = [axes[-1] if oblong and all(oblong) else axes[0]]
        reason = "it is square, and read like the other views"
    elif not axes and len(shape) > 2:
        if isinstance(view, Reversed) or shape[-1] > shape[0]:
            raise InputError(f"{where} has the shape {shape}; give --sample-dim an axis, as 0")
        axes, reason = [0], "the first axis; the others are flattened"
    axis = axes[0] if axes else 0
    if isinstance(view, Reversed) and len(shape) == 2:
        view = transposed(from_array(view.stored), scratch)
    if isinstance(view, Matrix):
        matrix = transposed(view, scratch) if axis else view
    else:
        matrix = from_array(view, axis)
    part = Part(name.replace("/", "_"), where, matrix, settled=bool(axes))
    if axes:
        part.reason, part.samples_in = reason, "columns" if axis else "rows"
    return part


def _attach(shared: Part, name: str, columns: list[Array], options: ReadOptions) -> None:
    leaf = name.rpartition("/")[2]
    by_name = leaf in _ID_VARIABLE and shared.ids is None and not options.no_ids
    if name == options.id_column or (by_name and not options.id_column):
        shared.ids, shared.id_name = as_text(columns[0]), name
        return
    for number, column in enumerate(columns, 1):
        key = name.removeprefix("label_") + (f"_{number}" if len(columns) > 1 else "")
        shared.annotations[key] = as_annotation(column)

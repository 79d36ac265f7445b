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
from mvmc_dask.readers.contents import Contents, Part, is_whole, listed, selected
from mvmc_dask.readers.files import File
from mvmc_dask.readers.layouts import (
    is_one_hot,
    label_columns,
    looks_like_labels,
    refuse_kernels,
    refuse_triplets,
    same_groups,
)
from mvmc_dask.readers.masks import apply_mask, find_masks
from mvmc_dask.readers.matrix import (
    BLOCK_VALUES,
    Matrix,
    Reversed,
    Scratch,
    from_array,
    transposed,
)
from mvmc_dask.readers.options import ReadOptions
from mvmc_dask.readers.vectors import ID_VARIABLE, describe

_VIEW_CELL = names.Kind(r"x|xs|data|fea|features?|views?")


def sort_variables(
    variables: dict[str, Any],
    file: File,
    options: ReadOptions,
    scratch: Scratch,
    rows_are_usual: bool = True,
) -> Contents:
    """`rows_are_usual` is false for MATLAB, whose users keep samples either way round."""
    found = {k: _loaded(v) for k, v in variables.items() if not names.matches(k, options.exclude)}
    marked = _marked(variables, found, file)
    labels = _labels(found, file, options)
    chosen = _views({k: v for k, v in found.items() if k not in labels}, marked, file, options)
    vectors = {k: v for k, v in found.items() if _is_vector(v) and k not in chosen}
    if len(variables) == 1 and not labels:  # a file of one column of measurements
        for name, vector in list(vectors.items()):
            if (
                len(variables[name].shape) == 2
                and vector.dtype.kind == "f"
                and not is_whole(vector)
            ):
                chosen[name] = vectors.pop(name)
    views = {k: v for k, v in _unpacked(chosen).items() if not names.matches(k, options.exclude)}
    guessing = not (options.select or marked)
    masks = _set_aside(views, labels, found, file) if guessing else {}
    lengths = [len(columns[0]) for columns in labels.values()]
    if not (options.samples_in or marked):
        for name, view in views.items():
            refuse_triplets(view, lengths, f"{file}: {name}")

    if not views:
        n = max([*lengths, *map(len, vectors.values())], default=0)
    elif (
        options.sample_dim
        or options.samples_in
        or marked
        or (len(variables) == len(views) == 1 and not labels)
    ):
        n = 0
    else:
        n = _sample_count(views, lengths, vectors, file)
    if guessing:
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

    described, used = describe(
        dict(zip(views, parts, strict=True)), labels, vectors, n, file, options
    )
    notes = []
    for name, mask in masks.items():
        if note := apply_mask(mask, parts, scratch):
            notes.append(f"{name} {note}")
            used.add(name)
    offered = _members({k: chosen.get(k) for k in variables})
    if unused := [name for name in offered if name not in used and name not in views]:
        notes.append(f"variables left out: {listed(unused, 10)}; --select names the views")
    return Contents(parts + described, notes)


def _set_aside(
    views: dict, labels: dict[str, list[Array]], found: dict, file: File
) -> dict[str, Array]:
    """Moves the labelings among `views` to `labels`, and takes out the masks and returns them."""

    def move_if_labels(name: str, column: Array) -> None:
        # Beside named labels, only a copy of them is taken for labels.
        if not labels or any(same_groups(column, c) for some in labels.values() for c in some):
            labels[name] = [column]
            del views[name]

    _refuse_splits(views, file)
    for name, view in list(views.items()):
        if view.shape[1:] == (1,) and looks_like_labels(view[:, 0]):  # at the end of a cell
            move_if_labels(name, view[:, 0])
        elif len(view.shape) > 2 and name in names.MASK:  # one mask for each repeat
            del views[name]
    masks = find_masks(found, views)
    for name in masks:
        views.pop(name, None)
    for name in [name for name in views if name in found and is_one_hot(views[name])][:1]:
        if len(views) > 1:
            move_if_labels(name, label_columns(views[name])[0])
    return masks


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


def _marked(variables: dict[str, Any], found: dict[str, Any], file: File) -> list[str]:
    """The arrays that are named view_*, which leaves nothing to guess."""
    marked = [
        k for k in found if k.startswith("view_") and len(getattr(variables[k], "shape", ())) > 1
    ]
    for name in marked:
        if found[name] is None:
            view = variables[name]
            raise InputError(
                f"{file}: {name} is {view.dtype}{list(view.shape)}, not a matrix of real numbers"
            )
    return marked if file.suffix != "mat" or any(_is_matrix(found[k]) for k in marked) else []


def _refuse_splits(views: dict[str, Any], file: File) -> None:
    if all(any(word in name.lower() for name in views) for word in ("train", "test")):
        raise InputError(
            f"{file}: {listed(views)} look like training and test samples, not views of the same "
            "samples. Name the views with --select, and leave out other labels with --exclude"
        )


def _is_vector(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind not in "cV"


def _is_matrix(value: Any) -> bool:
    return hasattr(value, "shape") and len(value.shape) > 1


def _labels(found: dict[str, Any], file: File, options: ReadOptions) -> dict[str, list[Array]]:
    """The variables that hold labelings, each as its distinct columns."""
    labels, doubtful = {}, []
    has_cell = any(isinstance(v, list) and any(map(_is_matrix, v)) for v in found.values())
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
            if (
                not sure
                and len(found) > 1
                and len(set(columns[0][:1000].tolist())) == len(columns[0])
            ):
                continue  # the names of the classes
            few = len(columns) == 1 or (len(columns) <= 4 and all(map(looks_like_labels, columns)))
            if few or sure or has_cell or leaf in names.LABEL:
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
        return {name: every[name] for name in selected(usable, options.select, "array", file)}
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


def _members(variables: dict[str, Any]) -> dict[str, Any]:
    """With the items of a cell X as X1, X2 and so on."""
    flat: dict[str, Any] = {}
    for name, value in variables.items():
        if isinstance(value, list):
            flat |= {f"{name}{i}": item for i, item in enumerate(value, 1)}
        else:
            flat[name] = value
    return flat


def _unpacked(views: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value[:, None] if _is_vector(value) else value
        for name, value in _members(views).items()
        if _is_matrix(value) or (_is_vector(value) and value.dtype.kind in "iufb")
    }


def _sample_count(
    views: dict[str, Any], labels: list[int], vectors: dict[str, Array], file: File
) -> int:
    """The one length that the views share with each other and the labels; 0 if there are more."""
    common = set.intersection(*(set(view.shape) for view in views.values()))
    if not common or (labels and not common & set(labels)):
        shapes = [f"{name} {' × '.join(map(str, view.shape))}" for name, view in views.items()]
        against = f", with {labels[0]:,} labels" if labels else ""
        raise InputError(
            f"{file}: no number of samples fits all of {listed(shapes, 8)}{against}. "
            "Name the views with --select, or leave variables out with --exclude"
        )
    telling = {len(v) for k, v in vectors.items() if k in ID_VARIABLE or looks_like_labels(v)}
    others = {len(v) for k, v in vectors.items() if not re.search("feat|gene|var|word", k.lower())}
    if labels or common & telling:
        common &= set(labels or telling)
    elif len(common) > 1 or not all(view.shape[0] in common for view in views.values()):
        # Any other vector may describe the features, so it can confirm rows but no more.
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

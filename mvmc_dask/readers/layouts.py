"""Recognises, by their values, matrices that look like views and are something else."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.readers.contents import as_annotation, is_whole, listed
from mvmc_dask.readers.files import File
from mvmc_dask.readers.matrix import Matrix


def label_columns(labels: Array) -> list[Array]:
    """The distinct labelings in a vector, a one-hot matrix or a matrix of labelings."""
    if labels.ndim == 1:
        return [labels]
    labels = labels if labels.shape[0] >= labels.shape[1] else labels.T
    if is_one_hot(labels):
        return [labels.argmax(axis=1)]
    return list({column.tobytes(): column for column in labels.T}.values())


def label_annotations(name: str, columns: list[Array]) -> dict[str, Array]:
    name = name.removeprefix("label_")
    keys = [f"{name}_{i + 1}" for i in range(len(columns))] if len(columns) > 1 else [name]
    return dict(zip(keys, map(as_annotation, columns), strict=True))


def is_one_hot(view: Any) -> bool:
    if not isinstance(view, np.ndarray) or view.ndim != 2 or view.dtype.kind not in "iufb":
        return False
    ones = (view == 1).sum(axis=int(view.shape[0] >= view.shape[1]))
    return bool((ones == 1).all() and np.isin(view, (-1, 0, 1)).all())


def same_groups(first: Array, second: Array) -> bool:
    """Whether two labelings differ only in the names of their classes."""
    ours, theirs = first.tolist(), second.tolist()
    pairs = set(zip(ours, theirs, strict=False))
    return len(ours) == len(theirs) and len(pairs) == len(set(ours)) == len(set(theirs))


def looks_like_labels(vector: Array) -> bool:
    """Whole numbers or text, with few distinct values."""
    can_be = vector.dtype.kind != "f" or is_whole(vector)
    return can_be and 1 < len(set(vector[:10_000].tolist())) <= min(200, len(vector) // 3)


def refuse_triplets(view: Any, label_lengths: list[int], where: str) -> None:
    """A sparse matrix as (row, column, value) lines, perhaps under (rows, columns, count)."""
    if not isinstance(view, np.ndarray) or view.ndim != 2 or 3 not in view.shape:
        return
    lines = view if view.shape[1] == 3 else view.T
    places = lines[:, :2]
    if len(lines) < 10 or len(lines) in label_lengths or not is_whole(places) or places.min() < 0:
        return
    declared = lines[0, 2] == len(lines) - 1 and (places[0] >= places.max(axis=0)).all()
    in_order = any((np.diff(places[1:, i].astype(np.int64)) >= 0).all() for i in (0, 1))
    repeating = all(len(np.unique(places[:, i])) < 0.9 * len(lines) for i in (0, 1))
    distinct = len(np.unique(places[1:], axis=0)) == len(lines) - 1
    if declared or (distinct and repeating and (in_order or bool(label_lengths))):
        raise InputError(
            f"{where} holds (row, column, value) triplets of a sparse matrix, not a view with 3 "
            "features. Build the matrix first (MATLAB's spconvert, SciPy's coo_array). If they "
            "are features, give --samples-in"
        )


def refuse_kernels(views: dict[str, Any], n: int, file: File) -> None:
    """Views are features; a file of nothing but sample × sample similarities has none."""
    stacks = [name for name, view in views.items() if _is_kernel_stack(view, n)]
    if stacks or (views and all(len(v.shape) == 2 and _is_kernel(v) for v in views.values())):
        raise InputError(
            f"{file}: {listed(stacks or views)} holds kernels (symmetric sample × sample "
            "similarities), not features. Ingest the features that they were computed from. To "
            "use a matrix's rows as features all the same, name it with --select"
        )


def _is_kernel_stack(view: Any, n: int) -> bool:
    shape = view.shape
    if len(shape) != 3:
        return False
    for axis, side in ((2, shape[0]), (0, shape[2])):
        if shape[1] == side and (side == n or (not n and side > shape[axis])):
            corner = [slice(200)] * 3
            corner[axis] = slice(1)
            return _is_kernel(np.asarray(view[tuple(corner)]).squeeze(axis))
    return False


def _is_kernel(view: Any) -> bool:
    if view.shape[0] != view.shape[1] or view.shape[0] < 10 or isinstance(view, Matrix):
        return False
    if sp.issparse(view):
        return (view != view.T).nnz == 0
    corner = np.asarray(view[:200, :200], dtype=float)
    return bool(corner.any()) and np.allclose(corner, corner.T)

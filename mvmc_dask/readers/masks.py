"""The masks by which benchmarks of incomplete views say which view lacks which sample."""

from typing import Any

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.readers import names
from mvmc_dask.readers.contents import Part
from mvmc_dask.readers.matrix import Matrix, Scratch, taken


def find_masks(found: dict[str, Any], views: dict[str, Any]) -> dict[str, Array]:
    """The 0/1 matrices with a column for each view, as samples × views."""
    masks = {}
    for name, value in found.items():
        if isinstance(value, np.ndarray) and value.ndim == 2:
            count = len(views) - (name in views)
            likely = name in names.MASK or name not in views or count > 1
            if likely and count in value.shape and np.isin(value, (0, 1)).all():
                masks[name] = (value if value.shape[1] == count else value.T).astype(bool)
    return masks


def apply_mask(mask: Array, parts: list[Part], scratch: Scratch) -> str:
    """Mark samples as missing if the mask, either way up, points only at rows with no data."""
    matrices = [p.matrix for p in parts if p.matrix and p.settled and len(p) == len(mask)]
    if len(matrices) != len(parts):
        return ""
    blank = np.column_stack([_blank_rows(matrix) for matrix in matrices])
    for absent in (~mask, mask):
        if absent.any() and blank[absent].all():
            for part, matrix, gone in zip(parts, matrices, absent.T, strict=True):
                part.matrix = taken(matrix, np.where(gone, -1, np.arange(len(gone))), scratch)
            return "marks the samples that each view lacks; their rows are stored as missing"
    return "looks like a mask, but the samples that it marks have data, so it was not applied"


def _blank_rows(matrix: Matrix) -> Array:
    """Whether each row holds only zeros and missing values."""
    filled = [(abs(block) > 0).sum(axis=1) for block in matrix.blocks()]
    return np.concatenate(filled) == 0

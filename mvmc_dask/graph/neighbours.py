"""Exact nearest neighbours among a few thousand rows, by matrix products."""

import numpy as np

from mvmc_dask.arrays import Array

# One panel of distances is written once and scanned once per neighbour, so it should stay in cache.
PANEL_CELLS = 2**18


def nearest(points: Array, count: int) -> tuple[Array, Array]:
    """Each row's `count` nearest other rows, and the squared distances to them.

    With too few rows, the places left over point to the row itself, at infinite distance.
    """
    n = len(points)
    found = min(count, n - 1)
    centred = points - points.mean(axis=0)
    centred /= np.abs(centred).max(initial=0) or 1
    # |x − y|² ranks the y as |y|² − 2 x·y does, which is a single product.
    left = np.column_stack([centred, np.ones(n)]).astype(np.float32)
    right = np.vstack([-2 * centred.T, (centred**2).sum(axis=1)]).astype(np.float32)

    indices = np.repeat(np.arange(n)[:, None], count, axis=1)
    height = max(PANEL_CELLS // n, 16)
    buffer = np.empty((min(height, n), n), np.float32)
    cells = buffer.reshape(-1)
    row_starts = np.arange(len(buffer)) * n
    for top in range(0, n, height):
        rows = left[top : top + height]
        panel = np.matmul(rows, right, out=buffer[: len(rows)])
        starts = row_starts[: len(rows)]
        taken = np.arange(top, top + len(rows))
        for place in range(found):
            cells[starts + taken] = np.inf
            taken = indices[top : top + height, place] = panel.argmin(axis=1)

    distances = np.full((n, count), np.inf)
    for place in range(found):
        gaps = points[indices[:, place]] - points
        distances[:, place] = np.einsum("ij,ij->i", gaps, gaps)
    return indices, distances

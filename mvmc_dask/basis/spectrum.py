"""Leading principal directions of scaled rows, and the size that they reach by chance."""

import numpy as np
from scipy.linalg import eigh, qr

from mvmc_dask.arrays import Array, Block
from mvmc_dask.basis.rows import slabs

EXACT_SIDE = 1100  # up to this many rows or features, a Gram matrix is the cheaper way
NEGLIGIBLE = 1e-10  # of the largest variance
OVERSAMPLING = 20
POWER_STEPS = 5


def leading_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """Of a positive semi-definite matrix: largest first, none negligible, with settled signs."""
    side = len(matrix)
    count = min(count, side)
    if count == 0:
        return np.empty(0), np.empty((side, 0))
    subset = (side - count, side - 1) if side > 4 * count else None
    values, vectors = eigh(matrix, subset_by_index=subset, check_finite=False)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    kept = values > max(NEGLIGIBLE * values[0], 0)
    vectors = vectors[:, kept]
    return values[kept], vectors * np.sign(np.sum(vectors**3, axis=0) + 1e-9 * vectors[0])


def spectrum(rows: Array) -> tuple[Array, Array]:
    """All principal variances and directions of a narrow array."""
    centred = rows - rows.mean(axis=0)
    return leading_eigenpairs(centred.T @ centred / len(rows), rows.shape[1])


def whitened(rows: Array) -> Array:
    """The principal components of a narrow array, each with variance 1."""
    variances, directions = spectrum(rows)
    return (rows - rows.mean(axis=0)) @ (directions / np.sqrt(variances))


def principal_directions(rows: Block, mean: Array, count: int, seed: int) -> tuple[Array, Array]:
    """The leading variances of `rows - mean`, and their unit directions as columns."""
    n_rows, n_features = rows.shape
    if n_features <= min(EXACT_SIDE, n_rows):
        return leading_eigenpairs(_gram(rows) / n_rows - np.outer(mean, mean), count)
    if n_rows <= EXACT_SIDE:
        gram = _gram(rows.T)
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
        left = leading_eigenpairs(gram, count)[1]
    else:
        left = _range_of(rows, mean, count + OVERSAMPLING, seed)
    loadings = _transposed_product(rows, mean, left).astype(np.float64, copy=False)
    values, rotation = leading_eigenpairs(loadings.T @ loadings, count)
    return values / n_rows, loadings @ (rotation / np.sqrt(values))


def chance_variance(variances: Array, n_rows: int) -> float:
    """The largest principal variance of independent features with these variances.

    This is the upper edge of the Marchenko-Pastur law for unequal variances.
    """
    largest = variances.max()
    values, counts = np.unique(np.round(variances / largest, 3), return_counts=True)
    points = 1 / (1 + np.geomspace(1e-3, 1e3, 200))
    edge = 1 / points + (values / (1 - points[:, None] * values)) @ counts / n_rows
    return float(edge.min() * largest)


def _gram(rows: Block) -> Array:
    if not isinstance(rows, np.ndarray):
        return (rows.T @ rows).toarray()
    if rows.dtype == np.float64:
        return rows.T @ rows
    gram = np.zeros((rows.shape[1], rows.shape[1]))
    for start in range(0, len(rows), 1024):
        part = rows[start : start + 1024].astype(np.float64)
        gram += part.T @ part
    return gram


def _transposed_product(rows: Block, mean: Array, left: Array) -> Array:
    product = rows.T @ left.astype(rows.dtype, copy=False)
    for part in slabs(product):
        product[part] -= np.outer(mean[part], left.sum(axis=0))
    return product


def _range_of(rows: Block, mean: Array, width: int, seed: int) -> Array:
    """An orthonormal basis near the leading left singular vectors, by subspace iteration."""
    left = np.random.default_rng(seed).standard_normal((rows.shape[0], width))
    for _ in range(POWER_STEPS):
        right = _transposed_product(rows, mean, left)
        left = qr(rows @ right - mean @ right, mode="economic", check_finite=False)[0]
    return left

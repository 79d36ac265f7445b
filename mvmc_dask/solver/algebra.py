"""Small pieces of linear algebra that several kernels need."""

import numpy as np

from mvmc_dask.arrays import Array


def matrix_power(symmetric: Array, power: float) -> Array:
    """Of a positive semi-definite matrix, within its range."""
    values, vectors = np.linalg.eigh(symmetric)
    kept = values > 1e-12 * values[-1]
    return vectors[:, kept] * values[kept] ** power @ vectors[:, kept].T


def regress(covariance: Array, predictors: slice | Array, responses: Array) -> Array:
    """Least-squares slopes of Z·responses on some columns of Z."""
    inverse = np.linalg.pinv(covariance[predictors][:, predictors], rcond=1e-10, hermitian=True)
    return inverse @ covariance[predictors] @ responses


def group_means(rows: Array, labels: Array) -> Array:
    """Of the rows with each label from 0 up; zero for a label that none has."""
    sums = np.column_stack([np.bincount(labels, column) for column in rows.T])
    return sums / np.maximum(np.bincount(labels), 1)[:, None]

"""The half of a sweep that touches rows: C by conjugate gradients, then the labels."""

import numpy as np
from scipy.sparse import csr_array

from mvmc_dask.arrays import Array
from mvmc_dask.solver.state import Step, Sums

GRADIENT_STEPS = 3


def sweep_tile(
    step: Step,
    laplacian: csr_array,
    features: Array,
    common: Array,
    labels: Array,
    given: Array | None,
) -> tuple[Array, Array, Sums]:
    """The new C and labels of one tile, and its share of the sums."""
    columns = step.columns
    z = columns.assemble(features, common, labels, given)
    roughness = 0.0
    if step.load is not None:
        rotated, bends = _solve_shifted(
            laplacian, step.lambda2, step.shifts, z @ step.load, common @ step.rotation
        )
        roughness = float(np.vdot(rotated, bends))
        common = z[:, columns.common] = rotated @ step.rotation.T

    relabelled = labels.copy()
    for k, costs in step.costs.items():
        relabelled[:, k] = (z @ costs).argmin(axis=1)
        changed = np.flatnonzero(relabelled[:, k] != labels[:, k])
        indicator = z[:, columns.indicators[k]]
        indicator[changed, labels[changed, k]] = 0
        indicator[changed, relabelled[changed, k]] = 1
    return common, relabelled, Sums(len(z), z.T @ z, roughness, (relabelled != labels).sum(axis=0))


def _solve_shifted(
    laplacian: csr_array, weight: float, shifts: Array, load: Array, x: Array
) -> tuple[Array, Array]:
    """Move x toward the solution of weight·L x + x·diag(shifts) = load. Returns x and L x.

    The diagonal preconditions the steps, because degrees vary widely where rows repeat.
    """
    inverse_diagonal = 1 / (weight * laplacian.diagonal()[:, None] + shifts)
    bends = laplacian @ x
    residual = load - weight * bends - shifts * x
    direction, last_size = np.zeros_like(x), np.inf
    for _ in range(GRADIENT_STEPS):
        scaled = residual * inverse_diagonal
        size = np.vdot(residual, scaled)
        if size < np.finfo(float).tiny ** 0.5:  # solved, and the next lines would divide by zero
            break
        direction *= size / last_size
        direction += scaled
        bent = laplacian @ direction
        image = weight * bent + shifts * direction
        length = size / np.vdot(direction, image)
        x += length * direction
        bends += length * bent
        residual -= length * image
        last_size = size
    return x, bends

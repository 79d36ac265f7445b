"""Turn the search space into F, in which plain distances keep the clusterings that were found."""

import numpy as np
from scipy.linalg import eigh

from mvmc_dask.arrays import Array
from mvmc_dask.basis.spectrum import leading_eigenpairs
from mvmc_dask.start.additive import Clusterings

AVOIDANCE = 2.0  # how many times over the other clusterings' effects are added to the noise
MIN_REACH = 0.05  # the squared range of the centres along an axis, in noise variances


def shape(found: Clusterings) -> Array:
    """The map to F: the discriminant axes of each clustering, each set with an equal say."""
    rows = found.problem.rows
    covariance = rows.T @ rows / len(rows)
    blocks = [_discriminant_axes(found, k) for k in range(len(found.labels))]
    blocks = [b / np.sqrt(np.linalg.eigvalsh(b.T @ covariance @ b)[-1]) for b in blocks if b.size]
    axes = np.hstack(blocks) if blocks else np.eye(len(covariance), 1)
    variances, turns = leading_eigenpairs(axes.T @ covariance @ axes, axes.shape[1])
    return axes @ turns / np.sqrt(variances[0])


def _discriminant_axes(found: Clusterings, k: int) -> Array:
    """Axes that part clustering k's centres, and along which all else is white."""
    centres, noise, _ = found.discriminant(k, coupling=0.0)
    others = found.discriminant(k, coupling=0.99)[2]
    noise += AVOIDANCE * others.T @ found.gram @ others
    axes = eigh((centres.T * found.shares(k)) @ centres, noise)[1][:, ::-1][:, : len(centres) - 1]
    reach = np.ptp(centres @ axes, axis=0) ** 2
    return axes[:, reach > min(MIN_REACH, reach.max(initial=0) / 2)]

"""Turn the search space into F, in which plain distances keep the clusterings that were found."""

import numpy as np
from scipy.linalg import eigh, orth

from mvmc_dask.arrays import Array
from mvmc_dask.basis.spectrum import spectrum
from mvmc_dask.start.additive import FULL_COUPLING, Clusterings

# HSIC grows with the square of this, and the rest of J in proportion. At 1, the default λ1 would
# push the borders between groupings that the search found to be truly dependent.
LARGEST_VARIANCE = 0.1
MIN_VARIANCE = 1e-6  # of the largest; F must have full rank in single precision
MIN_REACH = 0.05  # the squared range of the centres along an axis, in noise variances


def shape(found: Clusterings) -> tuple[Array, Array]:
    """The map to F, and for each clustering the projector onto its own directions there.

    F is the clusterings' discriminant axes side by side, turned to principal axes.
    """
    rows = found.problem.rows
    blocks = [_discriminant_axes(found, k) for k in range(len(found.labels))]
    axes = np.hstack([block / (rows @ block).std(axis=0).max() for block in blocks])
    variances, turns = spectrum(rows @ axes)
    turns = turns[:, variances > MIN_VARIANCE * variances[0]]
    ends = np.cumsum([block.shape[1] for block in blocks])
    own = [orth(part.T, rcond=1e-6) for part in np.split(turns, ends[:-1])]
    scale = np.sqrt(LARGEST_VARIANCE / variances[0])
    return scale * axes @ turns, np.array([each @ each.T for each in own])


def _discriminant_axes(found: Clusterings, k: int) -> Array:
    """Axes that part clustering k's centres, and along which all else is white.

    Above the default aversion, they also turn away from the other clusterings' effects.
    """
    centres, noise, _ = found.discriminant(k, coupling=0.0)
    others = found.discriminant(k, FULL_COUPLING)[2]
    noise += max(found.problem.aversion - 1, 0) * others.T @ found.gram @ others
    axes = eigh((centres.T * found.shares(k)) @ centres, noise)[1][:, ::-1][
        :, : max(len(centres) - 1, 1)
    ]
    reach = np.ptp(centres @ axes, axis=0) ** 2
    return axes[:, reach >= min(MIN_REACH, reach.max())]

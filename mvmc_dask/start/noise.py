"""Whether a view is pure noise: independent features with one peak each, of any distribution."""

from itertools import product

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.stats import chi2, rankdata

from mvmc_dask.arrays import Array
from mvmc_dask.basis import ViewBasis
from mvmc_dask.start.cuts import find_cuts

CHANCE_MARGIN = 1.1
SMALL_SAMPLE_MARGIN = 1.0  # times n^(-2/3), as the largest variance wavers around its edge
MIN_ROWS = 20
CUT_ROWS, CUT_STARTS = 2048, 32
DEGREE = 3  # of the polynomials in the ranks whose correlations show dependence
DEPENDENCE_LEVEL = 1e-3
TRIMMED = 0.02  # at each end, where clipping piles values up
SAME_VALUE = 1e-4  # in standard deviations
MAX_LEVELS = 40
BINS = list(product((0.35, 0.7), (0.0, 0.5)))  # widths in standard deviations, and shifts
VALLEY_Z = 3.0  # for one feature; more features give more chances


def is_noise(basis: ViewBasis, scores: Array) -> bool:
    """Judge by the scores of rows that have the view.

    A correlated view is never noise, since faint clusters look just like one Gaussian.
    """
    if basis.chance * (CHANCE_MARGIN + SMALL_SAMPLE_MARGIN * len(scores) ** (-2 / 3)) < 1:
        return False
    if basis.scaling.sparse:  # its scores have long tails in any case
        return True
    if len(scores) < MIN_ROWS or find_cuts(scores[:CUT_ROWS], CUT_STARTS, np.random.default_rng(0)):
        return False
    if len(basis.loadings) > scores.shape[1]:  # the scores do not determine the features
        return True
    features = scores @ np.linalg.inv(basis.loadings)
    features /= features.std(axis=0)
    deepest = max(map(_valley_depth, features.T))
    return deepest**2 < VALLEY_Z**2 + np.log(features.shape[1]) and _are_independent(features)


def _levels(values: Array) -> Array:
    """Each value's place among the distinct ones, whose rounding errors are overlooked."""
    ordered = np.sort(values)
    return np.searchsorted(ordered[1:][np.diff(ordered) > SAME_VALUE], values, side="right")


def _are_independent(features: Array) -> bool:
    """χ² tests on the ranks, which also see rings and other shapes without correlation."""
    n_rows, width = features.shape
    if width == 1:
        return True
    ranks = rankdata(np.apply_along_axis(_levels, 0, features), axis=0)
    terms = legvander(2 * ranks / n_rows - 1, DEGREE)
    terms = np.hstack(list(np.linalg.qr(terms.swapaxes(0, 1))[0][:, :, 1:]))
    squares = (n_rows - 1) * (terms.T @ terms).reshape(width, DEGREE, width, DEGREE) ** 2
    first, second = np.triu_indices(width, 1)
    pairs = squares[first, :, second]
    in_one_pair = len(pairs) * chi2.sf(pairs.sum(axis=(1, 2)).max(), DEGREE**2)
    overall = chi2.sf(pairs[:, :2, :2].sum(), 4 * len(pairs))
    return bool(min(in_one_pair, overall) > DEPENDENCE_LEVEL)


def _valley_depth(values: Array) -> float:
    """How far a bin of a histogram lies below a bin on each side of it, in standard errors."""
    trimmed = int(TRIMMED * len(values))
    values = np.sort(values)[trimmed : len(values) - trimmed]
    binnings = [_levels(values)]  # the spaces between whole numbers are no valleys
    if binnings[0][-1] > min(MAX_LEVELS, len(values) / 2):
        binnings = [(values - values[0]) / width + shift for width, shift in BINS]
    depths = []
    for bins in binnings:
        roots = np.sqrt(np.bincount(bins.astype(np.intp)) + 3 / 8)  # each has variance 1/4
        rim = np.minimum(np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1])
        depths.append(np.sqrt(2) * np.max(rim - roots))
    return float(max(depths))

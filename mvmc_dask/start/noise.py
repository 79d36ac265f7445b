"""Whether a view is pure noise: independent features, each with a shape that clusters never give.

To drop a real view costs far more than to keep a useless one, so a doubtful view is kept.
"""

from itertools import product

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.stats import chi2, normaltest, rankdata

from mvmc_dask.arrays import Array
from mvmc_dask.basis import ViewBasis
from mvmc_dask.start.cuts import find_cuts

CHANCE_MARGIN = 1.1
SMALL_SAMPLE_MARGIN = 1.0  # times n^(-2/3), as the largest variance wavers around its edge
MIN_ROWS = 20
SHAPE_LIMIT = 22.0  # for D'Agostino's statistic, which is about χ² with 2 degrees of freedom
MAX_EDGE = 2.0  # the outermost tenth's width, over a tenth's in the densest stretch
TAPER = 0.2  # the rarest count's frequency, over the commonest one's
CUT_ROWS, CUT_STARTS = 2048, 32
DEGREE = 3  # of the polynomials in the ranks whose correlations show dependence
DEPENDENCE_LEVEL = 1e-3
TRIMMED = 0.02  # at each end, where clipping piles values up
SAME_VALUE = 1e-4  # in standard deviations
MIN_LEVELS, MAX_LEVELS = 5, 40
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
    sizes = np.linalg.norm(basis.loadings, axis=1)
    loadings = basis.loadings[sizes > SAME_VALUE * sizes.max()]  # without constant features
    if len(loadings) != scores.shape[1]:  # the scores do not determine the features
        return bool(np.all(normaltest(scores).statistic < SHAPE_LIMIT + np.log(scores.shape[1])))
    features = scores @ np.linalg.inv(loadings)
    features /= features.std(axis=0)
    max_depth = np.sqrt(VALLEY_Z**2 + np.log(features.shape[1]))
    return all(_is_plain(each, max_depth) for each in features.T) and _are_independent(features)


def _is_plain(values: Array, max_depth: float) -> bool:
    """Counts that taper off, a Gaussian, or a flat or decaying density with a sharp edge."""
    ordered, trimmed = np.sort(values), int(TRIMMED * len(values))
    levels = _levels(ordered)
    inner = slice(trimmed, len(values) - trimmed)
    if levels[-1] < min(MAX_LEVELS, len(values) / 2):  # the spaces between counts are no valleys
        sizes = np.bincount(levels)
        tapers = len(sizes) >= MIN_LEVELS and sizes.min() < TAPER * sizes.max()
        return bool(tapers and _valley_depth(levels[inner]) < max_depth)
    if any(_valley_depth(ordered[inner] / width + shift) > max_depth for width, shift in BINS):
        return False
    tenths = np.quantile(values, np.linspace(0, 1, 11))
    edge, densest = min(np.diff(tenths)[[0, -1]]), np.min(tenths[4:] - tenths[:-4]) / 4
    return bool(edge < MAX_EDGE * densest or normaltest(values).statistic < SHAPE_LIMIT)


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


def _valley_depth(places: Array) -> float:
    """How far a bin of width 1 lies below a bin on each side of it, in standard errors."""
    bins = np.floor(places).astype(np.intp)
    roots = np.sqrt(np.bincount(bins - bins.min()) + 3 / 8)  # each has variance 1/4
    rim = np.minimum(np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1])
    return float(np.sqrt(2) * np.max(rim - roots))

"""Groupings that really depend on each other, as cell type and donor do in an uneven study.

The merit charges for dependence, so it bends or drops one of them. Fitted without that charge,
real ones show themselves: each is clear beside the other, and their clusters combine freely.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import softmax

from mvmc_dask.arrays import Array
from mvmc_dask.start.additive import FULL_COUPLING, SETTLED, Clusterings, solve
from mvmc_dask.start.search import search

ROUNDS = 40
RIDGE_KEPT = 0.3  # with all of it, the rows' chances would be too even
MIN_GAP = 3.6  # in standard deviations; slices of one Gaussian lie 2.7 to 3.3 apart
CLEAR_GAP = 4.5
MIN_FILL = 0.05  # of the rows that chance gives a combination, for it to count as occurring
MIN_COVER = 0.8


def recover_confounded(
    found: Clusterings, views: list[Array], rng: np.random.Generator
) -> Clusterings:
    """If only some clusterings are clear, search once more, with dependence free of charge."""
    gaps = _least_gaps(found)
    if gaps.min() > MIN_GAP or gaps.max() < CLEAR_GAP:
        return found
    rival = _most_likely(search(replace(found.problem, aversion=0.0), views, rng, max_runs=1))
    return Clusterings(found.problem, rival.labels) if _are_clear(rival, CLEAR_GAP) else found


def settle_borders(found: Clusterings) -> Clusterings:
    """The likeliest clusterings near these, if those are clear; otherwise these."""
    settled = _most_likely(found)
    return settled if _are_clear(settled, MIN_GAP) else found


def _most_likely(found: Clusterings) -> Clusterings:
    """Mean-field EM, in which combinations of two clusters may be more or less frequent."""
    problem, n_rows = found.problem, len(found.table)
    soft, n_given = Clusterings(problem, found.labels), problem.given.shape[1]
    for _ in range(ROUNDS):
        moved = 0.0
        for k, part in enumerate(problem.parts):
            centres, noise, others = soft.discriminant(k, FULL_COUPLING)
            slopes = solve(noise - (1 - RIDGE_KEPT) * problem.ridge, centres.T)
            shifts = -others @ slopes
            by_chance = np.outer(soft.gram.diagonal()[n_given:], soft.shares(k)) * n_rows
            shifts[n_given:] += np.log((soft.gram[n_given:, part] * n_rows + 1) / (by_chance + 1))
            shifts[part] = -0.5 * (centres.T * slopes).sum(axis=0)
            moved += soft.share_out(k, softmax(soft.table @ np.vstack([slopes, shifts]), axis=1))
        if moved <= SETTLED * n_rows / 10:
            break
    return Clusterings(problem, soft.labels)


def _are_clear(found: Clusterings, min_gap: float) -> bool:
    if not all(found.shares(k).all() for k in range(len(found.labels))):
        return False
    for first, second in combinations(found.problem.parts, 2):
        cells = found.gram[first, second]
        by_chance = np.outer(cells.sum(axis=1), cells.sum(axis=0))
        if by_chance[cells > MIN_FILL * by_chance].sum() < MIN_COVER:
            return False
    return bool(_least_gaps(found).min() > min_gap)


def _least_gaps(found: Clusterings) -> Array:
    return np.array([found.gaps(k).min() for k in range(len(found.labels))])

"""How far two labelings agree, computed from their contingency table alone."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.special import entr
from scipy.stats import random_table

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.start.kmeans import count_pairs

SHUFFLES = 20


def contingency(first: ArrayLike, second: ArrayLike) -> Array:
    """The contingency table of two labelings in memory, without their missing entries."""
    rows, row_values = pd.factorize(np.asarray(first), sort=True)
    columns, column_values = pd.factorize(np.asarray(second), sort=True)
    if len(rows) != len(columns):
        raise InputError(
            f"The labelings have {len(rows)} and {len(columns)} entries; give one for each sample."
        )
    return count_pairs(rows, columns, (len(row_values), len(column_values)))


def nmi(table: Array) -> float:
    """Mutual information over the arithmetic mean of the two entropies."""
    joint = table / table.sum()
    marginal = entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum()
    if np.count_nonzero(table) <= 1:
        return 1.0
    return float(np.clip(2 * (marginal - entr(joint).sum()) / marginal, 0, 1))


def ari(table: Array) -> float:
    """The adjusted Rand index, whose mean over shuffled labels is 0."""
    both, first, second = _pairs_together(table)
    if both == first == second:
        return 1.0
    expected = first * second / _pairs(table.sum())
    return (both - expected) / ((first + second) / 2 - expected)


def jaccard(table: Array) -> float:
    """Of the pairs of samples that either labeling joins, the share that both join."""
    both, first, second = _pairs_together(table)
    return both / (first + second - both) if first + second else 1.0


def shuffled(measure: Callable[[Array], float], table: Array, seed: int = 0) -> float:
    """The mean of a measure when one labeling is shuffled.

    Shuffling draws a table with the same margins, which needs no pass over the samples.
    """
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) == 1:
        return measure(table)
    draws = random_table(table.sum(axis=1), table.sum(axis=0), seed=seed).rvs(SHUFFLES)
    return float(np.mean([measure(draw) for draw in draws]))


def matched_nmi(labels: ArrayLike, truth: Mapping[str, ArrayLike] | ArrayLike) -> Array:
    """The NMI of each true labeling, in order, under the best one-to-one match to clusterings.

    `labels` is n × h. `truth` maps names to labelings, or holds them as columns. A labeling
    that is left without a clustering scores 0.
    """
    known = list(truth.values()) if isinstance(truth, Mapping) else _columns(truth)
    scores = np.array([[nmi(contingency(t, found)) for found in _columns(labels)] for t in known])
    rows, columns = linear_sum_assignment(scores, maximize=True)
    matched = np.zeros(len(known))
    matched[rows] = scores[rows, columns]
    return matched


def _columns(labelings: ArrayLike) -> list[ArrayLike]:
    array = np.asarray(labelings)
    return list(array.reshape(len(array), -1).T)


def _pairs(counts: Array) -> float:
    return float(np.sum(counts * (counts - 1.0)) / 2)


def _pairs_together(table: Array) -> tuple[float, float, float]:
    """The pairs of samples joined by both labelings, by the first, and by the second."""
    return _pairs(table), _pairs(table.sum(axis=1)), _pairs(table.sum(axis=0))

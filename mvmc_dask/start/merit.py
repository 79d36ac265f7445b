"""How the search ranks sets of clusterings. Every term is in nats a row."""

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.special import entr

from mvmc_dask.arrays import Array
from mvmc_dask.start.additive import Clusterings, solve

BALANCE = 0.5  # the worth of a nat of label entropy
AGREEMENT = 0.5  # added to it, if the neighbour graphs bear the labels out
PRICE = 2.0  # of a nat that two clusterings share
SURCHARGE = 16.0  # added to it, times their squared overlap


def merit_of(found: Clusterings) -> float:
    """The fit, plus what the labels' entropy is worth, less the price of their dependence."""
    noise = np.eye(found.width) - found.cross.T @ solve(found.gram, found.cross)
    # The rise in log-likelihood over one Gaussian, whose covariance is the identity.
    fit = -np.log(dpotrf(noise)[0].diagonal()).sum()
    entropies, shared, overlaps = _information(found)
    cost = _price(shared, overlaps) + _price(*_shared_with_given(found))
    worth = BALANCE + AGREEMENT * _agreement(found)
    return float(fit + entropies @ worth - found.problem.aversion * cost)


def _information(found: Clusterings) -> tuple[Array, Array, Array]:
    """Each clustering's entropy; each pair's mutual information; and that over the lesser entropy.

    Pairs stand above the diagonal.
    """
    n_given = found.problem.given.shape[1]
    starts = [part.start - n_given for part in found.problem.parts]
    joint = entr(found.gram[n_given:, n_given:].clip(0))
    joint = np.add.reduceat(np.add.reduceat(joint, starts, axis=0), starts, axis=1)
    entropies = joint.diagonal()
    shared = np.triu(entropies[:, None] + entropies - joint, 1)
    return entropies, shared, shared / np.maximum(np.minimum.outer(entropies, entropies), 1e-12)


def _price(shared: Array, overlaps: Array) -> float:
    return float(np.sum(shared * (PRICE + SURCHARGE * overlaps**2)))


def _shared_with_given(found: Clusterings) -> tuple[Array, Array]:
    """Half of Pearson's φ² stands in for mutual information, since it suits covariates too."""
    problem = found.problem
    squares = (found.gram[: problem.given.shape[1]] ** 2).sum(axis=0) / found.gram.diagonal()
    explained = np.array([squares[part].sum() for part in problem.parts])
    return explained / 2, explained / np.maximum(np.subtract(problem.counts, 1), 1)


def _agreement(found: Clusterings) -> Array:
    """For each clustering: 1 if it cuts no edge of the graphs, 0 if as many as chance does."""
    if (edges := found.problem.edges) is None:
        return np.zeros(len(found.labels))
    cuts = [edges.weights @ (z.take(edges.heads) != z.take(edges.tails)) for z in found.labels]
    by_chance = [1 - np.sum(found.shares(k) ** 2) for k in range(len(cuts))]
    return 1 - np.divide(cuts, np.maximum(by_chance, 1e-12))

"""How the search ranks sets of clusterings. Every term is in nats a row."""

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.special import entr

from mvmc_dask.arrays import Array
from mvmc_dask.start.additive import Clusterings, solve

BALANCE = 0.25  # the worth of a nat of label entropy
AGREEMENT = 1.0  # added to it, if the neighbour graphs bear the labels out
PRICE = 2.0  # of a nat that two clusterings share
SURCHARGE = 16.0  # added to it, times their squared overlap
# What is given cannot yield, so a true grouping that overlaps it would bear the whole price.
GIVEN_SURCHARGE = 4.0
SHARED_CREDIT = 0.7  # the part that a clustering keeps of the fit which the given also provides
FEWEST_CUTS = 1e-3
LEAST_CAP, CAP_FOR_SHARE = 0.25, 10.0  # on the fit that one cluster gains; the second is a slope


def merit_of(found: Clusterings) -> float:
    """The fit, plus what the labels' entropy is worth, less the price of their dependence."""
    aversion = found.problem.aversion
    entropies, shared, overlaps = _information(found)
    merit = _fit(found, 0) + entropies @ (BALANCE + AGREEMENT * _agreement(found))
    merit -= _windfall(found)
    merit -= aversion * np.sum(shared * (PRICE + SURCHARGE * overlaps**2))
    if n_given := found.problem.given.shape[1]:
        merit += SHARED_CREDIT * (_fit(found, n_given) - _fit(found, 0))
        shared, overlaps = _shared_with_given(found)
        merit -= shared @ (PRICE * max(aversion - 1, 0) + aversion * GIVEN_SURCHARGE * overlaps**2)
    return float(merit)


def _fit(found: Clusterings, first: int) -> float:
    """The rise in log-likelihood over one Gaussian, by the effects from the `first` on."""
    cross = found.cross[first:]
    noise = np.eye(found.width) - cross.T @ solve(found.gram[first:, first:], cross)
    return -np.log(dpotrf(noise)[0].diagonal()).sum()


def _windfall(found: Clusterings) -> float:
    """The fit that small clusters gain beyond a cap, as a few near-copies far out would."""
    n_given = found.problem.given.shape[1]
    shares, cross = found.gram.diagonal()[n_given:], found.cross[n_given:]
    small = shares < 0.5
    shares, cross = shares[small], cross[small]
    gains = -np.log1p(-(cross**2).sum(axis=1) / (shares * (1 - shares))) / 2
    return float(np.maximum(gains - LEAST_CAP - CAP_FOR_SHARE * shares, 0).sum())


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


def _shared_with_given(found: Clusterings) -> tuple[Array, Array]:
    """Half of Pearson's φ² stands in for mutual information, since it suits covariates too."""
    problem = found.problem
    squares = (found.gram[: problem.given.shape[1]] ** 2).sum(axis=0) / found.gram.diagonal()
    explained = np.array([squares[part].sum() for part in problem.parts])
    return explained / 2, explained / np.maximum(np.subtract(problem.counts, 1), 1)


def _agreement(found: Clusterings) -> Array:
    """For each clustering: 1 if it cuts no edge of a graph, 0 if as many as chance does.

    The mean over the views is harmonic, since a grouping need not show in all of them.
    """
    if not (graphs := found.problem.graphs):
        return np.zeros(len(found.labels))
    cuts = [
        [g.weights @ (z.take(g.heads) != z.take(g.tails)) for g in graphs] for z in found.labels
    ]
    by_chance = [1 - np.sum(found.shares(k) ** 2) for k in range(len(cuts))]
    ratios = np.divide(cuts, np.maximum(by_chance, 1e-12)[:, None]) + FEWEST_CUTS
    says = np.array([graph.say for graph in graphs])
    return 1 - says.sum() / (says / ratios).sum(axis=1)

"""How the search ranks sets of clusterings. Every term is in nats a row."""

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.special import entr

from mvmc_dask.arrays import Array
from mvmc_dask.start.additive import Clusterings, solve, squared_gaps

BALANCE = 0.5  # the merit of a nat of label entropy
AGREEMENT = 0.5  # of a nat that the neighbour graphs bear out
DEPENDENCE = 2.0  # the cost of a nat that two clusterings share
CLEAR_DEPENDENCE = 0.5  # the same, if all clusters of both stand clear: then the data share it
NESTING = 8.0  # added to either as one clustering comes to determine the other
CLEAR_GAPS = (3.0, 4.5)  # between the nearest centres, in noise: from not clear to fully so


def merit_of(found: Clusterings) -> float:
    """The fit, together and alone, plus balance and agreement with the graph, less dependence."""
    problem = found.problem
    n_given = problem.given.shape[1]
    alone, clearness = np.transpose([_alone(found, np.r_[:n_given, p]) for p in problem.parts])
    fit = (_gain(_effects_and_noise(found, slice(None))[1]) + alone.sum()) / 2

    starts = [part.start - n_given for part in problem.parts]
    joint = entr(found.gram[n_given:, n_given:].clip(0))
    joint = np.add.reduceat(np.add.reduceat(joint, starts, axis=0), starts, axis=1)
    entropies = joint.diagonal()
    shared = np.triu(entropies[:, None] + entropies - joint, 1)
    overlap = shared / np.maximum(np.minimum.outer(entropies, entropies), 1e-12)
    prices = np.interp(
        np.minimum.outer(clearness, clearness), (0, 1), (DEPENDENCE, CLEAR_DEPENDENCE)
    )
    cost = np.sum(shared * (prices + NESTING * overlap**4)) + _cost_of_given(found, entropies)
    return float(
        fit + entropies @ (BALANCE + AGREEMENT * _agreement(found)) - problem.aversion * cost
    )


def _effects_and_noise(found: Clusterings, columns: Array | slice) -> tuple[Array, Array]:
    cross = found.cross[columns]
    effects = solve(found.gram[columns][:, columns], cross)
    return effects, np.eye(found.width) - cross.T @ effects


def _gain(noise: Array) -> float:
    """The rise in log-likelihood over one Gaussian, whose covariance is the identity."""
    return -np.log(dpotrf(noise)[0].diagonal()).sum()


def _alone(found: Clusterings, columns: Array) -> tuple[float, float]:
    """The gain of one clustering beside the given columns, and how clear its clusters stand."""
    effects, noise = _effects_and_noise(found, columns)
    nearest = squared_gaps(effects[found.problem.given.shape[1] :], noise).min()
    return _gain(noise), float(np.interp(np.sqrt(abs(nearest)), CLEAR_GAPS, (0, 1)))


def _cost_of_given(found: Clusterings, entropies: Array) -> float:
    """Half of Pearson's φ² stands in for mutual information, since it suits covariates too."""
    n_given, cost = found.problem.given.shape[1], 0.0
    for k, part in enumerate(found.problem.parts if n_given else []):
        explained = np.sum(found.gram[:n_given, part] ** 2 / found.shares(k))
        overlap = explained / max(found.problem.counts[k] - 1, 1)
        cost += DEPENDENCE * explained / 2 + NESTING * entropies[k] * overlap**4
    return cost


def _agreement(found: Clusterings) -> Array:
    """For each clustering: 1 if it cuts no edge of the graphs, 0 if as many as chance does."""
    if (edges := found.problem.edges) is None:
        return np.zeros(len(found.labels))
    cuts = [edges.weights @ (z.take(edges.heads) != z.take(edges.tails)) for z in found.labels]
    by_chance = [1 - np.sum(found.shares(k) ** 2) for k in range(len(cuts))]
    return 1 - np.divide(cuts, np.maximum(by_chance, 1e-12))

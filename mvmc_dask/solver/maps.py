"""The half of a sweep that needs only ZᵀZ/n: the D_k, the centres, J, and the next row step.

Every n-row array here is Z times a small map, and is handled as that map.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.solver.algebra import regress
from mvmc_dask.solver.state import Columns, Fit, Penalties, Solution, Step, Sums

ROUNDS = 3


class Factorisation(Protocol):
    """How U + D_k is factorised. `shares` are the sizes of clustering k's clusters, over n."""

    def first(self, k: int, means: Array, shares: Array) -> Fit:
        """From the cluster means of F."""

    def refit(self, k: int, fit: Fit, means: Array, shares: Array) -> Fit:
        """From the cluster means of C + E_k."""


@dataclass(frozen=True)
class Centres:
    """MVMC's factorisation: with binary R_k, the best B_k holds the cluster means.

    `subspaces[k]` projects onto the directions of F that B_k may use; None allows all, which can
    let a diffuse clustering drift into a copy of a sharp one.
    """

    subspaces: Array | None = None

    def first(self, k: int, means: Array, shares: Array) -> Fit:
        identity = np.eye(means.shape[1])
        return self.refit(k, Fit(identity, identity, means, shares), means, shares)

    def refit(self, k: int, fit: Fit, means: Array, shares: Array) -> Fit:
        centres = means if self.subspaces is None else means @ self.subspaces[k]
        return replace(fit, pull=centres, offsets=(centres**2).sum(axis=1))


CENTRES = Centres()


def first_solution(
    features: Array,
    labels: Array,
    n_clusters: list[int],
    penalties: Penalties,
    given: Array | None = None,
    factorisation: Factorisation = CENTRES,
) -> Solution:
    """C = 0, and each E_k at the centres of its target under the starting labels."""
    columns = Columns(features.shape[1], list(n_clusters), 0 if given is None else given.shape[1])
    z = columns.assemble(features, 0.0, labels, given)
    solution = Solution(columns, penalties, z.T @ z / len(z), [], [], [False] * len(n_clusters))
    for k, part in enumerate(columns.indicators):
        means = solution.cluster_means(k)[:, columns.features]
        solution.fits.append(factorisation.first(k, means, solution.means[part]))
        solution.maps.append(columns.pick(part) @ means @ solution.fits[k].target)
    return solution


class Dependence:
    """The HSIC term under fixed moments. What the user has given counts as one more, fixed E."""

    def __init__(self, solution: Solution) -> None:
        columns, covariance = solution.columns, solution.covariance
        self.columns, self.penalties = columns, solution.penalties
        values, vectors = np.linalg.eigh(covariance)
        self.root = np.sqrt(values.clip(0))[:, None] * vectors.T  # rootᵀ root = covariance
        constant = columns.pick(columns.indicators[0]).sum(axis=1)
        self.centring = np.eye(columns.width) - np.outer(constant, solution.means)
        self.fixed = columns.pick(columns.given) @ regress(
            covariance, columns.given, columns.pick(columns.features)
        )

    def split(self, k: int, fit: Fit, maps: list[Array]) -> tuple[Array, Array]:
        """The best E_k with all else fixed, and G, the push that it gets from the other E_l."""
        columns, alpha, lambda1 = self.columns, self.penalties.alpha, self.penalties.lambda1
        values, axes = np.linalg.eigh(fit.metric)
        load = _load(columns, alpha, k, fit, columns.pick(columns.common)) @ axes
        others = np.hstack([self.fixed, *maps[:k], *maps[k + 1 :]])
        reach = others @ (self.root @ others).T
        spread, directions = np.linalg.eigh(self.root @ reach)
        damping = lambda1 / (lambda1 * spread.clip(0)[:, None] + alpha + values)
        overlap = directions @ (damping * (directions.T @ (self.root @ load)))
        push = self.centring @ (reach @ overlap)
        return (load - push) / (alpha + values) @ axes.T, push @ axes.T

    def total(self, maps: list[Array]) -> float:
        """Σ_{k<l} ‖E_kᵀ H E_l / n‖²."""
        roots = [self.root @ each for each in [self.fixed, *maps]]
        return sum(float(np.sum((a.T @ b) ** 2)) for k, a in enumerate(roots) for b in roots[:k])


@dataclass(frozen=True)
class PenalisedRules:
    """The two client-side steps of the default model."""

    factorisation: Factorisation = CENTRES

    def step(self, solution: Solution) -> Step:
        return _next_step(solution)

    def absorb(self, solution: Solution, sums: Sums) -> Solution:
        return _absorb(solution, sums, self.factorisation)


def _absorb(solution: Solution, sums: Sums, factorisation: Factorisation) -> Solution:
    """Update the E_k and the centres for the rows that a sweep has left, and record J."""
    solution = replace(solution, moments=sums.gram / sums.n_rows)
    columns, fits, maps = solution.columns, list(solution.fits), list(solution.maps)
    dependence = Dependence(solution)
    common = columns.pick(columns.common)
    for _ in range(ROUNDS):
        for k, part in enumerate(columns.indicators):
            maps[k], _ = dependence.split(k, fits[k], maps)
            means = solution.cluster_means(k) @ (common + maps[k])
            fits[k] = factorisation.refit(k, fits[k], means, solution.means[part])
    solution = replace(solution, fits=fits, maps=maps)
    value = _objective(solution, dependence, sums.roughness / sums.n_rows)
    return replace(solution, objective=[*solution.objective, value])


def label_costs(solution: Solution) -> list[Array]:
    """For each clustering, the map from Z to what each cluster would cost a row.

    The row's E_k is taken as free to follow its label, with HSIC linearised. Comparing the
    present C + E_k with the centres would hold rows to their old cluster.
    """
    columns, alpha = solution.columns, solution.penalties.alpha
    dependence = Dependence(solution) if solution.penalties.lambda1 else None
    costs = []
    for k, fit in enumerate(solution.fits):
        aim = alpha * columns.pick(columns.features) @ fit.target
        if dependence:
            aim -= dependence.split(k, fit, solution.maps)[1]
        eased = np.linalg.solve(alpha * np.eye(columns.rank) + fit.metric, fit.pull.T)
        cost = -2 * aim @ eased
        cost[columns.indicators[0]] += fit.offsets - (fit.pull.T * eased).sum(axis=0)
        costs.append(cost)
    return costs


def _next_step(solution: Solution) -> Step:
    """The instructions for the next pass over the rows."""
    columns, penalties = solution.columns, solution.penalties
    values, rotation = np.linalg.eigh(np.mean([fit.metric for fit in solution.fits], axis=0))
    loads = [
        _load(columns, penalties.alpha, k, fit, solution.maps[k])
        for k, fit in enumerate(solution.fits)
    ]
    held = len(solution.objective) < solution.hold
    costs = [] if held else label_costs(solution)
    return Step(
        columns,
        penalties.lambda2,
        load=np.mean(loads, axis=0) @ rotation if penalties.commonality else None,
        rotation=rotation,
        shifts=penalties.alpha + penalties.delta + values,
        costs={k: cost for k, cost in enumerate(costs) if not solution.frozen[k]},
    )


def _load(columns: Columns, alpha: float, k: int, fit: Fit, other: Array) -> Array:
    """The right-hand side for one of C and E_k, with the other one fixed."""
    target = columns.pick(columns.features) @ fit.target
    return (
        alpha * (target - other)
        + columns.pick(columns.indicators[k]) @ fit.pull
        - other @ fit.metric
    )


def _objective(solution: Solution, dependence: Dependence, roughness: float) -> float:
    columns, penalties = solution.columns, solution.penalties

    def inner(left: Array, right: Array) -> float:
        return float(np.vdot(left, solution.moments @ right))

    common = columns.pick(columns.common)
    total = penalties.lambda1 * dependence.total(solution.maps)
    for fit, own, part in zip(solution.fits, solution.maps, columns.indicators, strict=True):
        whole = common + own
        gap = columns.pick(columns.features) @ fit.target - whole
        total += penalties.alpha * inner(gap, gap)
        total += inner(whole, whole @ fit.metric - 2 * columns.pick(part) @ fit.pull)
        total += float(solution.means[part] @ fit.offsets)
        total += penalties.lambda2 * roughness + penalties.delta * inner(common, common)
    return total

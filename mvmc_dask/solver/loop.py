"""Alternate the two halves of a sweep until J settles, wherever the rows are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from mvmc_dask.arrays import Array
from mvmc_dask.solver.maps import CENTRES, Factorisation, PenalisedRules, first_solution
from mvmc_dask.solver.rows import sweep_tile
from mvmc_dask.solver.state import Penalties, Solution, Step, Sums

MAX_SWEEPS = 100
TOLERANCE = 1e-4

# (step, the attempt whose rows to read, the attempt to write) -> the sums over all rows
RowPass = Callable[[Step, int, int], Sums]


class Rules(Protocol):
    def step(self, solution: Solution) -> Step:
        """The instructions for the next pass over the rows."""

    def absorb(self, solution: Solution, sums: Sums) -> Solution:
        """The solution for the rows that the pass has left, with its J."""


def sweep_until_settled(
    solution: Solution, rules: Rules, row_pass: RowPass, max_iter: int, tol: float
) -> Iterator[Solution]:
    """Yield the solution after each attempt. Any of them can be passed back in to resume."""
    while not solution.settled and len(solution.objective) < max_iter:
        solution = replace(solution, attempts=solution.attempts + 1)
        step = rules.step(solution)
        sums = row_pass(step, solution.latest, solution.attempts)
        solution = _keep_or_undo(solution, step, sums, tol, rules)
        yield solution


def _keep_or_undo(before: Solution, step: Step, sums: Sums, tol: float, rules: Rules) -> Solution:
    sizes = sums.gram.diagonal()
    emptied = [k for k in step.costs if sizes[before.columns.indicators[k]].min() == 0]
    if emptied:
        return replace(before, frozen=[was or k in emptied for k, was in enumerate(before.frozen)])

    after = replace(rules.absorb(before, sums), latest=before.attempts)
    if not before.objective:
        return after
    fall = before.objective[-1] - after.objective[-1]
    negligible = abs(fall) <= tol * abs(before.objective[-1])
    held = len(before.objective) < before.hold
    if fall >= 0:
        return replace(after, settled=negligible and not held)
    # The label step linearises HSIC, so it can overshoot. The other steps may still gain.
    if held:
        return replace(before, hold=0)
    return replace(
        before, frozen=[True] * len(before.frozen), settled=negligible or not sums.moved.any()
    )


@dataclass(frozen=True)
class SweptRows:
    solution: Solution
    common: Array
    labels: Array

    @property
    def objective(self) -> list[float]:
        return self.solution.objective


def sweep_rows(
    features: Array,
    laplacian: csr_array,
    labels: Array,
    n_clusters: list[int],
    penalties: Penalties,
    given: Array | None = None,
    max_iter: int = MAX_SWEEPS,
    tol: float = TOLERANCE,
    factorisation: Factorisation = CENTRES,
) -> SweptRows:
    """Run the sweeps on a sample, taken as one tile, from starting labels."""
    solution = first_solution(features, labels, n_clusters, penalties, given, factorisation)
    rows = {0: (np.zeros_like(features), labels)}

    def row_pass(step: Step, read: int, write: int) -> Sums:
        common, relabelled, sums = sweep_tile(step, laplacian, features, *rows[read], given)
        rows[write] = common, relabelled
        return sums

    attempts = sweep_until_settled(solution, PenalisedRules(factorisation), row_pass, max_iter, tol)
    for solution in attempts:
        rows = {solution.latest: rows[solution.latest]}
    return SweptRows(solution, *rows[solution.latest])

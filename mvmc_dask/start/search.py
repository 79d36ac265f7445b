"""The search: independent runs of guesses and moves, whose winners are then crossed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.start.additive import Clusterings, Problem
from mvmc_dask.start.merit import merit_of
from mvmc_dask.start.moves import MOVES, Move, cross, halve, regroup
from mvmc_dask.start.seeds import first_guesses

GUESSES = 10
MOVES_PER_CLUSTERING = 14
ROUNDS = 5
PARENTS = 4
PRESSURES = (0.0, 0.5, 3.0)  # toward independence; the merit decides among them
TIGHT_COUPLING = 0.97
MIN_RUNS, MAX_RUNS = 2, 16
AGREEING_RUNS = 3
SAME_MERIT = 1e-3
# Work is counted, never timed, so that a seed gives the same answer on any machine.
WORK = 6e6
CLUSTER_OVERHEAD = 10_000  # what a cluster costs a move whatever the rows, in table cells


@dataclass
class Pool:
    """Distinct candidates, best first."""

    problem: Problem
    members: list[tuple[float, Array]] = field(default_factory=list)

    def add(self, found: Clusterings) -> None:
        merit = merit_of(found)
        if all(abs(merit - other) > 1e-9 for other, _ in self.members):
            self.members.append((merit, found.labels.astype(np.int32)))
            self.members.sort(key=lambda member: -member[0])

    def clusterings(self, place: int = 0) -> Clusterings:
        return Clusterings(self.problem, self.members[place][1].astype(np.intp))

    def improve(self, moves: Iterable[Move], parents: int, rng: np.random.Generator) -> None:
        """Try moves on the best few candidates, and toward the end on the best alone."""
        h = len(self.problem.counts)
        pressures = [self.problem.aversion * each for each in PRESSURES]
        total = MOVES_PER_CLUSTERING * h
        for done, move in enumerate(islice(cycle(moves), total)):
            eligible = min(len(self.members), 1 + parents * (total - done) // total)
            found = self.clusterings(int(rng.integers(eligible)))
            rival = self.members[rng.integers(len(self.members))][1][rng.integers(h)]
            move(found, int(rng.integers(h)), rival, rng)
            self.add(found.refine(ROUNDS, pressure=pressures[rng.integers(len(pressures))]))
        for pressure in pressures:
            self.add(self.clusterings().refine(3 * ROUNDS, pressure=pressure))
        self.add(self.clusterings().refine(3 * ROUNDS, TIGHT_COUPLING))


def search(problem: Problem, views: list[Array], rng: np.random.Generator) -> Clusterings:
    """The clusterings of the highest merit found. It stops early when runs agree."""
    guesses = first_guesses(problem, views, rng)
    winners: list[tuple[float, Array]] = []
    for _ in range(_affordable_runs(problem)):
        pool = Pool(problem)
        for labels in islice(guesses, GUESSES):
            pool.add(Clusterings(problem, labels).refine(ROUNDS))
        pool.improve(MOVES, PARENTS, rng)
        winners = sorted([*winners, pool.members[0]], key=lambda winner: -winner[0])
        if sum(merit > winners[0][0] - SAME_MERIT for merit, _ in winners) >= AGREEING_RUNS:
            return Pool(problem, winners).clusterings()
    final = Pool(problem, winners)
    final.improve((cross, cross, regroup, cross, halve), len(winners), rng)
    return final.clusterings()


def _affordable_runs(problem: Problem) -> int:
    n_rows, width = problem.rows.shape
    step = CLUSTER_OVERHEAD * (max(problem.counts) + 2) + n_rows * (width + len(problem.owners))
    return int(np.clip(WORK / (step * len(problem.counts) ** 2), MIN_RUNS, MAX_RUNS))

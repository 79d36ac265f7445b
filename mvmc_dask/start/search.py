"""The search: independent runs of guesses and moves, whose winners are crossed and then vote."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import cycle, islice, product

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.start.additive import COUPLING, Clusterings, Problem
from mvmc_dask.start.merit import merit_of
from mvmc_dask.start.moves import MOVES, Move, cross, halve, regroup
from mvmc_dask.start.seeds import first_guesses
from mvmc_dask.start.voting import vote

GUESSES = 10
LED_GUESSES = 3
MOVES_PER_CLUSTERING = 14
ROUNDS = 5
PARENTS = 4
PRESSURES = (0.0, 0.5, 3.0)  # toward independence; the merit decides among them
LOOSE_COUPLING, TIGHT_COUPLING = 0.4, 0.97
COUPLINGS = (LOOSE_COUPLING, COUPLING, TIGHT_COUPLING)
RELEASES = (0.5, 1.0, 2.0)
MIN_RUNS, MAX_RUNS = 2, 16
AGREEING_RUNS = 3
SAME_MERIT = 1e-3
# Work is counted, never timed, so that a seed gives the same answer on any machine.
USUAL_WORK = 8.4e7  # about a second
MAX_RUN_WORK = 5e8
SOLVE_SPEED = 300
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

    def improve(
        self, moves: Iterable[Move], total: int, parents: int, rng: np.random.Generator
    ) -> None:
        """Try moves on the best few candidates, and toward the end on the best alone."""
        h = len(self.problem.counts)
        pressures = [self.problem.aversion * each for each in PRESSURES]
        manners = list(product(COUPLINGS, pressures, RELEASES))
        for done, move in enumerate(islice(cycle(moves), total)):
            eligible = min(len(self.members), 1 + parents * (total - done) // total)
            found = self.clusterings(int(rng.integers(eligible)))
            rival = self.members[rng.integers(len(self.members))][1][rng.integers(h)]
            move(found, int(rng.integers(h)), rival, rng)
            self.add(found.refine(ROUNDS, *manners[rng.integers(len(manners))]))
        for pressure in pressures:
            self.add(self.clusterings().refine(3 * ROUNDS, pressure=pressure, release=1))
        self.add(self.clusterings().refine(3 * ROUNDS, TIGHT_COUPLING, release=1))


def search(
    problem: Problem, views: list[Array], rng: np.random.Generator, max_runs: int = MAX_RUNS
) -> Clusterings:
    """The clusterings of the highest merit found. It stops early when runs agree."""
    n_runs, n_guesses, n_moves = _effort(problem)
    guesses = first_guesses(problem, views, rng)
    winners: list[tuple[float, Array]] = []
    guessed = []
    for run in range(min(n_runs, max_runs)):
        pool = Pool(problem)
        for labels in islice(guesses, n_guesses):
            pool.add(Clusterings(problem, labels).refine(ROUNDS, release=1))
        if run == 1 and len(problem.counts) > 2:
            for found in islice(_led_guesses(problem, winners[0][1], rng), LED_GUESSES):
                pool.add(found.refine(ROUNDS, pressure=problem.aversion * PRESSURES[1], release=1))
        guessed.append(pool.members[0][0])
        pool.improve(MOVES, n_moves, PARENTS, rng)
        winners = sorted([*winners, pool.members[0]], key=lambda winner: -winner[0])
        bar = winners[0][0] - SAME_MERIT
        is_easy = len(guessed) > 1 and min(guessed) > bar  # no move has gained anything
        if is_easy or sum(merit > bar for merit, _ in winners) >= AGREEING_RUNS:
            return Pool(problem, winners).clusterings()
    final = Pool(problem, list(winners))
    final.improve((cross, cross, regroup, cross, halve), n_moves, len(winners), rng)
    return Clusterings(problem, vote([final.members[0], *winners], problem.counts))


def _led_guesses(
    problem: Problem, winner: Array, rng: np.random.Generator
) -> Iterator[Clusterings]:
    """The largest clustering at its best alone, with the others begun afresh around it.

    Many clusterings tend to share out the strongest grouping, and no one move gathers it again.
    """
    counts = np.array(problem.counts)
    leader, *others = np.argsort(-counts, kind="stable").tolist()
    alone = Pool(replace(problem, counts=[problem.counts[leader]]))
    for labels in winner[counts == counts[leader]].astype(np.intp):
        alone.add(Clusterings(alone.problem, labels[None]).refine(ROUNDS, release=1))
    alone.improve(MOVES, MOVES_PER_CLUSTERING, PARENTS, rng)
    while True:
        labels = rng.permuted(winner, axis=1).astype(np.intp)
        labels[leader] = alone.members[0][1][0]
        found = Clusterings(problem, labels)
        for k in others:
            regroup(found, k, labels[leader], rng)
        yield found


def _effort(problem: Problem) -> tuple[int, int, int]:
    """The runs, and the guesses and moves of each, that the problem's size allows."""
    (n_rows, width), n_effects, h = problem.rows.shape, len(problem.owners), len(problem.counts)
    step = CLUSTER_OVERHEAD * (max(problem.counts) + 2) + n_rows * (width + n_effects)
    move = h * (step + n_effects**3 / SOLVE_SPEED)
    n_moves = int(np.clip(MAX_RUN_WORK / move, len(MOVES), MOVES_PER_CLUSTERING * h))
    n_runs = int(np.clip(USUAL_WORK / (move * n_moves), MIN_RUNS, MAX_RUNS))
    return n_runs, GUESSES if n_moves >= MOVES_PER_CLUSTERING * h else GUESSES // 2, n_moves

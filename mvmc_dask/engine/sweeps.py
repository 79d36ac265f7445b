"""The sweeps over all rows: one task for each block, and one sum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.engine.blocks import Blocks
from mvmc_dask.engine.inputs import Inputs
from mvmc_dask.engine.scratch import Table
from mvmc_dask.graph import laplacian_of
from mvmc_dask.progress import log
from mvmc_dask.result import Groundwork
from mvmc_dask.solver import (
    Factorisation,
    Penalties,
    Readout,
    Rules,
    Solution,
    Step,
    Sums,
    first_solution,
    sweep_rows,
    sweep_tile,
    sweep_until_settled,
)
from mvmc_dask.tasks import sum_over_blocks


@dataclass(frozen=True)
class Seed:
    """The rows' state before the first sweep."""

    rows: Array  # those of the sample that have a starting label
    labels: Array
    readout: Readout | None  # for C and the other rows; None if there are none, and then C is 0

    def state(self, blocks: Blocks, block: int) -> tuple[Array, Array]:
        common, labels = (t.empty(len(blocks.layout.rows(block))) for t in blocks.state(0))
        common[:] = 0
        if self.readout is not None:
            for part, features, given in blocks.read_slabs(block):
                labels[part] = self.readout.labels(features, given)
                common[part] = self.readout.commonality(features, labels[part], given)
        homes, positions = blocks.layout.locate(self.rows)
        labels[positions[homes == block]] = self.labels[homes == block]
        return common, labels


def seed_from_sample(
    inputs: Inputs,
    groundwork: Groundwork,
    places: Array,
    labels: Array,
    penalties: Penalties,
    factorisation: Factorisation,
) -> tuple[Solution, Seed]:
    """Start all rows where the sweeps end on the labelled `places` of the sample.

    That saves most of the sweeps over all rows.
    """
    settings, counts = inputs.settings, groundwork.prepared.n_clusters
    labels = np.column_stack([_largest_first(column) for column in labels.T])
    features = groundwork.sample_features[places]
    given = None if groundwork.sample_given is None else groundwork.sample_given[places]
    if len(places) == inputs.layout.n_samples:
        solution = first_solution(features, labels, counts, penalties, given, factorisation)
        return solution, Seed(inputs.sample[places], labels, None)

    views = {name: rows[places] for name, rows in groundwork.sample_views.items()}
    graph = laplacian_of(views, settings.n_neighbors, settings.graph_rows)
    swept = sweep_rows(
        features, graph, labels, counts, penalties, given, factorisation=factorisation
    )
    readout = Readout.of(swept.solution, with_given=True)
    return swept.solution.restarted(), Seed(inputs.sample[places], swept.labels, readout)


def _largest_first(labels: Array) -> Array:
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


@dataclass(frozen=True)
class Sweeper:
    blocks: Blocks
    mean_degree: float
    seed: Seed | None  # None once the first sweep is kept

    def __call__(self, step: Step, read: int, write: int) -> Sums:
        for table in self.blocks.state(write):
            table.create()
        job = (self if read == 0 else replace(self, seed=None), step, read, write)
        sums: Sums = sum_over_blocks(_sweep_block, job, self.blocks.layout.n_blocks)
        return sums


def _sweep_block(job: tuple[Sweeper, Step, int, int], block: int) -> Sums:
    sweeper, step, read, write = job
    blocks = sweeper.blocks
    if sweeper.seed is None:
        common, labels = (blocks.read(table, block).copy() for table in blocks.state(read))
    else:
        common, labels = sweeper.seed.state(blocks, block)
    sums = []
    for tile in blocks.read_tiles(block, sweeper.mean_degree):
        rows = tile.positions
        common[rows], labels[rows], share = sweep_tile(
            step, tile.laplacian, tile.features, common[rows], labels[rows], tile.given
        )
        sums.append(share)
    for table, values in zip(blocks.state(write), (common, labels), strict=True):
        table.write(block, values)
    return reduce(add, sums)


def sweep(
    inputs: Inputs,
    groundwork: Groundwork,
    blocks: Blocks,
    rules: Rules,
    begin: Callable[[], tuple[Solution, Seed]],
) -> Solution:
    """Sweep until J settles, with a checkpoint after each sweep."""
    solution, seed = blocks.scratch.load("sweeps", Solution), None
    if solution is None or not solution.latest:
        solution, seed = begin()
    else:
        log.info("sweeps: resumed after sweep %d", len(solution.objective))
    sweeper = Sweeper(blocks, groundwork.mean_degree, seed)
    for after in sweep_until_settled(
        solution, rules, sweeper, inputs.settings.max_iter, inputs.settings.tol
    ):
        blocks.scratch.save("sweeps", after)
        kept = after.latest == after.attempts
        for table in blocks.state(solution.latest if kept else after.attempts):
            table.remove()
        if kept:
            log.info("sweep %d: J = %.6g", len(after.objective), after.objective[-1])
        else:
            log.info("sweep %d: undone", len(after.objective) + 1)
        solution = after
    return solution


def assign(blocks: Blocks, groundwork: Groundwork, solution: Solution) -> dict[str, Table]:
    """Label every row as `predict` would, as k-means ends by assigning rows to its last centres.

    A clustering that would lose a cluster by that keeps the labels of the last sweep.
    """
    h = blocks.n_clusterings
    tables = {
        "labels": blocks.scratch.table("labels", np.int32, h),
        "confidence": blocks.scratch.table("confidence", np.float32, h),
    }
    for table in tables.values():
        table.create()
    common, swept = blocks.state(solution.latest)
    readout = Readout.of(solution, with_given=True)
    job = (blocks, readout, groundwork.view_shares(readout), swept, tables)
    sizes = sum_over_blocks(_assign_block, (*job, []), blocks.layout.n_blocks)
    counts = solution.columns.n_clusters
    if emptied := [k for k in range(h) if sizes[k, : counts[k]].min() == 0]:
        sum_over_blocks(_assign_block, (*job, emptied), blocks.layout.n_blocks)
    return tables | {"commonality_factor": common}


def _assign_block(
    job: tuple[Blocks, Readout, Array, Table, dict[str, Table], list[int]], block: int
) -> Array:
    blocks, readout, view_shares, swept, tables, kept = job
    evidence = blocks.read(blocks.graph["has_view"], block) @ view_shares.T
    before = blocks.read(swept, block)
    labels, confidence = (table.empty(len(before)) for table in tables.values())
    for part, features, given in blocks.read_slabs(block):
        labels[part] = readout.labels(features, given)
        labels[part, kept] = before[part, kept]
        confidence[part] = readout.confidence(features, labels[part], evidence[part], given)
    for table, values in zip(tables.values(), (labels, confidence), strict=True):
        table.write(block, values)
    most = max(readout.columns.n_clusters)
    return np.array([np.bincount(column, minlength=most) for column in labels.T])

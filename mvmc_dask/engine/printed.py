"""From the graph to the final labels, for the models as the paper prints them."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.engine.blocks import Blocks
from mvmc_dask.engine.inputs import Inputs
from mvmc_dask.engine.moments import view_moments
from mvmc_dask.engine.relaxing import Rows, relax
from mvmc_dask.engine.solving import Solved, with_soft_features
from mvmc_dask.engine.sweeps import Seed, sweep
from mvmc_dask.result import Groundwork
from mvmc_dask.solver import (
    Columns,
    FeatureSide,
    Relaxed,
    first_solution,
    group_means,
    largest_entry,
)
from mvmc_dask.variants import PrintedRules
from mvmc_dask.variants.consensus import consensus_count


def solve_printed(inputs: Inputs, groundwork: Groundwork, blocks: Blocks) -> Solved:
    """Under the preset the sample is all rows, and they form one block."""
    settings, counts = inputs.settings, groundwork.prepared.n_clusters
    n, columns = blocks.layout.n_samples, Columns(blocks.rank, counts)
    moments = view_moments(inputs, groundwork, blocks)
    if settings.n_feature_clusters is None:
        # ‖VVᵀ − B Rᵀ‖² is ‖F − R G‖²/n, for B = V Gᵀ/√n.
        factors = [Relaxed(np.eye(blocks.rank) / np.sqrt(n))] * len(counts)
    else:
        rng, factors = np.random.default_rng([settings.seed, 2]), []
        for k, each in enumerate(moments.values()):
            count = settings.n_feature_clusters[k]
            width = count or consensus_count(each.uncentred, counts[k], settings.seed)
            factors.append(Relaxed(each.uncentred.T, rng.random((len(each.uncentred), width))))
    total = n * sum(float(np.sum(factor.data**2)) for factor in factors)
    table, factors, explained = relax(Rows(blocks, columns, None), factors, settings.max_iter, 1)

    memberships = blocks.read(table, 0)
    labels = np.column_stack([largest_entry(memberships[:, part]) for part in columns.clusters])
    rules = PrintedRules(settings.penalties, n, total - explained[-1])
    features = groundwork.sample_features[np.argsort(inputs.sample)]
    first = rules.begin(first_solution(features, labels, counts, settings.penalties))
    at_rest = rules.value(first, 0.0) - rules.fit_term
    solution = sweep(
        inputs, groundwork, blocks, rules, lambda: (first, Seed(np.arange(n), labels, None))
    )

    history = [total - each + at_rest for each in explained]
    solution = replace(solution, objective=history + solution.objective)

    sides = [
        None if soft.feature_memberships is None else _side(name, soft, solution.cluster_means(k))
        for k, (name, soft) in enumerate(zip(cycle(moments), factors, strict=False))
    ]
    common, swept = blocks.state(solution.latest)
    confidence = blocks.scratch.table("confidence", np.float32, len(counts))
    confidence.create()
    shares = [memberships[:, part] for part in columns.clusters]
    confidence.write(
        0,
        np.column_stack(
            [
                each[np.arange(n), labels[:, k]] / each.sum(axis=1).clip(1e-300)
                for k, each in enumerate(shares)
            ]
        ),
    )
    tables = {
        "labels": swept,
        "confidence": confidence,
        "commonality_factor": common,
        "memberships": table,
    }
    residual = max(each.residual for each in moments.values())
    return Solved(with_soft_features(solution, sides, factors), tables, residual)


def _side(view: str, soft: Relaxed, cluster_means: Array) -> FeatureSide:
    """Feature labels by the largest entry, with the view's means in the blocks that they make."""
    assert soft.feature_memberships is not None
    labels = largest_entry(soft.feature_memberships)
    profiles = (cluster_means[:, : len(soft.data)] @ soft.data).T
    return FeatureSide(view, labels, group_means(profiles, labels), np.zeros(len(labels)))

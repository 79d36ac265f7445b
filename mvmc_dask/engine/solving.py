"""From the graph to the final labels, for MVMC and MVMCC."""

from dataclasses import dataclass, replace

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.basis import ViewBasis
from mvmc_dask.engine.blocks import Blocks
from mvmc_dask.engine.inputs import Inputs
from mvmc_dask.engine.moments import view_moments
from mvmc_dask.engine.relaxing import Rows, relax
from mvmc_dask.engine.scratch import Table
from mvmc_dask.engine.sweeps import Seed, assign, seed_from_sample, sweep
from mvmc_dask.result import Groundwork
from mvmc_dask.solver import (
    Centres,
    FeatureSide,
    PenalisedRules,
    Relaxed,
    Solution,
    softened,
)
from mvmc_dask.start import Prepared
from mvmc_dask.variants import Checkerboards, RawBasis, start_co

SOFT_PASSES = 10
SOFT_STEPS = 5  # on the rows, in each pass


@dataclass(frozen=True)
class Solved:
    solution: Solution
    tables: dict[str, Table]  # by their names in the result
    residual: float | None = None  # of the printed model's constraint


def solve(inputs: Inputs, groundwork: Groundwork, blocks: Blocks) -> Solved:
    settings, prepared = inputs.settings, groundwork.prepared
    subspaces = prepared.subspaces if isinstance(prepared, Prepared) else None
    factorisation: Centres | Checkerboards = Centres(subspaces)
    penalties = settings.penalties
    if settings.n_feature_clusters is not None:
        moments = view_moments(inputs, groundwork, blocks)
        factorisation = Checkerboards.of(
            groundwork.sample_features,
            groundwork.sample_views,
            {name: each.centred for name, each in moments.items()},
            next(iter(moments.values())).whitening,
            [_levels(basis) for basis in groundwork.bases.values()],
            settings.n_feature_clusters,
            settings.seed,
        )
        # Each view's clustering is pushed by all the others, so the push is shared among them.
        penalties = replace(penalties, lambda1=penalties.lambda1 / max(len(moments) - 1, 1))

    def begin() -> tuple[Solution, Seed]:
        if isinstance(prepared, Prepared):
            start = prepared.rows, prepared.labels
        else:
            views = list(groundwork.sample_views.values())
            start = start_co(views, prepared.n_clusters, groundwork.sample_given, settings.seed)
        return seed_from_sample(inputs, groundwork, *start, penalties, factorisation)

    solution = sweep(inputs, groundwork, blocks, PenalisedRules(factorisation), begin)
    tables = assign(blocks, groundwork, solution)
    if not settings.memberships:
        return Solved(solution, tables)

    columns, factors = solution.columns, []
    for k, fit in enumerate(solution.fits):
        data = columns.pick(columns.common) + solution.maps[k]
        if isinstance(factorisation, Checkerboards) and fit.features is not None:
            data = data @ factorisation.loadings[k].T * factorisation.norms[k]
            factors.append(
                Relaxed(data, softened(fit.features.labels, len(fit.features.block_means)))
            )
        else:
            factors.append(Relaxed(data))
    rows = Rows(blocks, columns, (tables["commonality_factor"], tables["labels"]))
    tables["memberships"], factors, _ = relax(rows, factors, SOFT_PASSES, SOFT_STEPS)
    sides = [fit.features for fit in solution.fits]
    return Solved(with_soft_features(solution, sides, factors), tables)


def _levels(basis: ViewBasis | RawBasis) -> Array:
    """The feature means that a dense view's scaling takes away, in scaled units."""
    if isinstance(basis, RawBasis) or basis.scaling.sparse:
        return np.zeros(len(basis.loadings))
    return basis.scaling.centre * basis.scaling.factor


def with_soft_features(
    solution: Solution, sides: list[FeatureSide | None], factors: list[Relaxed]
) -> Solution:
    fits = [
        fit
        if side is None
        else replace(
            fit, features=replace(side, memberships=soft.feature_memberships, blocks=soft.blocks)
        )
        for fit, side, soft in zip(solution.fits, sides, factors, strict=True)
    ]
    return replace(solution, fits=fits)

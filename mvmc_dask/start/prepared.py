"""What is learnt from the sample before the sweeps: F, and the labels to start from."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import triu

from mvmc_dask.arrays import Array
from mvmc_dask.basis import ViewBasis
from mvmc_dask.basis.rows import row_keys, surplus_repeats
from mvmc_dask.basis.spectrum import whitened
from mvmc_dask.errors import InputError
from mvmc_dask.graph import laplacian_of
from mvmc_dask.solver import Penalties
from mvmc_dask.start.additive import Clusterings, Edges, Problem, solve
from mvmc_dask.start.confounded import recover_confounded, settle_borders
from mvmc_dask.start.copies import unite_copies
from mvmc_dask.start.counts import choose_counts
from mvmc_dask.start.embedding import Embedding, join
from mvmc_dask.start.merit import merit_of
from mvmc_dask.start.screening import screen
from mvmc_dask.start.search import ROUNDS, TIGHT_COUPLING, search
from mvmc_dask.start.shaping import shape
from mvmc_dask.start.spare import admit_rare_clusters, share_traits

SEARCH_ROWS = 2048
ROWS_PER_CLUSTER = 30
FEW_DISTINCT_ROWS = 20
MAX_AVERSION = 15.0  # beyond it, the tolls drown the data and nothing more is gained
MAX_SHARING_AVERSION = 10.0  # from here on, not even a clear trait may stand in two clusterings


@dataclass(frozen=True)
class Prepared:
    embedding: Embedding
    n_clusters: list[int]
    notes: list[str]
    lambda1: float
    rows: Array  # of the sample: all, but for the copies of a row that floods it
    labels: Array  # rows × clusterings
    subspaces: Array  # for each clustering, the projector onto its own directions of F


def prepare(
    bases: dict[str, ViewBasis],
    scores: dict[str, Array],
    n_clusters: list[int | None] | None,
    *,
    given: Array | None,
    view_weights: dict[str, float] | None,
    seed: int,
    lambda1: float = Penalties.lambda1,
) -> Prepared:
    """Join the views, search the sample for clusterings, and shape F around them.

    `scores` holds each view's scores of the same rows, in random order.
    """
    keys = _row_keys(*scores.values())
    rows = _rows_to_use(keys)
    scores = {name: each[rows].astype(np.float64, copy=False) for name, each in scores.items()}
    given = None if given is None else given[rows]
    weights, notes = screen(bases, scores, view_weights)
    if len(weights) < len(scores):
        scores = {name: scores[name] for name in weights}
        keys = _row_keys(*scores.values())
    if n_clusters is None or None in n_clusters:
        counts, doubts = choose_counts(
            bases, scores, n_clusters, given=given, view_weights=weights, seed=seed
        )
        notes += doubts
    else:
        counts = [count for count in n_clusters if count is not None]
    if (distinct := len(np.unique(keys))) < max(counts):
        raise InputError(
            f"{max(counts)} clusters were asked for, but the views hold only {distinct} distinct "
            "rows. Ask for fewer clusters."
        )

    known = np.empty((len(rows), 0)) if given is None else whitened(given)
    embedding = join(scores, weights, sum(counts) - len(counts) + known.shape[1])
    problem = Problem(
        embedding.features(scores), counts, known, min(lambda1 / Penalties.lambda1, MAX_AVERSION)
    )
    size = max(SEARCH_ROWS, ROWS_PER_CLUSTER * max(counts))
    views = embedding.view_features({name: each[:size] for name, each in scores.items()})
    found = _search_head(problem, views, weights, seed)
    embedding, found = _redraw_borders(embedding, scores, found)
    if problem.aversion < MAX_SHARING_AVERSION:
        found = share_traits(settle_borders(found))
    if rare := admit_rare_clusters(found):
        notes.append(f"Small, far groups of samples that were given a cluster each: {rare}.")
    unite_copies(found, _row_keys(*scores.values(), known))
    notes += [
        f"View {name!r} falls into curved pieces, which were added as features."
        for name, view in embedding.views.items()
        if view.pieces is not None
    ]
    axes, subspaces = shape(found)
    labels = found.labels.T.astype(np.int32)
    return Prepared(embedding.followed_by(axes), counts, notes, lambda1, rows, labels, subspaces)


def _row_keys(*parts: Array) -> Array:
    return row_keys(np.hstack([each.astype(np.float32) for each in parts]))


def _rows_to_use(keys: Array) -> Array:
    """All rows but the copies of one that floods them. If few are distinct, those come first."""
    first = np.unique(keys, return_index=True)[1]
    if len(first) <= FEW_DISTINCT_ROWS:
        return np.argsort(~np.isin(np.arange(len(keys)), first), kind="stable")
    return np.flatnonzero(~surplus_repeats(keys))


def _search_head(
    whole: Problem, views: dict[str, Array], weights: dict[str, float], seed: int
) -> Clusterings:
    """Search the first rows, whose features `views` holds, and carry the result to the rest."""
    size = len(next(iter(views.values())))
    rows = whole.rows - whole.rows[:size].mean(axis=0)
    total = rows[:size].T @ rows[:size] / size + whole.ridge
    rows = rows @ np.linalg.inv(np.linalg.cholesky(total)).T
    given = whitened(whole.given[:size])
    graphs = tuple(_edges(view, weights[name]) for name, view in views.items())
    head = replace(whole, rows=rows[:size], given=given, graphs=graphs)
    weighted = [weights[name] * view for name, view in views.items()]
    rng = np.random.default_rng(seed)
    found = search(head, weighted, rng)
    if whole.aversion < MAX_SHARING_AVERSION:
        found = recover_confounded(found, weighted, rng)
    if size == len(rows):
        return Clusterings(whole, found.labels)

    labels = np.empty((len(whole.counts), len(rows)), np.intp)
    for k in range(len(labels)):
        centres, noise, _ = found.discriminant(k, coupling=0.0)
        slopes = solve(noise, centres.T)
        labels[k] = (rows @ slopes - 0.5 * (centres.T * slopes).sum(axis=0)).argmax(axis=1)
    labels[:, :size] = found.labels
    return Clusterings(whole, labels).refine(ROUNDS)


def _redraw_borders(
    embedding: Embedding, scores: dict[str, Array], found: Clusterings
) -> tuple[Embedding, Clusterings]:
    """Drawing rows in tames uneven spreads, but bends the borders of even, touching clusters."""
    rivals = []
    for space in embedding.sharpened(scores):
        problem = replace(found.problem, rows=space.features(scores))
        refined = Clusterings(problem, found.labels).refine(3 * ROUNDS, TIGHT_COUPLING)
        rivals += [(space, Clusterings(problem, found.labels)), (space, refined)]
    return max(rivals, key=lambda rival: merit_of(rival[1]))


def _edges(view: Array, weight: float) -> Edges:
    upper = triu(laplacian_of({"view": view}), 1).tocoo()
    shares = upper.data / (upper.sum() or 1)
    return Edges(upper.row.astype(np.intp), upper.col.astype(np.intp), shares, weight)

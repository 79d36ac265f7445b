"""What is learnt from the sample before the sweeps: F, and the labels to start from."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import triu

from mvmc_dask.arrays import Array
from mvmc_dask.basis import ViewBasis
from mvmc_dask.basis.rows import row_keys, surplus_repeats
from mvmc_dask.basis.spectrum import leading_eigenpairs
from mvmc_dask.graph import laplacian_of
from mvmc_dask.solver import Penalties
from mvmc_dask.start.additive import Clusterings, Edges, Problem, solve
from mvmc_dask.start.counts import choose_counts
from mvmc_dask.start.embedding import Embedding, join
from mvmc_dask.start.rare import admit_rare_clusters
from mvmc_dask.start.screening import screen
from mvmc_dask.start.search import search
from mvmc_dask.start.shaping import shape

SEARCH_ROWS = 2048
ROWS_PER_CLUSTER = 30


@dataclass(frozen=True)
class Prepared:
    embedding: Embedding
    n_clusters: list[int]
    notes: list[str]
    rows: Array  # of the sample
    labels: Array  # (rows, h)
    to_search: Array  # F -> its part of the search space


def prepare(
    bases: dict[str, ViewBasis],
    scores: dict[str, Array],
    n_clusters: list[int | None] | None,
    *,
    given: Array | None,
    view_weights: dict[str, float] | None,
    seed: int,
) -> Prepared:
    """Join the views, search the sample for clusterings, and shape F around them.

    `scores` holds each view's scores of the same rows, in random order.
    """
    keys = sum(row_keys(np.nan_to_num(each[:, :4])) for each in scores.values())
    rows = np.flatnonzero(~surplus_repeats(np.asarray(keys)))
    scores = {name: each[rows].astype(np.float64, copy=False) for name, each in scores.items()}
    given = None if given is None else given[rows]
    weights, notes = screen(bases, scores, view_weights)
    scores = {name: scores[name] for name in weights}
    if n_clusters is None or None in n_clusters:
        counts = choose_counts(
            bases, scores, n_clusters, given=given, view_weights=weights, seed=seed
        )
    else:
        counts = [count for count in n_clusters if count is not None]

    known = _white(np.empty((len(rows), 0)) if given is None else given)
    embedding = join(scores, weights, max(sum(counts) - len(counts) + known.shape[1], 1))
    whole = Problem(embedding.features(scores), counts, known)
    size = max(SEARCH_ROWS, ROWS_PER_CLUSTER * max(counts))
    views = embedding.view_features({name: each[:size] for name, each in scores.items()})
    head = whole.rows[:size] - whole.rows[:size].mean(axis=0)
    part = Problem(head, counts, _white(known[:size]), _edges(views, weights))
    weighted = [weights[name] * view for name, view in views.items()]
    found = _carried(Clusterings(part, search(part, weighted, np.random.default_rng(seed))), whole)
    if rare := admit_rare_clusters(found):
        notes.append(f"Small, far groups of samples were given clusters of their own: {rare}.")
    notes += [
        f"View {name!r} falls into curved pieces, which were added as features."
        for name, view in embedding.views.items()
        if view.pieces is not None
    ]
    axes = shape(found)
    to_search = np.linalg.inv(np.linalg.qr(axes, mode="r"))
    labels = found.labels.T.astype(np.int32)
    return Prepared(embedding.followed_by(axes), counts, notes, rows, labels, to_search)


def choose_start(
    prepared: Prepared, features: Array, penalties: Penalties, seed: int
) -> tuple[Array, Array]:
    """Rows of the sample, and their starting labels."""
    return prepared.rows, prepared.labels


def _white(columns: Array) -> Array:
    centred = columns - columns.mean(axis=0)
    values, vectors = leading_eigenpairs(centred.T @ centred / len(centred), centred.shape[1])
    return centred @ (vectors / np.sqrt(values))


def _edges(views: dict[str, Array], weights: dict[str, float]) -> Edges:
    graph = sum(weights[name] * laplacian_of({name: view}) for name, view in views.items())
    upper = triu(graph, 1).tocoo()
    return Edges(upper.row.astype(np.intp), upper.col.astype(np.intp), upper.data / upper.sum())


def _carried(found: Clusterings, whole: Problem) -> Clusterings:
    size = found.labels.shape[1]
    labels = np.empty((len(whole.counts), len(whole.rows)), np.intp)
    for k in range(len(labels)):
        centres, noise, _ = found.discriminant(k, coupling=0.0)
        slopes = solve(noise, centres.T)
        labels[k] = (whole.rows @ slopes - 0.5 * (centres.T * slopes).sum(axis=0)).argmax(axis=1)
    labels[:, :size] = found.labels
    carried = Clusterings(whole, labels)
    return carried.refine(5) if size < len(whole.rows) else carried

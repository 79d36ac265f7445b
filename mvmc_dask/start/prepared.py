"""What is learnt from the sample before the sweeps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cluster import KMeans

from mvmc_dask.arrays import Array
from mvmc_dask.basis import ViewBasis
from mvmc_dask.errors import InputError
from mvmc_dask.start.embedding import Embedding, join

SEARCH_ROWS = 3000


@dataclass(frozen=True)
class Prepared:
    embedding: Embedding
    n_clusters: list[int]
    notes: list[str]
    labels: Array  # of the first rows of the sample


def prepare(
    bases: dict[str, ViewBasis],
    scores: dict[str, Array],
    n_clusters: list[int | None] | None,
    *,
    given: Array | None,
    view_weights: dict[str, float] | None,
    seed: int,
) -> Prepared:
    """Join the views and search the sample for clusterings."""
    if n_clusters is None or None in n_clusters:
        from mvmc_dask.start.counts import choose_counts

        n_clusters = list(
            choose_counts(
                bases, scores, n_clusters, given=given, view_weights=view_weights, seed=seed
            )
        )
    counts = [count for count in n_clusters if count is not None]
    embedding = join(scores, sum(counts) - len(counts), view_weights)
    rows = embedding.features(scores)[:SEARCH_ROWS]
    distinct = len(np.unique(rows, axis=0))
    if distinct < max(counts):
        raise InputError(
            f"{max(counts)} clusters were asked for, but the views hold only {distinct} distinct "
            "rows. Ask for fewer clusters."
        )
    rng = np.random.default_rng(seed)
    pool = [_backfitted(rows, counts, rng) for _ in range(6)]
    return Prepared(embedding, counts, [], min(pool, key=lambda found: found[0])[1])


def choose_start(
    prepared: Prepared, features: Array, penalties: Any, seed: int
) -> tuple[Array, Array]:
    """Rows of the sample, and their starting labels."""
    return np.arange(len(prepared.labels)), prepared.labels


def _backfitted(rows: Array, counts: list[int], rng: np.random.Generator) -> tuple[float, Array]:
    fits = np.zeros((len(counts), *rows.shape))
    labels = np.zeros((len(rows), len(counts)), np.int64)
    for k in np.tile(rng.permutation(len(counts)), 2):
        rest = rows - 0.75 * (fits.sum(axis=0) - fits[k])
        model = KMeans(counts[k], n_init=1, random_state=int(rng.integers(2**31))).fit(rest)
        labels[:, k], fits[k] = model.labels_, model.cluster_centers_[model.labels_]
    cost = 0.75 * np.sum((rows - fits.sum(axis=0)) ** 2) + 0.25 * np.sum((rows - fits) ** 2)
    return float(cost), labels

"""MVMCC's embedding and start: each view has a clustering, and a target, of its own."""

import numpy as np
from sklearn.cluster import KMeans

from mvmc_dask.arrays import Array
from mvmc_dask.basis import ViewBasis, directions_needed
from mvmc_dask.basis.spectrum import spectrum
from mvmc_dask.errors import InputError
from mvmc_dask.start.counts import choose_counts
from mvmc_dask.variants.linear import LinearEmbedding, PlainStart

FLOOR_INDEX = 3.5  # times r_v − 1: the direction whose variance is taken for the noise
NEGLIGIBLE = 1e-8
START_ROWS = 4096
RESTARTS = 8
SHARED = 0.75  # how much of what the other clusterings explain is taken out of a view's start


def co_directions(n_clusters: list[int | None]) -> int:
    """How many scores to keep for each view."""
    return max(directions_needed([count, count], 0) for count in n_clusters)


def prepare_co(
    bases: dict[str, ViewBasis],
    scores: dict[str, Array],
    n_clusters: list[int | None],
    given: Array | None,
    seed: int,
) -> PlainStart:
    """Denoise each view, and let F span all of them."""
    centres, maps, counts, notes = {}, {}, [], []
    for (name, rows), count in zip(scores.items(), n_clusters, strict=True):
        present = rows[~np.isnan(rows).any(axis=1)]
        distinct = len(np.unique(present, axis=0)) if present.size else 1
        if distinct < (count or 2):
            raise InputError(
                f"The view {name!r} holds only {distinct} distinct row(s), too few for "
                f"{count or 2} clusters. Leave it out, or ask for fewer."
            )
        if count is None:
            (count,), doubts = choose_counts(
                {name: bases[name]}, {name: rows}, [None], given=given, view_weights=None, seed=seed
            )
            notes += [f"{name}: {doubt}" for doubt in doubts]
        centres[name] = present.mean(axis=0)
        values, vectors = spectrum(present)
        index = round(FLOOR_INDEX * (count - 1))
        floor = values[index] if index < len(values) else values[-1] / 4
        floor = min(floor, values[0] / 1.1)  # a flat spectrum must leave something
        above = values > floor * (1 + NEGLIGIBLE)
        maps[name] = vectors[:, above] * np.sqrt((1 - floor / values[above]) / values[above])
        counts.append(count)
    parts = LinearEmbedding(centres, maps, np.empty(0)).view_features(scores)
    values, vectors = spectrum(np.hstack(list(parts.values())))
    return PlainStart(LinearEmbedding(centres, maps, vectors / np.sqrt(values[0])), counts, notes)


def start_co(
    views: list[Array], n_clusters: list[int], given: Array | None, seed: int
) -> tuple[Array, Array]:
    """Rows of the sample and their labels: k-means in each view, on what the others leave of it."""
    enough = all(
        len(np.unique(rows[:START_ROWS], axis=0)) >= count
        for rows, count in zip(views, n_clusters, strict=True)
    )
    places = np.arange(len(views[0]))[: START_ROWS if enough else None]
    known = [np.ones((len(places), 1)) if given is None else given[places]]
    indicators: dict[int, Array] = {}
    labels = np.empty((len(places), len(views)), np.int32)
    for k in [*range(len(views))] * min(len(views), 2):
        rows = views[k][places]
        others = np.hstack(known + [each for other, each in indicators.items() if other != k])
        rest = rows - SHARED * others @ np.linalg.lstsq(others, rows, rcond=None)[0]
        labels[:, k] = KMeans(n_clusters[k], n_init=RESTARTS, random_state=seed).fit(rest).labels_
        indicators[k] = np.eye(n_clusters[k])[labels[:, k]]
    return places, labels

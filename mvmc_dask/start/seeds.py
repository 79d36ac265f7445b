"""First guesses at the clusterings. Each kind succeeds on different data."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.basis.spectrum import whitened
from mvmc_dask.start.additive import Clusterings, Problem
from mvmc_dask.start.embedding import usual_width
from mvmc_dask.start.kmeans import kmeans, within_clusters

ICA_STEPS = 15
ROUNDS = 5


def first_guesses(
    problem: Problem, views: list[Array], rng: np.random.Generator
) -> Iterator[Array]:
    """Labels (h, n) without end. `views` holds each view's features of the problem's rows."""
    counts, given = problem.counts, problem.given
    rank = max(sum(counts) - len(counts), 1)

    def unexplained(rows: Array) -> Array:
        rows = rows - rows.mean(axis=0)
        return rows - given @ (given.T @ rows / len(rows))

    def settled(space: Array, labels: Array) -> Array:
        plain = Problem(space, counts, given[:, :0])
        return Clusterings(plain, labels).refine(ROUNDS, euclidean=True).labels

    views = [unexplained(view) for view in views]
    joint = _principal(np.hstack(views), 4 * rank + 4)
    leading = _principal(unexplained(problem.rows), 2 * rank + 4)
    white = leading[:, : rank + 1] / np.maximum(leading[:, : rank + 1].std(axis=0), 1e-9)
    angles = leading / np.maximum(np.linalg.norm(leading, axis=1, keepdims=True), 1e-9)
    crowded = problem.rows.shape[1] > usual_width(rank + given.shape[1])
    while True:
        if crowded:  # the leading directions may hold nothing but Gaussian nuisance
            lumpy = _lumpiest(whitened(unexplained(problem.rows)), rank, rng)
            yield settled(lumpy, _from_components(lumpy, counts, rng))
        for space in (joint, white, angles - angles.mean(axis=0)):
            yield settled(space, _in_turn([space], counts, rng))
        yield settled(white, _from_components(white[:, :rank], counts, rng))
        yield _in_turn([views[v] for v in rng.permutation(len(views))], counts, rng)


def _principal(rows: Array, count: int) -> Array:
    return rows @ np.linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :count]


def _in_turn(spaces: list[Array], counts: list[int], rng: np.random.Generator) -> Array:
    """In random order, k-means on what the earlier clusterings leave of the next space."""
    labels = np.zeros((len(counts), len(spaces[0])), np.intp)
    spaces = spaces[: len(counts)]
    for k, place in zip(rng.permutation(len(counts)), cycle(range(len(spaces)))):
        labels[k] = kmeans(spaces[place], counts[k], rng)
        spaces = [within_clusters(space, labels[k], counts[k]) for space in spaces]
    return labels


def _from_components(white: Array, counts: list[int], rng: np.random.Generator) -> Array:
    """k-means in groups of independent components."""
    sources = _independent_components(white, rng)
    groups = _dependent_groups(sources, counts, rng)
    return np.array(
        [
            kmeans(sources[:, groups == k] if k in groups else sources, count, rng)
            for k, count in enumerate(counts)
        ]
    )


def _lumpiest(white: Array, count: int, rng: np.random.Generator) -> Array:
    """The independent components that come nearest to taking two values."""
    sources = _independent_components(white, rng)
    squares = sources * sources
    excess = (squares * squares).mean(axis=0) - (squares * sources).mean(axis=0) ** 2
    return sources[:, np.argsort(excess)[:count]]


def _independent_components(white: Array, rng: np.random.Generator) -> Array:
    """A few steps of symmetric FastICA with the cubic contrast. They need not converge."""
    rotation = np.linalg.qr(rng.standard_normal((white.shape[1],) * 2))[0]
    for _ in range(ICA_STEPS):
        sources = white @ rotation
        step = white.T @ (sources * sources * sources) / len(white) - 3 * rotation
        left, _, right = np.linalg.svd(step)
        rotation = left @ right
    return white @ rotation


def _dependent_groups(sources: Array, counts: list[int], rng: np.random.Generator) -> Array:
    """Deal r_k − 1 components to clustering k, then swap until dependent ones sit together."""
    n_rows, width = sources.shape
    squares = sources**2 - 1
    squares /= np.maximum(squares.std(axis=0), 1e-9)
    mixed = (squares.T @ sources / n_rows) ** 2
    dependence = (squares.T @ squares / n_rows) ** 2 + mixed + mixed.T
    np.fill_diagonal(dependence, 0)
    places = np.repeat(np.arange(len(counts)), np.maximum(np.subtract(counts, 1), 0))
    groups = np.resize(rng.permutation(places), width)
    for _ in range(4 * width):
        ties = dependence @ (groups[:, None] == groups)
        gain = ties - ties.diagonal()[:, None]
        gain = gain + gain.T - 2 * dependence
        i, j = np.unravel_index(gain.argmax(), gain.shape)
        if gain[i, j] < 1e-9:
            break
        groups[[i, j]] = groups[[j, i]]
    return groups

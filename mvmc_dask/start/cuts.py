"""Search for flat cuts that run through a gap between the rows."""

import numpy as np
from scipy.special import entr

from mvmc_dask.arrays import Array
from mvmc_dask.basis.spectrum import leading_eigenpairs
from mvmc_dask.start.discriminant import Gap

ROWS_PER_DIRECTION = 8  # with fewer, some cut finds a gap in any cloud
MIN_SIZE = 5  # rows in a cluster
MIN_GAP = 0.15
MIN_Z = 2.5
PURSUIT_STEPS = 10
CUT_STEPS = 4


def price_of_cluster(n_rows: int, width: int) -> float:
    """The nats, for each row, that describe one more centre, its share and its place."""
    return float((width + 2) / 2 * np.log(n_rows) / n_rows)


def find_cuts(rows: Array, n_starts: int, rng: np.random.Generator) -> list[Array]:
    """Distinct cuts that shorten the rows' description, best first, as masks of the small side."""
    n_rows = len(rows)
    if n_rows < 2 * MIN_SIZE:
        return []
    rows = rows - rows.mean(axis=0)
    values, vectors = leading_eigenpairs(rows.T @ rows / n_rows, n_rows // ROWS_PER_DIRECTION)
    if not len(values):
        return []
    white = (rows @ (vectors / np.sqrt(values))).astype(np.float32)
    directions = _pursue(white, values / values[0], n_starts, rng)
    for _ in range(CUT_STEPS):
        positions = directions @ white.T
        places, gains = _best_places(positions)
        sides = positions > places[:, None]
        directions = _unit(sides.astype(np.float32) @ white)

    cuts: list[Array] = []
    for i in np.argsort(-gains)[: np.sum(gains > price_of_cluster(n_rows, len(values)))]:
        side = sides[i] if sides[i].mean() <= 0.5 else ~sides[i]
        if not side.any() or any(_nearly_equal(side, cut) for cut in cuts):
            continue
        # Cutting off a heavy tail shortens the description too, but crosses no gap.
        gap = Gap.of([np.abs(positions[i, side] - places[i])])
        if gap.size >= MIN_GAP and gap.z >= MIN_Z:
            cuts.append(side)
    return cuts


def _pursue(white: Array, variances: Array, n_starts: int, rng: np.random.Generator) -> Array:
    """Directions of far from Gaussian shape, by FastICA's fixed-point steps from random rows."""
    starts = white[rng.integers(len(white), size=n_starts)]
    starts[::2] *= variances  # half of them lean to the strong directions
    lopsided, two_peaked = np.array_split(_unit(starts), 2)
    for _ in range(PURSUIT_STEPS):
        tail = np.clip(lopsided @ white.T, 0, 5)  # the cap keeps outliers from taking over
        lopsided = _unit(tail**2 @ white - 2 * tail.sum(axis=1, keepdims=True) * lopsided)
        bent = np.tanh(two_peaked @ white.T)
        two_peaked = _unit(bent @ white - np.sum(1 - bent**2, axis=1, keepdims=True) * two_peaked)
    axes = np.eye(white.shape[1], dtype=np.float32)[: n_starts // 4]
    return np.vstack([lopsided, two_peaked, axes])


def _best_places(positions: Array) -> tuple[Array, Array]:
    """For each line of standardised positions: where to cut, and the nats that this saves a row.

    A cut narrows the spread, at the cost of a label. For a uniform spread the two cancel.
    """
    n_rows = positions.shape[1]
    ordered = np.sort(positions, axis=1)
    below = np.arange(MIN_SIZE, n_rows - MIN_SIZE + 1)
    share = (below / n_rows).astype(np.float32)
    sums = np.cumsum(ordered, axis=1)[:, MIN_SIZE - 1 : n_rows - MIN_SIZE] / n_rows
    within = np.maximum(1 - sums**2 / (share * (1 - share)), 1e-4)
    gains = -np.log(within) / 2 - (entr(share) + entr(1 - share))
    lines, best = np.arange(len(ordered)), gains.argmax(axis=1)
    places = (ordered[lines, below[best] - 1] + ordered[lines, below[best]]) / 2
    return places, gains[lines, best]


def _nearly_equal(side: Array, other: Array) -> bool:
    differing = np.count_nonzero(side != other)
    return bool(min(differing, len(side) - differing) < 0.2 * side.sum())


def _unit(directions: Array) -> Array:
    return directions / np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-12)

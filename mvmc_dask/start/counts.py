"""Choose the number of clusterings, and of clusters in each, from a sample of rows."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from mvmc_dask.arrays import Array
from mvmc_dask.basis import ViewBasis
from mvmc_dask.basis.spectrum import leading_eigenpairs
from mvmc_dask.progress import log
from mvmc_dask.start.cuts import ROWS_PER_DIRECTION
from mvmc_dask.start.groupings import Rows, effects, find_groupings, residuals

MAX_ROWS = 3000
ENOUGH_ROWS = 300
NARROW = 16  # scores; so few show no noise floor
MIN_WIDTH, MAX_WIDTH = 8, 64
MIN_WEIGHT = 0.3  # of a joint direction, where one that is clear in a single view has 1
SEARCHES = 5
MIN_MINORITY = 0.05  # the share of rows outside a grouping's largest cluster
COLLINEAR = 0.03  # the spread of centres across their line, over the spread along it
BLENDED_COUNTS = range(2, 13)
SILHOUETTE_ROWS = 1000
NEARLY_BEST = 0.85
OVER_GAUSSIAN = 1.5
FALLBACK = 2


def choose_counts(
    bases: dict[str, ViewBasis],
    scores: dict[str, Array],
    n_clusters: list[int | None] | None,
    *,
    given: Array | None,
    view_weights: dict[str, float] | None,
    seed: int,
) -> tuple[list[int], list[str]]:
    """The clusters of each clustering, strongest first; or `n_clusters` with each None filled in.

    The scores are of rows in random order. What `given` explains of them is left out. Doubts
    about the counts are logged, and returned as notes.
    """
    rows = _embed(bases, scores, given, view_weights or {})
    rng = np.random.default_rng(seed)
    found, doubts = _vote(rows, rng) if rows else [], []
    if rows and not found and (found := _count_blended(rows.joint, rng)):
        doubts.append(
            f"No gaps between clusters were found, so the count of {found[0]} is a rough guess."
        )
    wanted = n_clusters or [None] * max(len(found), 1)
    fixed = [count for count in wanted if count is not None]
    # A count that the user set stands for the grouping that comes nearest to it.
    _, claimed = linear_sum_assignment(np.abs(np.subtract.outer(fixed, found)))
    free = [count for k, count in enumerate(found) if k not in claimed]
    if (unknown := len(wanted) - len(fixed) - len(free)) > 0:
        doubts.append(
            f"The data suggest no count for {unknown} of the clusterings, so {FALLBACK} is used. "
            "Set the counts if you know them."
        )
    for doubt in doubts:
        log.warning(doubt)
    remaining = iter(free)
    return [next(remaining, FALLBACK) if count is None else count for count in wanted], doubts


def _vote(rows: Rows, rng: np.random.Generator) -> list[int]:
    """The counts that most searches agree on; in a tie, those with the middle total."""
    answers: list[list[int]] = []
    for _ in range(SEARCHES):
        answers.append(_counts(rows, find_groupings(rows, rng)))
        tallies = [sum(sorted(a) == sorted(b) for b in answers) for a in answers]
        if max(tallies) > SEARCHES // 2:
            break
    leaders = [a for a, tally in zip(answers, tallies, strict=True) if tally == max(tallies)]
    return sorted(leaders, key=sum)[(len(leaders) - 1) // 2]


def _counts(rows: Rows, groupings: list[Array]) -> list[int]:
    centres = [
        effects(rows.scores, labels)
        for labels in groupings
        if np.bincount(labels).max() <= (1 - MIN_MINORITY) * len(labels)
    ]
    kinds = [effect for effect in centres if not _are_levels(effect, rows.scores)] or centres
    return [len(effect) for effect in sorted(kinds, key=lambda effect: -np.sum(effect**2))]


def _are_levels(centres: Array, scores: Array) -> bool:
    """Three or more clusters on one line are levels of a quantity, such as exposure or dose."""
    along, *across = np.linalg.svd(centres, compute_uv=False) ** 2
    by_chance = len(centres) * (scores.var(axis=0).sum() - along) / len(scores)
    return len(centres) > 2 and bool(sum(across) < COLLINEAR**2 * along + by_chance)


def _count_blended(rows: Array, rng: np.random.Generator) -> list[int]:
    """A rough count for clusters with no gaps, such as topics, if the rows seem to have any."""

    def silhouette(points: Array, count: int) -> float:
        search = KMeans(count, n_init=2, random_state=int(rng.integers(2**31)))
        return silhouette_score(points, search.fit_predict(points))

    rows = rows[:SILHOUETTE_ROWS]
    most = len(np.unique(rows, axis=0)) // ROWS_PER_DIRECTION
    scores = {count: silhouette(rows, count) for count in BLENDED_COUNTS if count <= most}
    if not scores:
        return []
    # The curve is flat and noisy near its top, so take the first count that comes close.
    close = NEARLY_BEST * max(scores.values())
    count = next((count for count, score in scores.items() if score >= close), FALLBACK)
    gaussian = rng.standard_normal(rows.shape) * rows.std(axis=0)
    if scores[count] < OVER_GAUSSIAN * silhouette(gaussian, count):
        return []
    return [count]


def _embed(
    bases: dict[str, ViewBasis],
    scores: dict[str, Array],
    given: Array | None,
    weights: dict[str, float],
) -> Rows | None:
    """Join the views as the fit does, but with a rank that comes from the data."""
    used = {name: rows for name, rows in scores.items() if rows.size and weights.get(name, 1) > 0}
    names, complete = _complete_rows(used)
    if len(complete) < ROWS_PER_DIRECTION:
        return None
    design = np.ones((len(complete), 1))
    if given is not None:
        design = np.column_stack([design, given[complete]])
    heaviest = max(weights.get(name, 1) for name in names)
    evened, kept = [], []
    for name in names:
        rows = residuals(scores[name][complete].astype(np.float64), design)
        values, vectors = leading_eigenpairs(rows.T @ rows / len(rows), rows.shape[1])
        if len(values):
            narrow = len(values) <= NARROW
            floor = values[-1] / 4 if narrow else min(bases[name].chance, np.median(values))
            above = values > floor
            kept.append(rows @ vectors[:, above] * np.sqrt(weights.get(name, 1) / heaviest))
            evened.append(kept[-1] * np.sqrt(values[above] - floor) / values[above])
    if not evened:
        return None
    stacked = np.hstack(evened)
    values, vectors = leading_eigenpairs(
        stacked.T @ stacked / len(stacked), min(MAX_WIDTH, len(stacked) // ROWS_PER_DIRECTION)
    )
    if not len(values):
        return None
    width = max(np.sum(values > MIN_WEIGHT * min(values[0], 1)), MIN_WIDTH)
    return Rows(stacked @ vectors[:, :width], np.hstack(kept))


def _complete_rows(scores: dict[str, Array]) -> tuple[list[str], Array]:
    """Views, and rows that have them all: a filled-in view would look like a cluster."""
    present = {name: ~np.isnan(rows).any(axis=1) for name, rows in scores.items()}
    names = sorted(present, key=lambda name: -present[name].sum())
    while names:
        complete = np.all([present[name] for name in names], axis=0)
        if len(names) == 1 or complete.sum() >= min(ENOUGH_ROWS, len(complete) / 4):
            return names, np.flatnonzero(complete)[:MAX_ROWS]
        names.pop()
    return [], np.empty(0, np.intp)

"""Whether each clustering is real: do held-out rows thin out towards its boundaries?

Any cloud can be cut into compact, stable pieces. But in a structureless one, the pieces other
than the largest have at least as many rows at their boundary as at any depth inside. A uniform
cloud is the limiting case, so the test compares the depths of rows with uniform ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from mvmc_dask.arrays import Array
from mvmc_dask.basis.spectrum import principal_directions
from mvmc_dask.metrics.agreement import ari, contingency
from mvmc_dask.metrics.evaluation import Support
from mvmc_dask.start.discriminant import Gap, crossed, fit_discriminant
from mvmc_dask.start.groupings import residuals, without_effects
from mvmc_dask.start.kmeans import count_pairs

MAX_WIDTH = 64
FOLDS = 5
REFIT_STEPS = 15
LEVEL = 0.01
FAINT_LEVEL = 0.1
MIN_GAP = 0.05
MIN_STABILITY = 0.5
MIN_LEAN = 0.05

REAL = "real", "the samples thin out between its clusters"
BLENDED = "unclear", "no gap, but not Gaussian or uniform: types that blend, or skewed features"
FAINT = "unclear", "a gap, but with so few samples it could be chance"
NO_GAP = "unsupported", "no more of a gap between its clusters than in structureless data"
UNSTABLE = "unsupported", "it changes when samples are left out"
REPEATS = "unsupported", "its gaps are already those of another clustering"


@dataclass(frozen=True)
class _HeldOut:
    """Where each row falls when the clustering is refitted without it."""

    labels: Array
    depths: Array  # its distance from the nearest boundary
    towards: Array  # of the clusters but the largest, the share on whose side of the mean it lies


def assess_support(
    features: Array, labels: Array, *, given: Array | None = None, seed: int = 0
) -> list[Support]:
    """A verdict on each column of `labels`, which may have been fitted to these very rows.

    The features must owe nothing to the labels. What `given` explains of them is left out.
    """
    constant = np.ones((len(features), 1))
    rows = residuals(features, constant if given is None else np.hstack([constant, given]))
    if rows.shape[1] > MAX_WIDTH:
        rows = rows @ principal_directions(rows, np.zeros(rows.shape[1]), MAX_WIDTH, seed)[1]
    found = [crossed(column) for column in labels.T]
    held_out = [_hold_out(rows, column, seed) for column in found]
    stability = [ari(contingency(a, b.labels)) for a, b in zip(found, held_out, strict=True)]
    gaps = [_gap(held, []) for held in held_out]
    verdicts = [_judge(gap, stable) for gap, stable in zip(gaps, stability, strict=True)]

    real = [k for k, verdict in enumerate(verdicts) if verdict == REAL]
    while len(real) > 1:
        own = {k: _gap(held_out[k], [found[j] for j in real if j != k]) for k in real}
        repeats = [k for k in reversed(real) if not _is_clear(own[k])]
        if not repeats:
            break
        weakest = min(repeats, key=lambda k: gaps[k].z)
        real.remove(weakest)
        verdicts[weakest], gaps[weakest] = REPEATS, own[weakest]

    left = without_effects(rows, [found[k] for k in real])
    for k, verdict in enumerate(verdicts):
        gapless = verdict == NO_GAP and stability[k] >= MIN_STABILITY
        if gapless and _is_lopsided(_hold_out(left, found[k], seed) if real else held_out[k]):
            verdicts[k] = BLENDED
    return [
        Support(grade=grade, reason=reason, stability=stable, gap=gap.size, p_value=gap.p_value)
        for (grade, reason), stable, gap in zip(verdicts, stability, gaps, strict=True)
    ]


def _judge(gap: Gap, stability: float) -> tuple[str, str]:
    if gap.size < MIN_GAP or gap.p_value > FAINT_LEVEL:
        return NO_GAP
    if stability < MIN_STABILITY:
        return UNSTABLE
    return REAL if _is_clear(gap) else FAINT


def _is_clear(gap: Gap) -> bool:
    return gap.size >= MIN_GAP and gap.p_value <= LEVEL


def _is_lopsided(held: _HeldOut) -> bool:
    """In a symmetric cloud, half the rows lie on a cluster's side of the mean. A sign test."""
    lean = 0.5 - held.towards.mean()
    error = 0.5 / np.sqrt(len(held.towards))  # at most
    return bool(lean >= max(MIN_LEAN, -ndtri(LEVEL) * error))


def _hold_out(rows: Array, labels: Array, seed: int) -> _HeldOut:
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    folds = np.empty(len(rows), np.intp)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(rows)) % FOLDS
    held = _HeldOut(labels.copy(), np.zeros(len(rows)), np.full(len(rows), 0.5))
    for fold in np.unique(folds) if labels.any() else []:
        out = folds == fold
        # Refitting lets the boundaries forget the held-out rows that helped to place them.
        rule = fit_discriminant(rows[~out], labels[~out], REFIT_STEPS)
        held.labels[out], held.depths[out] = rule.place(rows[out])
        if len(rule.clusters) > 1:
            axes = np.delete(rule.weights, rule.sizes.argmax(), axis=1)
            held.towards[out] = (1 + np.sign(rows[out] @ axes).mean(axis=1)) / 2
    return held


def _gap(held: _HeldOut, others: list[Array]) -> Gap:
    """The gap within the cells that other clusterings form; without any, in the whole sample."""
    cells = crossed(np.zeros_like(held.labels), *others)
    table = count_pairs(cells, held.labels, (cells.max() + 1, held.labels.max() + 1))
    # A structureless cell has a peak too, and its largest cluster holds it.
    telling = held.labels != table.argmax(axis=1)[cells]
    labels, depths = held.labels[telling], held.depths[telling]
    return Gap.of(depths[labels == cluster] for cluster in np.unique(labels))

"""Whether each clustering is real: do held-out rows thin out towards its boundaries?

Any cloud can be cut into compact, stable pieces. But in a structureless one, the pieces other
than the largest have at least as many rows at their boundary as at any depth inside. A uniform
cloud is the limiting case, so the test compares the depths of rows with uniform ones.
"""

from dataclasses import dataclass

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.metrics.agreement import ari, contingency, count_pairs
from mvmc_dask.metrics.evaluation import Support
from mvmc_dask.start.discriminant import Gap, crossed, fit_discriminant

FOLDS = 5
REFIT_STEPS = 15
LEVEL = 0.01
MIN_GAP = 0.05
MIN_STABILITY = 0.5


@dataclass(frozen=True)
class _HeldOut:
    """Where each row falls when the clustering is refitted without it."""

    labels: Array
    depths: Array  # its distance from the nearest boundary


def assess_support(features: Array, labels: Array, seed: int = 0) -> list[Support]:
    """A verdict on each column of `labels`, which may have been fitted to these very rows."""
    rng = np.random.default_rng(seed)
    rows = features - features.mean(axis=0, dtype=np.float64)
    found = [crossed(column) for column in labels.T]
    held_out = [_hold_out(rows, column, rng) for column in found]
    stability = [ari(contingency(a, b.labels)) for a, b in zip(found, held_out, strict=True)]
    gaps = [_gap(held, []) for held in held_out]

    flaws = [_flaw(gap, stable) for gap, stable in zip(gaps, stability, strict=True)]
    standing = [k for k, flaw in enumerate(flaws) if not flaw]
    while len(standing) > 1:
        own = {k: _gap(held_out[k], [found[j] for j in standing if j != k]) for k in standing}
        repeats = [k for k in reversed(standing) if not _is_clear(own[k])]
        if not repeats:
            break
        weakest = min(repeats, key=lambda k: gaps[k].z)
        standing.remove(weakest)
        flaws[weakest] = "its gaps are already those of the other clusterings"
        gaps[weakest] = own[weakest]
    return [
        Support(
            supported=not flaw,
            reason=flaw or "the samples thin out between its clusters",
            stability=stable,
            gap=gap.size,
            p_value=gap.p_value,
        )
        for flaw, stable, gap in zip(flaws, stability, gaps, strict=True)
    ]


def _is_clear(gap: Gap) -> bool:
    return gap.size >= MIN_GAP and gap.p_value <= LEVEL


def _flaw(gap: Gap, stability: float) -> str | None:
    if gap.size < MIN_GAP:
        return "no gap between its clusters, as in structureless data"
    if not _is_clear(gap):
        return "too few samples to tell its gap from chance"
    if stability < MIN_STABILITY:
        return "it changes when samples are left out"
    return None


def _hold_out(rows: Array, labels: Array, rng: np.random.Generator) -> _HeldOut:
    shuffled = rng.permutation(len(rows))
    folds = np.empty(len(rows), np.intp)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(rows)) % FOLDS
    held = _HeldOut(labels.copy(), np.zeros(len(rows)))
    for fold in range(FOLDS if labels.any() else 0):
        out = folds == fold
        # Refitting lets the boundaries forget the held-out rows that helped to place them.
        rule = fit_discriminant(rows[~out], labels[~out], REFIT_STEPS)
        held.labels[out], held.depths[out] = rule.place(rows[out])
    return held


def _gap(held: _HeldOut, others: list[Array]) -> Gap:
    """The gap within the cells that other clusterings form; without any, in the whole sample."""
    cells = crossed(np.zeros_like(held.labels), *others)
    table = count_pairs(cells, held.labels, (cells.max() + 1, held.labels.max() + 1))
    # A structureless cell has a peak too, and its largest cluster holds it.
    telling = held.labels != table.argmax(axis=1)[cells]
    labels, depths = held.labels[telling], held.depths[telling]
    return Gap.of(depths[labels == cluster] for cluster in np.unique(labels))

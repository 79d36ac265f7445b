"""Assemble cuts into groupings: as many as act separately, each as fine as its gaps allow."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from mvmc_dask.arrays import Array
from mvmc_dask.start.cuts import MIN_SIZE, find_cuts, price_of_cluster
from mvmc_dask.start.discriminant import Discriminant, Gap, crossed, fit_discriminant

MAX_GROUPINGS = 8
MAX_CLUSTERS = 40
STARTS = 160
STARTS_IN_CLUSTER = 8
MAX_SPLITS = 20
MIN_NEWS = 0.3  # the share of a cut's entropy that the groupings so far must leave open
MIN_FINAL_GAP = 0.1
# Signs that two labelings are parts of one grouping:
EXCLUSION = 0.25  # combinations that never occur
INTERACTION = 0.15  # effects that do not add up, against the weaker effect
BENDING = 0.03  # the same, within the directions of the effects themselves


@dataclass(frozen=True)
class Rows:
    """The same centred rows, twice."""

    joint: Array  # on the views' joint directions, evened out so that weak groupings show
    scores: Array  # with their variances kept, so that effects can be compared


def find_groupings(rows: Rows, rng: np.random.Generator) -> list[Array]:
    """The labels of each grouping that has gaps between its clusters."""
    found: list[Array] = []
    for side in find_cuts(rows.joint, STARTS, rng):
        if _is_new(side, found):
            grown = _absorb(rows, found, crossed(side))
            found = grown if _within_limits(grown) else found
    found = _settle(rows, found)
    for _ in range(MAX_SPLITS):
        grown = _settle(rows, _split_a_cluster(rows, found, rng))
        if _size(grown) <= _size(found) or not _within_limits(grown):
            break
        found = grown
    # Until now a cluster may have held several, which hides its gap.
    return _settle(rows, found, MIN_FINAL_GAP)


def effects(rows: Array, labels: Array) -> Array:
    """The centres of centred rows, scaled so that their squares sum to the variance explained."""
    return _indicators(labels).T @ rows / np.sqrt(np.bincount(labels) * len(rows))[:, None]


def residuals(rows: Array, design: Array) -> Array:
    """What least squares on the columns of `design` leaves of the rows."""
    inverse = np.linalg.pinv(design.T @ design, rtol=1e-9, hermitian=True)
    return rows - design @ (inverse @ (design.T @ rows))


def without_effects(rows: Array, groupings: list[Array]) -> Array:
    return residuals(rows, np.hstack([*map(_indicators, groupings)])) if groupings else rows


def _absorb(rows: Rows, found: list[Array], labels: Array) -> list[Array]:
    """Add a labeling, joined with each grouping that it belongs to."""
    others = list(found)
    while labels.any():
        related = [_belong_together(rows.scores, other, labels) for other in others]
        if not any(related):
            return [*others, labels]
        apart = [other for other, tied in zip(others, related, strict=True) if not tied]
        labels = crossed(others.pop(related.index(True)), labels)
        labels = _prune(without_effects(rows.joint, apart), labels)
    return others


def _belong_together(scores: Array, first: Array, second: Array) -> bool:
    """False for separate groupings, whose clusters all combine and whose effects add up."""
    n_rows, cells = len(first), crossed(first, second)
    freedom = cells.max() - first.max() - second.max()
    if freedom <= 0:
        return True
    table = _indicators(first).T @ _indicators(second)
    down, across = table.sum(axis=1), table.sum(axis=0)
    expected = np.outer(down, across) / n_rows
    absent = (expected - table)[table < expected / 10].sum() - np.sum(expected * np.exp(-expected))
    if absent >= max(3, EXCLUSION * (n_rows - down.max()) * (n_rows - across.max()) / n_rows):
        return True

    main = [effects(scores, labels) for labels in (first, second)]
    weaker = min(np.sum(effect**2) / (len(effect) - 1) for effect in main)
    _, lengths, span = np.linalg.svd(np.vstack(main), full_matrices=False)
    span = span[lengths**2 > weaker / 10]
    left = without_effects(scores, [first, second])
    for part, limit in (left, INTERACTION), (left @ span.T, BENDING):
        between = np.sum(effects(part, cells) ** 2)
        by_chance = (np.sum(part**2) / n_rows - between) / max(n_rows - cells.max() - 1, 1)
        if between / freedom - by_chance > limit * weaker:
            return True
    return False


def _prune(rows: Array, labels: Array, min_gap: float = -1) -> Array:
    """Refit a grouping, and give up clusters that are tiny, not worth their price, or gapless."""
    kept = np.bincount(labels)[labels] >= MIN_SIZE
    while kept.any():
        rule = fit_discriminant(rows[kept], labels[kept], steps=3)
        labels, depths = rule.place(rows)
        kept = np.bincount(labels)[labels] >= MIN_SIZE
        if not kept.all():
            continue
        losses = _merging_losses(rule) - price_of_cluster(*rows.shape)
        if losses.min() <= 0:
            one, other = rule.clusters[list(np.unravel_index(losses.argmin(), losses.shape))]
            labels[labels == one] = other
            continue
        clusters = np.unique(labels)
        gaps = [Gap.of([depths[labels == cluster]]).size for cluster in clusters]
        if len(clusters) == 1 or min(gaps) >= min_gap:
            return crossed(labels)
        kept = labels != clusters[np.argmin(gaps)]
    return np.zeros_like(labels)


def _merging_losses(rule: Discriminant) -> Array:
    """For each pair of clusters, the nats that a row would lose if they were one."""
    shares = rule.sizes / rule.sizes.sum()
    unions = shares[:, None] + shares
    widening = np.log1p(rule.distances**2 * np.outer(shares, shares) / unions) / 2
    losses = widening - (entr(shares)[:, None] + entr(shares) - entr(unions))
    np.fill_diagonal(losses, np.inf)
    return losses


def _settle(rows: Rows, found: list[Array], min_gap: float = -1) -> list[Array]:
    """Prune each grouping in turn, on what the others leave."""
    for _ in range(len(found)):
        if found:
            labels, *others = found
            found = _absorb(
                rows, others, _prune(without_effects(rows.joint, others), labels, min_gap)
            )
    return found


def _split_a_cluster(rows: Rows, found: list[Array], rng: np.random.Generator) -> list[Array]:
    """Make the strongest cut that shows inside a cluster, if there is one."""
    best, strongest = found, 0.0
    for k, labels in enumerate(found):
        others = found[:k] + found[k + 1 :]
        left = without_effects(rows.joint, others)
        for cluster in range(labels.max() + 1):
            members = np.flatnonzero(labels == cluster)
            inside = left[members] - left[members].mean(axis=0)
            for side in find_cuts(inside, STARTS_IN_CLUSTER, rng):
                strength = len(members) * np.sum(effects(inside, crossed(side)) ** 2)
                if strength > strongest and _is_new(side, [other[members] for other in others]):
                    finer = labels.copy()
                    finer[members[side]] = labels.max() + 1
                    best, strongest = [finer, *others], strength
    return best


def _is_new(side: Array, found: list[Array]) -> bool:
    return not found or _entropy(*found, side) - _entropy(*found) > MIN_NEWS * _entropy(side)


def _within_limits(found: list[Array]) -> bool:
    return len(found) <= MAX_GROUPINGS and all(labels.max() < MAX_CLUSTERS for labels in found)


def _size(found: list[Array]) -> int:
    return sum(labels.max() for labels in found)


def _entropy(*labelings: Array) -> float:
    cells = crossed(*labelings)
    return float(entr(np.bincount(cells) / len(cells)).sum())


def _indicators(labels: Array) -> Array:
    return np.eye(labels.max() + 1)[labels]

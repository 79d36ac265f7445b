"""Which views take part: not the constant ones, pure noise, or copies of another."""

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.basis import ViewBasis
from mvmc_dask.basis.spectrum import whitened
from mvmc_dask.errors import InputError
from mvmc_dask.start.noise import is_noise

SCREEN_ROWS = 4096
LINKED_SCORES = 8
COPY_RESIDUE = 1e-6


def screen(
    bases: dict[str, ViewBasis], scores: dict[str, Array], view_weights: dict[str, float] | None
) -> tuple[dict[str, float], list[str]]:
    """The weights of the views to keep, the largest being 1, and a note on each one left out."""
    weights = {name: (view_weights or {}).get(name, 1.0) for name in scores}
    reasons = {name: "its weight is 0" for name, weight in weights.items() if weight == 0}
    reasons |= {name: "it does not vary" for name in scores if not _varies(scores[name])}
    kept = {name: scores[name][:SCREEN_ROWS] for name in scores if name not in reasons}
    if not kept:
        raise InputError(
            "No view with a weight above 0 varies between the samples, so there is nothing to "
            f"cluster. Check the values of: {', '.join(scores)}."
        )
    # A view that the user has weighted is wanted, whatever it looks like.
    optional = [name for name in kept if name not in (view_weights or {})]
    for name in reversed(optional):
        for other in kept:
            if other != name and _is_copy(kept[name], kept[other]):
                reasons[name] = f"it is a linear copy of view {other!r}"
                del kept[name]
                break
    noise = [
        name
        for name in optional
        if name in kept
        and len(kept) > 1
        and not any(_are_linked(kept[name], kept[other]) for other in kept if other != name)
        and is_noise(bases[name], scores[name][present(scores[name])])
    ]
    if len(noise) < len(kept):
        reasons |= dict.fromkeys(noise, "it looks like noise (give it a weight to keep it)")
    largest = max(weight for name, weight in weights.items() if name not in reasons)
    return (
        {name: weight / largest for name, weight in weights.items() if name not in reasons},
        [f"View {name!r} was left out: {reason}." for name, reason in reasons.items()],
    )


def present(scores: Array) -> Array:
    """Which rows have the view."""
    return ~np.isnan(scores[:, 0])


def _varies(scores: Array) -> bool:
    return bool(scores.size and present(scores).any() and np.ptp(scores[present(scores), 0]))


def _is_copy(view: Array, other: Array) -> bool:
    rows = present(view)
    if (rows & ~present(other)).any() or rows.sum() < other.shape[1] + 10:
        return False
    target, source = view[rows][:512], whitened(other[rows][:512])
    explained = np.sum((source.T @ target / len(target)) ** 2)
    return bool(explained > (1 - COPY_RESIDUE) * target.var(axis=0).sum() > 0)


def _are_linked(view: Array, other: Array) -> bool:
    """Whether the leading scores of two views correlate more than by chance."""
    both = present(view) & present(other)
    n_rows = int(both.sum())
    width = min(LINKED_SCORES, n_rows // 10)
    if width == 0:
        return False
    left, right = whitened(view[both, :width]), whitened(other[both, :width])
    chance = (np.sqrt(left.shape[1]) + np.sqrt(right.shape[1]) + 1.5) / np.sqrt(n_rows)
    return bool(np.linalg.svd(left.T @ right / n_rows, compute_uv=False).max(initial=0) > chance)

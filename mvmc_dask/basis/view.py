"""One view's map from stored rows to a few principal scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mvmc_dask.arrays import Array, Block
from mvmc_dask.basis.choice import Choice, check_scaling, choose
from mvmc_dask.basis.rows import (
    MIN_SLAB_ROWS,
    SLAB_VALUES,
    lacking,
    row_keys,
    surplus_repeats,
    zeros_per_row,
)
from mvmc_dask.basis.scaling import Scaling, fit_scaling
from mvmc_dask.basis.spectrum import (
    NEGLIGIBLE,
    chance_variance,
    leading_eigenpairs,
    principal_directions,
)

MAX_DIRECTIONS = 96
AUTOMATIC_DIRECTIONS = 64

METHOD_NOTES = {
    "balanced": "features centred and brought to a similar spread",
    "standard": "features centred and brought to unit variance",
    "centre": "features centred",
    "tfidf": "sparse values weighted by rarity (tf-idf), rows brought to unit length",
}


@dataclass(frozen=True)
class ViewBasis:
    """Scores are `scaling.apply(rows) @ loadings - offset`; the first has variance 1."""

    scaling: Scaling
    loadings: Array  # features × directions
    offset: Array
    chance: float  # the variance that a score would reach if the features were independent
    notes: list[str]

    @property
    def choice(self) -> Choice:
        """Pass this as `scaling` to make the same choices on other data."""
        return dict(self.scaling.choice)

    def project(self, block: Block) -> Array:
        """The scores of each row, all NaN where it lacks the view."""
        scores = np.empty((block.shape[0], self.loadings.shape[1]))
        if scores.size:
            for rows, scaled, absent in self.scaled_slabs(block):
                scores[rows] = scaled @ self.loadings - self.offset
                scores[rows][absent] = np.nan
        return scores

    def moments(self, block: Block) -> Array:
        """[X 1]ᵀ[scores 1] over the rows that have the view. Sum it over all blocks."""
        total = np.zeros(np.add(self.loadings.shape, 1))
        for _, scaled, absent in self.scaled_slabs(block, 16):
            scores = np.column_stack([scaled @ self.loadings - self.offset, ~absent])
            scores[absent] = 0
            total[:-1] += scaled.T @ scores
            total[-1] += scores.sum(axis=0)
        return total

    def refined(self, total_moments: Array, n_rows: int) -> ViewBasis:
        """The basis after one power step with the covariance of all rows."""
        present = min(total_moments[-1, -1], n_rows)
        if present < 2 or not self.loadings.size:
            return self
        mean, score_mean = total_moments[:-1, -1] / present, total_moments[-1, :-1] / present
        image = total_moments[:-1, :-1] / present - np.outer(mean, score_mean)
        # Nyström's approximation of the covariance, from its product with the old directions.
        values, vectors = leading_eigenpairs(self.loadings.T @ image, image.shape[1])
        root = image @ (vectors / np.sqrt(values))
        variances, rotation = leading_eigenpairs(root.T @ root, root.shape[1])
        if not len(variances):
            return self
        loadings = root @ (rotation / np.sqrt(variances * variances[0]))
        old_variance = 1 / np.sum(self.loadings[:, 0] ** 2)
        chance = float(self.chance * old_variance / variances[0])
        return replace(self, loadings=loadings, offset=mean @ loadings, chance=chance)

    def scaled_slabs(self, block: Block, size: int = 1) -> Iterator[tuple[slice, Block, Array]]:
        sparse = self.scaling.sparse and not isinstance(block, np.ndarray)
        per_row = block.nnz / max(block.shape[0], 1) if sparse else block.shape[1]  # type: ignore[union-attr]
        step = max(MIN_SLAB_ROWS, int(size * SLAB_VALUES / max(per_row, 1)))
        for start in range(0, block.shape[0], step):
            rows = slice(start, start + step)
            slab = block[rows]
            yield rows, self.scaling.apply(slab), self.scaling.absent(slab)


def directions_needed(n_clusters: list[int | None] | None, n_given_columns: int) -> int:
    """How many scores to keep for each view."""
    counts = [count for count in n_clusters or [] if count is not None]
    needed = max(2 * (sum(count - 1 for count in counts) + n_given_columns) + 2, 24)
    if n_clusters is None or None in n_clusters:
        needed = max(needed, AUTOMATIC_DIRECTIONS)
    return min(needed, MAX_DIRECTIONS)


def fit_view(
    sample: Block, n_directions: int, scaling: str | Choice | None, seed: int
) -> ViewBasis:
    """Learn a view's scaling and leading directions from some of its rows."""
    pinned = check_scaling(scaling)
    n_sampled, n_features = sample.shape
    notes = []
    sample = _without(sample, lacking(sample))
    if sample.shape[0] < 2 or n_features == 0:
        return _constant(n_features, pinned)
    choice = choose(sample, pinned)
    if choice["zero_rows_missing"]:
        sample = _without(sample, zeros_per_row(sample) == n_features)
    if sample.shape[0] < n_sampled:
        share = 1 - sample.shape[0] / n_sampled
        kind = " (all-zero rows count as missing)" if choice["zero_rows_missing"] else ""
        notes.append(f"{share:.1%} of the samples lack this view{kind}")
    if sample.shape[0] < 2:
        return _constant(n_features, choice)
    sample = _without(sample, surplus_repeats(row_keys(sample)))

    fitted, clipped = fit_scaling(sample, choice)
    scaled = fitted.apply_all(sample)
    n_rows = scaled.shape[0]
    mean = np.asarray(scaled.mean(axis=0, dtype=np.float64))
    if isinstance(scaled, np.ndarray):
        squares = np.einsum("ij,ij->j", scaled, scaled) / n_rows
    else:
        squares = scaled.power(2).mean(axis=0)
    spreads = np.maximum(squares - mean**2, 0)
    if spreads.sum() <= NEGLIGIBLE * squares.sum():
        return _constant(n_features, choice)
    variances, directions = principal_directions(scaled, mean, n_directions, seed)
    directions /= np.sqrt(variances[0])

    notes.append(METHOD_NOTES[choice["method"]])
    if choice["log"]:
        notes.append("counts replaced by log(1 + count)")
    if clipped:
        notes.append(f"{100 * clipped:.2g}% of the values lay far out and were clipped")
    chance = float(chance_variance(spreads, n_rows) / variances[0])
    return ViewBasis(fitted, directions, mean @ directions, chance, notes)


def _without(sample: Block, dropped: Array) -> Block:
    return sample[np.flatnonzero(~dropped)] if dropped.any() else sample


def _constant(n_features: int, choice: Choice) -> ViewBasis:
    empty = np.empty(0)
    scaling = Scaling(choice, False, empty, empty, empty, empty)
    return ViewBasis(scaling, np.empty((n_features, 0)), empty, 0.0, [])

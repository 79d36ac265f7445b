"""The row-wise map from a view's stored values to centred features of comparable size."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, vstack

from mvmc_dask.arrays import Array, Block
from mvmc_dask.basis.choice import Choice
from mvmc_dask.basis.rows import SLAB_VALUES, as_sparse, dense, lacking, slabs, zeros_per_row

QUANTILE_ROWS = 2048
MIN_MARKED_ROWS = 5
MAX_MARKER_SHARE = 0.15
MARKER_REACH = 4.0
LARGEST = np.finfo(np.float64).max
ROUNDING = 1e-13  # of a feature's size: a smaller spread is no variation


@dataclass(frozen=True)
class Scaling:
    """Dense rows are centred by `apply`. Sparse rows are not, so that they stay sparse."""

    choice: Choice
    sparse: bool
    low: Array
    high: Array
    centre: Array
    factor: Array

    def absent(self, block: Block) -> Array:
        """Which rows lack the view."""
        found = lacking(block)
        if self.choice["zero_rows_missing"]:
            found |= zeros_per_row(block) == block.shape[1]
        return found

    def apply(self, block: Block) -> Block:
        """A scaled float64 copy, with gaps at the mean. Pass a slab at a time."""
        if self.sparse:
            return self._apply_sparse(as_sparse(block))
        rows = _transformed(dense(block), self.choice)
        if self.choice["clip"]:
            np.minimum(rows, self.high, out=rows)
            np.maximum(rows, self.low, out=rows)
        rows -= self.centre
        rows *= self.factor
        if np.isnan(rows.sum()):
            rows[np.isnan(rows)] = 0
        return rows

    def apply_all(self, sample: Block) -> Block:
        """The whole sample scaled, in single precision if it is dense and large."""
        if self.sparse:
            return csr_array(vstack([self.apply(sample[rows]) for rows in slabs(sample)]))
        large = sample.shape[0] * sample.shape[1] > 2**22
        scaled = np.empty(sample.shape, np.float32 if large else np.float64)
        for rows in slabs(scaled):
            scaled[rows] = self.apply(sample[rows])
        return scaled

    def _apply_sparse(self, rows: csr_array) -> csr_array:
        if self.choice["log"]:
            rows.data = np.log1p(np.maximum(rows.data, 0))
        rows.data *= self.factor[rows.indices]
        if self.choice["method"] == "tfidf":
            lengths = np.sqrt(rows.power(2).sum(axis=1))
            rows.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(rows.indptr))
        return rows


def fit_scaling(sample: Block, choice: Choice) -> tuple[Scaling, float]:
    """The scaling of rows that all have the view, and the share of their values that it clips."""
    n_rows, n_features = sample.shape
    too_large = not isinstance(sample, np.ndarray) and n_rows * n_features > 2**25
    if choice["method"] == "tfidf" or too_large:
        return _fit_sparse(as_sparse(sample), choice), 0.0
    step = max(1, 8 * SLAB_VALUES // n_rows)
    parts = [slice(start, start + step) for start in range(0, n_features, step)]

    def columns(part: slice) -> Array:
        return _transformed(dense(sample[:, part]), choice)

    low, high = np.full((2, n_features), [[-LARGEST], [LARGEST]])
    if choice["clip"]:
        low, high = _bounds(*np.hstack([_tails(columns(part)) for part in parts]))
    described = [_describe(columns(part), low[part], high[part]) for part in parts]
    centre, spread, clipped = np.hstack(described)
    factor = _factors(spread, choice["method"])
    return Scaling(choice, False, low, high, centre, factor), float(clipped.mean())


def _transformed(rows: Array, choice: Choice) -> Array:
    if choice["log"]:
        np.log1p(np.maximum(rows, 0, out=rows), out=rows)
    return rows


def _tails(columns: Array) -> Array:
    """Each column's 5% and 95% quantiles, and whether a group of values lies far beyond them."""
    ordered = np.sort(columns[:: -(-len(columns) // QUANTILE_ROWS)].T, axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    tail, each = np.rint(0.05 * last).astype(int), np.arange(len(ordered))
    bottom, top = ordered[each, tail], ordered[each, last - tail]
    excess = np.abs(columns - (bottom + top) / 2)
    far, very_far = ((excess > times * (top - bottom)).sum(axis=0) for times in (1.5, 2.0))
    return np.array([bottom, top, very_far >= np.maximum(MIN_MARKED_ROWS, 0.8 * far)])


def _bounds(bottom: Array, top: Array, detached: Array) -> tuple[Array, Array]:
    """Dirt strikes many features. Far groups in only a few may mark a rare cluster."""
    reach = top - bottom
    marks = (detached > 0) & (reach > 0)
    if marks.mean() <= MAX_MARKER_SHARE:
        reach[marks] *= MARKER_REACH
    return np.where(reach > 0, bottom - reach, -LARGEST), np.where(reach > 0, top + reach, LARGEST)


def _describe(columns: Array, low: Array, high: Array) -> Array:
    """Each column's mean and standard deviation once clipped, and its clipped share."""
    clipped = ((columns < low) | (columns > high)).mean(axis=0)
    np.clip(columns, low, high, out=columns)
    gaps = np.isnan(columns)
    counts = np.maximum(len(columns) - gaps.sum(axis=0), 1)
    columns[gaps] = 0
    size = np.abs(columns).max(axis=0)
    columns /= np.where(size > 0, size, 1)  # so that squares neither overflow nor vanish
    mean = columns.sum(axis=0) / counts
    columns -= mean
    columns[gaps] = 0
    spread = np.sqrt(np.einsum("ij,ij->j", columns, columns) / counts)
    spread[spread < ROUNDING] = 0
    return np.array([mean * size, spread * size, clipped])


def _factors(spread: Array, method: str) -> Array:
    varying = spread > 0
    factor = np.zeros(len(spread))
    if varying.any():
        spread = spread[varying]
        divisors = {
            "balanced": np.hypot(spread, np.median(spread) / 2),
            "standard": spread,
            "centre": spread.max(),
        }
        factor[varying] = 1 / divisors[method]
    return factor


def _fit_sparse(sample: csr_array, choice: Choice) -> Scaling:
    n_rows, n_features = sample.shape
    unused = np.empty(0)
    scaling = Scaling(choice, True, unused, unused, unused, np.ones(n_features))
    if choice["method"] == "tfidf":
        frequency = np.bincount(sample.indices, minlength=n_features)
        rarity = np.log((1 + n_rows) / (1 + frequency))
        return replace(scaling, factor=np.where(frequency > 0, rarity, 0))
    rows = csr_array(scaling.apply(sample))
    variance = rows.power(2).mean(axis=0) - rows.mean(axis=0) ** 2
    return replace(scaling, factor=_factors(np.sqrt(np.maximum(variance, 0)), choice["method"]))

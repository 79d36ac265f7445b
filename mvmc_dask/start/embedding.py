"""The row-wise map from the views' scores to the joint features F."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.basis.spectrum import leading_eigenpairs, spectrum
from mvmc_dask.start.curved import Pieces, find_pieces
from mvmc_dask.start.screening import present

MIN_RANK = 3  # asking for two clusters does not mean that only one direction holds signal
FLOOR_PLACE = 1.75  # times the clusterings' total rank: where a view's spectrum counts as noise
MAX_EXTRA_PLACES = 20
MIN_STEP = 2.0  # between neighbouring variances
LEVEL_RUN, MAX_LEVEL_FALL = 4, 1.6  # so many variances after a step lie within this ratio
MAX_SIGNAL = 1e4  # over the floor; data without any noise would else have unbounded merit
MIN_RELIABILITY = 0.2  # of a direction in a view's graph
MAX_GRAPH_WIDTH = 32
MAX_WIDTH = 96
IMPUTING_RIDGE = 0.05
STRAIGHT_WITHIN = 4.0
# The ridge on the search's noise, in noise floors. It must be low for faint groupings to count.
MIN_RIDGE = 0.15
CROWDING_RIDGE = 3.0  # times the directions for each row, as few rows can be parted by chance
RELATIVE_RIDGE = 0.03  # of a direction's variance, which caps what near-copies of a row can gain


@dataclass(frozen=True)
class ViewMap:
    """Takes scores to principal components whose variances are `signal`, in noise floors."""

    mean: Array
    axes: Array
    signal: Array
    pieces: Pieces | None

    def components(self, scores: Array) -> Array:
        if self.pieces is not None:
            scores = np.hstack([scores, self.pieces.indicators(scores)])
        return (scores - self.mean) @ self.axes

    def denoised(self, components: Array) -> Array:
        """The components above the floor, whitened, and shrunk by their share of noise."""
        reliability = np.maximum(1 - 1 / self.signal[:MAX_GRAPH_WIDTH], 1e-6)
        width = np.sum(reliability >= min(MIN_RELIABILITY, reliability[0] / 2))
        return components[:, :width] * np.sqrt(reliability[:width] / self.signal[:width])


@dataclass(frozen=True)
class Embedding:
    views: dict[str, ViewMap]
    view_weights: dict[str, float]
    precision: Array  # of all views' components side by side, to impute the views a row lacks
    joint: Array  # those components -> the joint directions
    radii: Array  # their squares -> a row's squared distance from the mean
    centre: Array
    shape: Array
    near: float = 0.0  # rows within this squared distance are not drawn in; the mean one is 1

    def features(self, scores: dict[str, Array]) -> Array:
        return (self._drawn_in(self._components(scores)) - self.centre) @ self.shape

    def view_features(self, scores: dict[str, Array]) -> dict[str, Array]:
        parts = np.split(self._components(scores), np.cumsum(self._widths)[:-1], axis=1)
        return {
            name: view.denoised(part)
            for (name, view), part in zip(self.views.items(), parts, strict=True)
        }

    def sharpened(self, scores: dict[str, Array]) -> Iterator[Embedding]:
        """Spaces to draw borders in, without the relative ridge, which tilts them.

        In the second, only outliers are drawn in, which keeps Gaussian clusters Gaussian.
        """
        components = self._components(scores)
        for near in (0.0, STRAIGHT_WITHIN):
            yield replace(self, near=near)._shaped(components, relative_ridge=0.0)

    def followed_by(self, matrix: Array) -> Embedding:
        return replace(self, shape=self.shape @ matrix)

    @property
    def _widths(self) -> list[int]:
        return [len(view.signal) for view in self.views.values()]

    def _components(self, scores: dict[str, Array]) -> Array:
        """All views side by side. A view that a row lacks is regressed on those it has."""
        rows = _side_by_side(self.views, scores)
        lacking = np.column_stack([~present(scores[name]) for name in self.views])
        partial = np.flatnonzero(lacking.any(axis=1))
        patterns, which = np.unique(lacking[partial], axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            gaps, members = np.repeat(pattern, self._widths), partial[which.ravel() == number]
            slopes = np.linalg.solve(self.precision[gaps][:, gaps], self.precision[gaps][:, ~gaps])
            rows[np.ix_(members, gaps)] = -rows[np.ix_(members, ~gaps)] @ slopes.T
        return rows

    def _drawn_in(self, components: Array) -> Array:
        """Joint directions, with far rows drawn in so that they do not claim clusters."""
        rows = components @ self.joint
        squared = np.maximum(rows**2 @ self.radii + 1e-6, self.near) / max(self.near, 1)
        return rows / squared[:, None] ** 0.25

    def _shaped(self, components: Array, relative_ridge: float) -> Embedding:
        rows = self._drawn_in(components)
        centre = rows.mean(axis=0)
        rows -= centre
        signal, axes = leading_eigenpairs(rows.T @ rows / len(rows), rows.shape[1])
        ridge = MIN_RIDGE + CROWDING_RIDGE * rows.shape[1] / len(rows) + relative_ridge * signal
        return replace(self, centre=centre, shape=axes / np.sqrt(signal + ridge))


def join(scores: dict[str, Array], view_weights: dict[str, float], rank: int) -> Embedding:
    """The space to search for clusterings of this total rank, whitened up to a ridge."""
    rank = max(rank, MIN_RANK)
    usual = round(FLOOR_PLACE * rank)
    places = {name: _floor_place(scores[name], usual) for name in view_weights}
    views = {name: _view_map(scores[name], place) for name, place in places.items()}
    stepped = sum(place for place in places.values() if place > usual)
    empty = np.empty(0)
    precision = _precision(_side_by_side(views, scores))
    embedding = Embedding(views, view_weights, precision, empty, empty, empty, empty)
    components = embedding._components(scores)

    weights = np.repeat(list(view_weights.values()), embedding._widths)
    covariance = components.T @ components / len(components) * np.outer(weights, weights)
    signal, axes = leading_eigenpairs(covariance, min(usual_width(rank) + stepped, MAX_WIDTH))
    radii = 1 / (1 + signal) / np.sum(signal / (1 + signal))
    return replace(embedding, joint=weights[:, None] * axes, radii=radii)._shaped(
        components, RELATIVE_RIDGE
    )


def usual_width(rank: int) -> int:
    """Of the search space, unless a view has many more clear directions than `rank` explains."""
    return 2 * rank + 8


def _floor_place(scores: Array, usual: int) -> int:
    """The usual place, unless the spectrum drops onto a level stretch of noise soon after it."""
    variances = spectrum(scores[present(scores)])[0][: usual + MAX_EXTRA_PLACES + LEVEL_RUN]
    later = variances[LEVEL_RUN:]
    before, first = variances[: len(later)], variances[1 : len(later) + 1]
    steps = np.flatnonzero((before > MIN_STEP * first) & (first < MAX_LEVEL_FALL * later))
    return int(np.max(steps + 1, initial=usual))


def _view_map(scores: Array, place: int) -> ViewMap:
    rows = scores[present(scores)]
    variances = spectrum(rows)[0]
    floor = variances[place] if place < len(variances) else variances[-1] / 4
    floor = max(floor, variances[0] / MAX_SIGNAL)
    if (pieces := find_pieces(rows, floor)) is not None:
        rows = np.hstack([rows, pieces.indicators(rows)])
    variances, axes = spectrum(rows)
    return ViewMap(rows.mean(axis=0), axes / np.sqrt(floor), variances / floor, pieces)


def _side_by_side(views: dict[str, ViewMap], scores: dict[str, Array]) -> Array:
    return np.hstack([view.components(scores[name]) for name, view in views.items()])


def _precision(components: Array) -> Array:
    """From the rows that each pair of columns shares, with a ridge that grows as rows get few."""
    seen = ~np.isnan(components)
    filled = np.where(seen, components, 0)
    marks = seen.astype(np.float32)
    covariance = filled.T @ filled / np.maximum(marks.T @ marks, 1)
    spread = np.outer(*[np.sqrt(covariance.diagonal())] * 2)
    values, vectors = np.linalg.eigh(covariance / spread)
    ridge = IMPUTING_RIDGE + len(covariance) / len(components)
    return (vectors / (values.clip(0) + ridge)) @ vectors.T / spread

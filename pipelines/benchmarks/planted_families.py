"""Planted data that break the assumptions of the plain cases. Each takes a seed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from sklearn.datasets import make_circles, make_moons

from mvmc_dask.arrays import Array
from mvmc_dask.datasets import PLANTED, Planted

Case = tuple[dict[str, Array], dict[str, Array]]  # views, true labelings
N_ROWS = 3000


def _labels(rng: np.random.Generator, n_rows: int = N_ROWS) -> dict[str, Array]:
    return {"a": rng.integers(4, size=n_rows), "b": rng.integers(3, size=n_rows)}


def _axes(rng: np.random.Generator, count: int, width: int) -> Array:
    return np.linalg.qr(rng.standard_normal((width, count)))[0].T


def _placed(
    rng: np.random.Generator,
    truth: dict[str, Array],
    noise: Callable[[tuple[int, int]], Array],
    length: float = 6.0,
) -> Case:
    """Two views of 40 features, with the clusters of both groupings on orthogonal directions."""
    indicators = np.hstack([np.eye(labels.max() + 1)[labels] for labels in truth.values()])
    views = {
        name: length * indicators @ _axes(rng, indicators.shape[1], 40)
        + noise((len(indicators), 40))
        for name in ("first", "second")
    }
    return views, truth


def heavy_tails(seed: int, length: float = 6.0) -> Case:
    """Multivariate Student noise with 3 degrees of freedom."""
    rng = np.random.default_rng(seed)

    def noise(shape: tuple[int, int]) -> Array:
        return rng.standard_normal(shape) / np.sqrt(rng.chisquare(3, (shape[0], 1)) / 3)

    return _placed(rng, _labels(rng), noise, length)


def correlated(seed: int, length: float = 4.0, share: float = 0.6) -> Case:
    """For a `share` of the rows, the first grouping decides the second."""
    rng = np.random.default_rng(seed)
    truth = _labels(rng)
    truth["b"] = np.where(rng.random(N_ROWS) < share, truth["a"] % 3, truth["b"])
    return _placed(rng, truth, rng.standard_normal, length)


def unequal_spreads(seed: int, length: float = 6.0) -> Case:
    """The noise of the four clusters has standard deviations from 0.5 to 2.5."""
    rng = np.random.default_rng(seed)
    truth = _labels(rng)
    spreads = np.array([0.5, 1.0, 1.5, 2.5])[truth["a"], None]
    return _placed(rng, truth, lambda shape: spreads * rng.standard_normal(shape), length)


def buried(seed: int) -> Case:
    """Two groupings of two clusters, under eight stronger Gaussian directions in each view."""
    lengths = {"a": 5.0, "b": 5.0}
    views = {"first": lengths, "second": lengths}
    return Planted(N_ROWS, {"a": 2, "b": 2}, views, nuisance=8).draw(seed)


def _counts(seed: int, width: int, depth: float) -> Case:
    """Overdispersed counts whose expected total varies tenfold between samples."""
    rng = np.random.default_rng(seed)
    truth = _labels(rng)
    depths = depth * 10 ** rng.uniform(-0.5, 0.5, (N_ROWS, 1))
    views = {}
    for name in ("first", "second"):
        logs = rng.standard_normal(width) + np.zeros((N_ROWS, 1))
        for labels in truth.values():
            markers = rng.random((labels.max() + 1, width)) < 0.1
            logs += 1.2 * markers[labels]
        rates = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
        views[name] = rng.poisson(depths * rates * rng.gamma(5, 1 / 5, rates.shape))
    return views, truth


def deep_counts(seed: int) -> Case:
    return _counts(seed, 200, 3000)


def shallow_counts(seed: int) -> Case:
    return _counts(seed, 500, 300)


def sparse_counts(seed: int, depth: float = 200) -> Case:
    views, truth = _counts(seed, 2500, depth)
    return {name: csr_array(view) for name, view in views.items()}, truth


def log_normalised(seed: int) -> Case:
    views, truth = shallow_counts(seed)
    return {k: np.log1p(1e4 * v / v.sum(axis=1, keepdims=True)) for k, v in views.items()}, truth


def _curves_and_blobs(seed: int, curves: Array, labels: Array) -> Case:
    rng = np.random.default_rng(seed)
    blobs = rng.integers(3, size=len(labels))
    points = 6 * _axes(rng, 3, 10)[blobs] + rng.standard_normal((len(labels), 10))
    return {"curves": curves, "blobs": points}, {"curve": labels, "blob": blobs}


def moons(seed: int) -> Case:
    return _curves_and_blobs(seed, *make_moons(2000, noise=0.08, random_state=seed))


def rings(seed: int) -> Case:
    return _curves_and_blobs(seed, *make_circles(2000, noise=0.06, factor=0.5, random_state=seed))


def moons_in_one_view(seed: int) -> Case:
    views, truth = moons(seed)
    blobs = np.array([[0, 0], [3, 0], [0, 3]])[truth["blob"]]
    blobs = blobs + 0.15 * np.random.default_rng(seed).standard_normal(blobs.shape)
    return {"both": np.hstack([views["curves"], blobs])}, truth


def rare_cluster(seed: int, n_rows: int = 20_000, markers: int = 0) -> Case:
    """Cluster 4 of "a" holds 0.3% of the rows. With `markers`, so many features part it from 0."""
    rng = np.random.default_rng(seed)
    truth = _labels(rng, n_rows)
    rare = rng.permutation(n_rows) < 0.003 * n_rows
    truth["a"][rare] = 0 if markers else 4
    views, _ = _placed(rng, truth, rng.standard_normal)
    truth["a"][rare] = 4
    views["first"][rare, :markers] += 30
    return views, truth


FAMILIES: dict[str, Callable[[int], Case]] = {
    family.__name__.replace("_", " "): family
    for family in (
        heavy_tails,
        correlated,
        unequal_spreads,
        buried,
        deep_counts,
        shallow_counts,
        sparse_counts,
        log_normalised,
        moons,
        rings,
        moons_in_one_view,
    )
}
# Where both tools are near 1, closer clusters tell them apart.
FAMILIES |= {
    "heavy tails, closer": partial(heavy_tails, length=4.0),
    "correlated, closer": partial(correlated, length=2.5),
    "correlated, closest": partial(correlated, length=2.0),
    "correlated in 80%": partial(correlated, share=0.8),
    "unequal spreads, closer": partial(unequal_spreads, length=4.0),
    "sparse counts, fewer": partial(sparse_counts, depth=60),
}


def lacking_views(name: str, seed: int, share: float = 0.3) -> Case:
    """A plain case in which `share` of the samples lack one view."""
    views, truth = PLANTED[name].draw(seed)
    rng = np.random.default_rng(seed)
    n_rows = PLANTED[name].n_samples
    lost = np.where(rng.random(n_rows) < share, rng.integers(len(views), size=n_rows), -1)
    for number, view in enumerate(views.values()):
        view[lost == number] = np.nan
    return views, truth


def _outlying_rows(view: Array, rng: np.random.Generator) -> Array:
    return view + 100 * rng.standard_normal(view.shape) * (rng.random((len(view), 1)) < 0.01)


def _sentinel_cells(view: Array, rng: np.random.Generator) -> Array:
    return np.where(rng.random(view.shape) < 0.01, 999, view)


def _heavy_counts(view: Array, rng: np.random.Generator) -> Array:
    return rng.poisson(10 * np.exp(view))


def _zero_rows(view: Array, rng: np.random.Generator) -> Array:
    return (view + 20) * (rng.random((len(view), 1)) > 0.05)


def _scattered_gaps(view: Array, rng: np.random.Generator) -> Array:
    return np.where(rng.random(view.shape) < 0.05, np.nan, view)


def _mixed_units(view: Array, rng: np.random.Generator) -> Array:
    return (view + 1e6) * 10 ** rng.uniform(-1, 1, view.shape[1]) * 10.0 ** rng.integers(-30, 30)


def _spoiled(spoil: Callable[[Array, np.random.Generator], Array]) -> Callable[[int], Case]:
    def draw(seed: int) -> Case:
        views, truth = PLANTED["mixed"].draw(seed)
        rng = np.random.default_rng(seed)
        return {name: spoil(view, rng) for name, view in views.items()}, truth

    return draw


def _repeated_row(seed: int) -> Case:
    views, truth = replace(PLANTED["mixed"], n_samples=N_ROWS // 2).draw(seed)
    rows = np.r_[: N_ROWS // 2, np.zeros(N_ROWS // 2, int)]
    return {k: v[rows] for k, v in views.items()}, {k: v[rows] for k, v in truth.items()}


DIRTY: dict[str, Callable[[int], Case]] = {
    "1% outlying rows": _spoiled(_outlying_rows),
    "1% of cells 999": _spoiled(_sentinel_cells),
    "heavy-tailed counts": _spoiled(_heavy_counts),
    "5% all-zero rows": _spoiled(_zero_rows),
    "5% of cells missing": _spoiled(_scattered_gaps),
    "offsets and units": _spoiled(_mixed_units),
    "one row as half the data": _repeated_row,
}

"""Plots on given axes, with no titles or legends: the page and the figures add their own."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from mvmc_dask.arrays import Array
from mvmc_dask.report.colouring import Colouring
from mvmc_dask.report.style import (
    COLOURS,
    DIVERGING,
    INK,
    MUTED,
    OTHER,
    RULE,
    literal,
    look,
    outline,
    tidy,
)
from mvmc_dask.report.summary import Summary

HEAT_ROWS = 240
NEIGHBOURS = 12
MOST_TAGS = 100
OWN_GROUND = 0.75  # the share of a group's neighbours that must be its own for it to get a tag


def draw_scatter(axes: Axes, summary: Summary, k: int, by: Colouring) -> None:
    layout = summary.layout(k)
    low, high = np.quantile(layout.points, [0.001, 0.999], axis=0, method="nearest")
    # Each axis fills the square, and a far outlier stays at its edge.
    points = np.clip((layout.points - low) / np.where(high > low, high - low, 1), -0.03, 1.03)
    codes = by.codes[layout.places]
    looks = [*map(look, by.looks), (OTHER, ".")]
    paths = [outline(shape) for _, shape in looks]
    # One collection in the rows' random order, so that no cluster is painted over the others.
    dots = axes.scatter(
        points[:, 0],
        points[:, 1],
        s=np.clip(330 / np.sqrt(len(points)), 7, 40),
        c=[looks[code][0] for code in codes],
        alpha=0.8,
        linewidths=0,
    )
    dots.set_paths([paths[code] for code in codes])
    tidy(axes).set(xlim=(-0.07, 1.07), ylim=(-0.07, 1.07), xticks=[], yticks=[], aspect="equal")
    if len(by.tags) <= MOST_TAGS:
        own = np.array_equal(by.codes, summary.drawn.labels[:, k])
        _tag(axes, points, codes, by, least=0 if own else OWN_GROUND)


def _tag(axes: Axes, points: Array, codes: Array, by: Colouring, least: float) -> None:
    """Name each group where it lies, unless it is mixed with the others."""
    tags = by.tags
    near = KDTree(points).query(points, range(1, min(NEIGHBOURS, len(points) // 10 + 2) + 1))[1]
    purity = (codes[near] == codes[:, None]).mean(axis=1)
    size = 9 if len(tags) <= 12 else 7.5 if len(tags) <= 30 else 6.5
    turns = np.arange(200)
    spiral = 0.016 * np.sqrt(turns)[:, None] * np.c_[np.sin(2.4 * turns), np.cos(2.4 * turns)]
    taken = np.empty((0, 4))  # the centres and half sizes of the tags so far
    for code in np.unique(codes[codes >= 0]):
        members = np.flatnonzero(codes == code)
        if purity[members].mean() < least:
            continue
        core = points[members[purity[members] >= np.median(purity[members])]]
        spot = core[np.square(core - np.median(core, axis=0)).sum(axis=1).argmin()]
        half = size * np.array([0.0016 * len(tags[code]) + 0.0014, 0.0036])
        reach = np.quantile(np.abs(core - spot)[:, 1], 0.95)
        if reach < 2 * half[1]:  # the tag would hide the group
            spot = spot + np.array([0, reach + half[1] + 0.012]) * (1 if spot[1] < 0.9 else -1)
        spots = np.clip(spot + spiral, half - 0.06, 1.06 - half)
        clashes = (np.abs(spots[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2)
        x, y = spots[clashes.sum(axis=1).argmin()]
        taken = np.vstack([taken, [x, y, *half]])
        edge = look(by.looks[code])[0]
        box = {"boxstyle": "round,pad=0.2", "fc": "#ffffffe0", "ec": edge, "lw": 0.7}
        font = {"size": size, "weight": "bold", "color": INK}
        axes.text(x, y, literal(tags[code]), font, ha="center", va="center_baseline", bbox=box)


def ordered_representations(summary: Summary, k: int) -> tuple[Array, Array, Array]:
    """n·U and n·D_k between some rows sorted by clustering k, and those rows' clusters."""
    drawn = summary.drawn
    places = drawn.places(k, HEAT_ROWS, least=2 if summary.result.n_clusters[k] <= 100 else 0)
    labels = drawn.labels[places]
    order = np.lexsort([*labels.T[::-1], labels[:, k]])
    common, individual = drawn.representations(k, places[order])
    return common, individual, labels[order, k]


def colour_limit(*matrices: Array) -> float:
    return max(float(np.quantile(np.abs(matrix), 0.99)) for matrix in matrices) or 1.0


def draw_representation(axes: Axes, matrix: Array, clusters: Array, limit: float) -> ScalarMappable:
    image = axes.imshow(
        matrix, DIVERGING, vmin=-limit, vmax=limit, interpolation="nearest", extent=(0, 1, 1, 0)
    )
    sizes = pd.Series(clusters).value_counts(sort=False)
    _mark_bands(tidy(axes), sizes, sizes)
    return image


def draw_checkerboard(axes: Axes, summary: Summary, view: str) -> ScalarMappable:
    """Block means, each block as wide as its cluster and as tall as its features are many."""
    found = summary.result.co_clusters[view]
    means = np.asarray(found.block_means)
    samples = summary.clusters.loc[found.clustering, "size"]
    features = pd.Series(np.bincount(found.feature_labels, minlength=len(means)))
    # A small group keeps a visible band.
    samples, features = (
        sizes.clip(lower=sizes.sum() / 25) * (sizes > 0) for sizes in (samples, features)
    )
    limit = float(np.nanmax(np.abs(means))) or 1.0
    image = axes.pcolorfast(
        _edges(samples), _edges(features), means, cmap=DIVERGING, vmin=-limit, vmax=limit
    )
    tidy(axes).set(xlim=(0, 1), ylim=(1, 0))
    _mark_bands(axes, samples, features)
    axes.set_xlabel(f"cluster of clustering {found.clustering}", size=8, color=MUTED)
    axes.set_ylabel("feature cluster", size=8, color=MUTED)
    return image


def _edges(sizes: pd.Series) -> Array:
    return np.r_[0, sizes.cumsum()] / sizes.sum()


def _mark_bands(axes: Axes, columns: pd.Series, rows: pd.Series) -> None:
    """Rule off the groups along both axes, and number as many as have room."""
    for axis, sizes in [(axes.xaxis, columns), (axes.yaxis, rows)]:
        sizes = sizes[sizes > 0]
        edges = _edges(sizes)
        if len(sizes) <= 24:
            axis.set_ticks(edges[1:-1], minor=True)
            axis.set_tick_params("minor", length=0)
            axis.grid(True, "minor", color=INK, linewidth=0.4, alpha=0.35)
        ticks: dict[float, str] = {}
        for name, middle in zip(sizes.index, (edges[1:] + edges[:-1]) / 2, strict=True):
            if middle - max(ticks, default=-1) > 0.022 + 0.024 * len(str(name)):
                ticks[middle] = str(name)
        axis.set_ticks(list(ticks), list(ticks.values()))


def draw_objective(axes: Axes, objective: Array) -> None:
    sweeps = np.arange(1, len(objective) + 1)
    axes.plot(sweeps, objective, "o-" if len(sweeps) <= 40 else "-", color=COLOURS[0], ms=3.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter("{x:.6g}")
    axes.grid(axis="y", color=RULE, linewidth=0.5)
    tidy(axes, framed=False).set_xlabel("sweep", size=8, color=MUTED)
    axes.set_ylabel("J", size=8, color=MUTED, rotation=0, labelpad=8)

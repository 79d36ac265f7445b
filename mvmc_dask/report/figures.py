"""The report's plots as matplotlib Figures, with titles and legends. None touches pyplot."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mvmc_dask.errors import InputError
from mvmc_dask.report import drawing
from mvmc_dask.report.colouring import Colouring, colouring, comparisons
from mvmc_dask.report.style import INK, MUTED, SEQUENTIAL, literal, look, new_figure, tidy
from mvmc_dask.report.summary import Summary
from mvmc_dask.report.tables import contingency_table

PANEL = 3.1  # inches


def scatter(summary: Summary, k: int, *by: int | str) -> Figure:
    """The samples in clustering k's subspace, with a panel for each clustering or annotation in
    `by`. The default panels are those of the page."""
    _check(summary, k, *(each for each in by if not isinstance(each, str)))
    ways = [colouring(summary, k, each) for each in by or comparisons(summary, k)]
    legend_rows = max(-(-len(way.names) // _legend_columns(way)) for way in ways)
    height = PANEL + 0.3 + 0.17 * legend_rows
    figure = new_figure(PANEL * len(ways), height)
    for place, way in enumerate(ways):
        side = PANEL - 0.2
        box = (place + 0.1 / PANEL, height - 0.35 - side, side / PANEL, side)
        axes = figure.add_axes(tuple(np.divide(box, [len(ways), height] * 2)))
        drawing.draw_scatter(axes, summary, k, way)
        _title(axes, f"coloured by {literal(way.title)}")
        _legend(axes, way)
    return figure


def overview(summary: Summary) -> Figure:
    """Each clustering in its own subspace, beside the same plot coloured by another."""
    found = summary.findings.clusterings
    rows, columns = -(-len(found) // 2), min(len(found), 2)
    figure = new_figure(2.8 * columns**2, 3.15 * rows, layout="constrained")
    parts = figure.subfigures(rows, columns, squeeze=False, wspace=0.04, facecolor="white")
    for each, part in zip(found, parts.flat, strict=False):
        k = each.number
        view = literal(each.views.index[0])
        heading = (
            f"Clustering {k}: {each.n_clusters} clusters, {each.views.iloc[0]:.0%} from {view}"
        )
        part.suptitle(
            heading, x=0.01, ha="left", size=11 if columns > 1 else 7.5, weight="bold", color=INK
        )
        shown = [by for by in comparisons(summary, k) if not isinstance(by, str)][:2]
        for by, axes in zip(shown, part.subplots(1, len(shown), squeeze=False).flat, strict=True):
            drawing.draw_scatter(axes, summary, k, colouring(summary, k, by))
            _title(axes, "its clusters" if by == k else f"the same, coloured by clustering {by}")
    return figure


def contingency(summary: Summary, k: int, other: int | str) -> Figure:
    """How the samples of each cluster of k spread over another clustering or an annotation."""
    _check(summary, k, *([] if isinstance(other, str) else [other]))
    table = contingency_table(summary.evaluation, k, other)
    table = table.loc[table.index.isin(table.sum(axis=1).nlargest(100).index)]
    width, height = np.clip(0.24 * np.array(table.shape[::-1]), 2.2, 24)
    figure = new_figure(width + 2, height + 0.7, layout="constrained")
    axes = tidy(figure.add_subplot())
    shares = table / table.sum().clip(lower=1)
    image = axes.imshow(shares, SEQUENTIAL, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.set_xticks(range(table.shape[1]), map(str, table.columns))
    axes.set_yticks(range(len(table)), map(literal, pd.Index(table.index)))
    axes.set_xlabel(table.columns.name, size=9, color=MUTED)
    axes.set_ylabel(literal(table.index.name), size=9, color=MUTED)
    _colour_bar(figure, image, "share of the column")
    return figure


def representations(summary: Summary, k: int) -> Figure:
    """What is shared (U) and what is clustering k's own (D_k), between samples sorted by k."""
    _check(summary, k)
    *matrices, clusters = drawing.ordered_representations(summary, k)
    figure = new_figure(2 * PANEL + 0.7, PANEL + 0.1, layout="constrained")
    titles = ["Shared: $nU$", f"Individual: $nD_{{{k}}}$"]
    for axes, matrix, title in zip(figure.subplots(1, 2), matrices, titles, strict=True):
        image = drawing.draw_representation(axes, matrix, clusters, drawing.colour_limit(*matrices))
        _title(axes, title)
    _colour_bar(figure, image, "")
    return figure


def checkerboard(summary: Summary, view: str) -> Figure:
    """MVMCC's mean of each feature cluster in each sample cluster, in the scaled view."""
    if view not in summary.result.co_clusters:
        raise InputError(
            f"The result has no feature clusters for {view!r}. Only MVMCC finds them; this result "
            f"has them for {list(summary.result.co_clusters)}."
        )
    figure = new_figure(PANEL + 0.6, PANEL, layout="constrained")
    _colour_bar(figure, drawing.draw_checkerboard(figure.add_subplot(), summary, view), "")
    return figure


def convergence(summary: Summary) -> Figure:
    """J after each sweep."""
    figure = new_figure(4.2, 2.3, layout="constrained")
    drawing.draw_objective(figure.add_subplot(), summary.result.objective)
    return figure


def _check(summary: Summary, *clusterings: int) -> None:
    h = len(summary.result.n_clusters)
    if wrong := [k for k in clusterings if k not in range(h)]:
        raise InputError(f"There is no clustering {wrong[0]!r}. Give a number from 0 to {h - 1}.")


def _title(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", size=9.5, color=INK)


def _entries(way: Colouring) -> list[str]:
    pairs = zip(way.tags, way.names, strict=True)
    return [literal(name if tag == name else f"{tag}: {name}") for tag, name in pairs]


def _legend_columns(way: Colouring) -> int:
    return max(1, 44 // (max(map(len, _entries(way)), default=0) + 5))


def _legend(axes: Axes, way: Colouring) -> None:
    looks = map(look, way.looks)
    handles = [Line2D([], [], color=colour, marker=shape, ls="", ms=4) for colour, shape in looks]
    spacing = {"handlelength": 0.8, "handletextpad": 0.3, "columnspacing": 1, "borderpad": 0}
    legend = axes.legend(
        handles,
        ["-"] * len(handles),  # matplotlib would leave out a name that begins with _
        ncols=_legend_columns(way),
        loc="upper left",
        bbox_to_anchor=(0, 0),
        frameon=False,
        fontsize=7.5,
        labelcolor=INK,
        **spacing,
    )
    for text, entry in zip(legend.get_texts(), _entries(way), strict=True):
        text.set_text(entry)


def _colour_bar(figure: Figure, image: ScalarMappable, label: str) -> None:
    bar = figure.colorbar(image, ax=figure.axes, shrink=0.7, aspect=25)
    tidy(bar.ax).set_ylabel(label, size=8, color=MUTED)

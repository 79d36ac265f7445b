"""The HTML page and the notebook view. A user's text reaches them only through Jinja's escaping."""

import base64
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from mvmc_dask import __version__
from mvmc_dask.exports.files import OutputFile
from mvmc_dask.metrics.evaluation import Evaluation, Overlap
from mvmc_dask.metrics.measure import evaluate
from mvmc_dask.report import drawing, figures, findings, style
from mvmc_dask.report.colouring import Colouring, colouring, comparisons
from mvmc_dask.report.members import UNSURE
from mvmc_dask.report.sources import stored_evaluation
from mvmc_dask.report.summary import Summary, summarise
from mvmc_dask.report.tables import contingency_table
from mvmc_dask.result import Result

# What the page shows at most; the exported tables hold the rest.
LIMITS = {"sections": 12, "pairs": 6, "annotations": 12, "views": 12, "clusters": 100, "notes": 60}
FINE_DPI, COARSE_DPI = 200, 130  # the second keeps a page of many clusterings small
TABLE_SIDE = 50
LONGEST_TEXT = 60
NOTEBOOK_ROWS = 200_000  # a larger result is not evaluated just to be displayed


def write_report(
    result: Result, path: str | os.PathLike[str], views: Any = None, made_from: str = ""
) -> None:
    """Write one self-contained page that explains the clusterings.

    `views` are those of the fit, by default its store. Without them the page cannot name the
    features that mark each cluster, and says so.
    """
    OutputFile(path).check()
    write_page(summarise(result, views), path, made_from)


def write_page(summary: Summary, path: str | os.PathLike[str], made_from: str = "") -> None:
    html = _environment().get_template("page.html").render(_context(summary))
    with OutputFile(path).writing(made_from) as draft:
        draft.write_text(html, encoding="utf-8", errors="replace")


def notebook_html(result: Result) -> str:
    """The opening of the report, as a fragment. It reads no view and draws nothing."""
    evaluation = stored_evaluation(result)
    if evaluation is None and result.dataset.sizes["sample"] <= NOTEBOOK_ROWS:
        with suppress(OSError):  # its rows are gone once its scratch is discarded
            evaluation = evaluate(result)
    template = _environment().get_template("notebook.html")
    found = findings.Findings.of(result, evaluation)
    return template.render(result=result, evaluation=evaluation, findings=found)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(
        short=lambda text, most=LONGEST_TEXT: style.shortened(str(text), most),
        count="{:,}".format,
        number=lambda value: "n/a" if value is None else f"{value:z.2f}".replace("-", "−"),
        percent=_percent,
        overlap_words=findings.overlap_words,
    )
    environment.globals.update(limits=LIMITS, style=style, unsure=UNSURE, version=__version__)
    return environment


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _context(summary: Summary) -> dict[str, Any]:
    result, evaluation = summary.result, summary.evaluation
    shown = summary.findings.clusterings[: LIMITS["sections"]]
    dpi = FINE_DPI if len(shown) <= 4 else COARSE_DPI
    pairs = findings.most_alike(evaluation)[: LIMITS["pairs"]]
    best = {name: known.matches[known.best].nmi for name, known in evaluation.known.items()}
    labelings = sorted(best, key=lambda name: -findings.beyond_chance(best[name]))
    return {
        "summary": summary,
        "result": result,
        "evaluation": evaluation,
        "findings": summary.findings,
        "sections": [_section(summary, each, dpi) for each in shown],
        "pairs": [(p, _shaded(_overlap_table(evaluation, p))) for p in pairs],
        "labelings": labelings[: LIMITS["annotations"]],
        "views": result.view_shares.max().nlargest(LIMITS["views"]).index,
        "checkerboards": [
            _checkerboard(summary, view, dpi) for view in list(result.co_clusters)[: len(shown)]
        ],
        "convergence": _source(figures.convergence(summary), FINE_DPI),
        "shades": [to_hex(style.SEQUENTIAL(0.6 * level / 10)) for level in range(11)],
        "diverging": ",".join(to_hex(style.DIVERGING(x)) for x in np.linspace(0, 1, 5)),
    }


def _overlap_table(evaluation: Evaluation, pair: Overlap) -> pd.DataFrame:
    """Wider than tall, as a page has more room that way."""
    table = contingency_table(evaluation, pair.second, pair.first)
    return table.T if table.shape[0] > table.shape[1] else table


def _source(figure: Figure, dpi: int) -> str:
    image = style.png(figure, dpi, colours=192 if dpi > COARSE_DPI else 64)
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"


def _section(summary: Summary, finding: findings.Finding, dpi: int) -> dict[str, Any]:
    k = finding.number
    ways = [colouring(summary, k, by) for by in comparisons(summary, k)]
    table = None
    if finding.closest is not None and finding.resemblance:
        table = contingency_table(summary.evaluation, k, finding.closest)
    return {
        "finding": finding,
        "numbered": table is not None and any(name[:1].isdigit() for name in table.index),
        "layout": summary.layout(k),
        "panels": [(way, _scatter(summary, k, way, dpi)) for way in ways],
        "clusters": _clusters(summary, k, table),
        "table": None if table is None else _shaded(table),
        "heat": _heat_maps(summary, k, dpi),
    }


def _scatter(summary: Summary, k: int, way: Colouring, dpi: int) -> str:
    figure = style.new_figure(2.9, 2.9)
    axes = figure.add_axes((0, 0, 1, 1))
    drawing.draw_scatter(axes, summary, k, way)
    axes.set_axis_off()
    return _source(figure, dpi)


def _heat_maps(summary: Summary, k: int, dpi: int) -> dict[str, Any]:
    common, individual, clusters = drawing.ordered_representations(summary, k)
    images = []
    for matrix in (common, individual):
        figure = style.new_figure(2.5, 2.5)
        axes = figure.add_axes((0.1, 0.09, 0.89, 0.89))
        drawing.draw_representation(
            axes, matrix, clusters, drawing.colour_limit(common, individual)
        )
        images.append(_source(figure, int(0.8 * dpi)))
    shared, own = np.square(common).sum(), np.square(individual).sum()
    return {"images": images, "rows": len(clusters), "shared": shared / (shared + own or 1)}


def _clusters(summary: Summary, k: int, known: pd.DataFrame | None) -> list[dict[str, Any]]:
    """A row of the page's table for each cluster, or for the largest if they are very many."""
    clusters = summary.clusters.loc[k].nlargest(LIMITS["clusters"], "size").sort_index()
    examples = _by_cluster(summary.examples, k)
    markers = _by_cluster(summary.markers.table, k) if summary.markers else {}
    rows = []
    for cluster, row in clusters.to_dict("index").items():
        marks, samples = markers.get(cluster, []), examples.get(cluster, [])
        row |= {
            "number": cluster,
            "width": row["size"] / clusters["size"].max(),
            "higher": [each for each in marks if each["effect"] > 0],
            "lower": [each for each in marks if each["effect"] < 0],
            "typical": [each for each in samples if each["kind"] == "typical"],
            "doubtful": [each for each in samples if each["kind"] == "borderline"],
            "mostly": None,
        }
        if known is not None and (counts := known[cluster]).any():
            row["mostly"] = counts.idxmax(), counts.max() / counts.sum()
        rows.append(row)
    return rows


def _by_cluster(table: pd.DataFrame, k: int) -> dict[Any, list[dict[Any, Any]]]:
    found: dict[Any, list[dict[Any, Any]]] = {}
    for row in table[table["clustering"] == k].to_dict("records"):
        found.setdefault(row["cluster"], []).append(row)
    return found


@dataclass(frozen=True)
class _Shaded:
    counts: pd.DataFrame
    levels: pd.DataFrame  # each cell's share of its column, in tenths
    cut: bool


def _shaded(table: pd.DataFrame) -> _Shaded:
    """The largest rows and columns, with the rows sorted so that a match shows as a diagonal."""
    shares = table / table.sum().clip(lower=1)
    rows = table.sum(axis=1).nlargest(TABLE_SIDE).index
    columns = table.sum().nlargest(TABLE_SIDE).index.sort_values()
    if table.index.dtype == object:
        rows = table.loc[rows, columns].idxmax(axis=1).sort_values(kind="stable").index
    else:
        rows = rows.sort_values()
    levels = np.ceil(10 * shares.loc[rows, columns] - 0.2).astype(int)
    return _Shaded(table.loc[rows, columns], levels, max(table.shape) > TABLE_SIDE)


def _checkerboard(summary: Summary, view: str, dpi: int) -> dict[str, Any]:
    found = summary.result.co_clusters[view]
    labels = found.feature_labels
    if summary.markers:  # the page has room for a few names, so the most telling go first
        marks = summary.markers.table
        marks = marks[(marks["view"] == view) & (marks["clustering"] == found.clustering)]
        labels = labels.iloc[
            np.argsort(~labels.index.astype(str).isin(marks["feature"]), kind="stable")
        ]
    groups = labels.groupby(labels.to_numpy()).groups
    return {
        "view": view,
        "clustering": found.clustering,
        "image": _source(figures.checkerboard(summary, view), dpi),
        "groups": list(groups.items())[:TABLE_SIDE],
    }

"""The numbers behind the report, as tidy tables and as files."""

import os
import posixpath
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from mvmc_dask.errors import InputError
from mvmc_dask.exports.labels import check_table_path, write_table
from mvmc_dask.metrics.evaluation import Evaluation, Score
from mvmc_dask.report.markers import COLUMNS
from mvmc_dask.report.summary import Summary
from mvmc_dask.store import absolute_url, filesystem, redact


def all_tables(summary: Summary) -> dict[str, pd.DataFrame]:
    """Every table by name. One that does not apply to this result has columns and no rows."""
    return {name: build(summary) for name, build in _BUILDERS.items()}


def contingency_table(evaluation: Evaluation, k: int, other: int | str) -> pd.DataFrame:
    """Samples in each cluster of k (columns) and of another clustering or annotation (rows)."""
    pairs = {(pair.first, pair.second): pair.table for pair in evaluation.overlaps}
    if isinstance(other, str) and other in evaluation.known:
        known = evaluation.known[other]
        table = pd.DataFrame(known.matches[k].table, pd.Index(known.classes, dtype=object))
    elif isinstance(other, str) or other == k:
        raise InputError(
            f"Clustering {k} has no table against {other!r}. Give the number of another "
            f"clustering, or one of {list(evaluation.known)}."
        )
    else:
        table = pd.DataFrame(pairs[other, k]) if other < k else pd.DataFrame(pairs[k, other]).T
    rows = other if isinstance(other, str) else f"clustering {other}"
    return table.rename_axis(index=rows, columns=f"clustering {k}")


def check_tables(folder: str | os.PathLike[str], file_format: str = "csv") -> None:
    """Refuse, before any long work, a folder in which `write_tables` would not write."""
    fs, path = filesystem(absolute_url(folder))
    if fs.isfile(path):
        raise InputError(f"{redact(folder)} is a file. Give a folder for the tables.")
    for name in _BUILDERS:
        check_table_path(_path(folder, name, file_format))


def write_tables(
    summary: Summary, folder: str | os.PathLike[str], file_format: str = "csv"
) -> None:
    """Write each table to `folder` as csv, tsv, xlsx or parquet."""
    check_tables(folder, file_format)
    for name, table in all_tables(summary).items():
        write_table([table], _path(folder, name, file_format), len(table))


def _path(folder: str | os.PathLike[str], name: str, file_format: str) -> str:
    return posixpath.join(folder, f"{name}.{file_format}")


def _frame(rows: list[list[Any]], columns: str) -> pd.DataFrame:
    """A column that ends in ± holds Scores, and gets its shuffled value beside it."""
    table = {}
    for place, name in enumerate(columns.split()):
        cells = [row[place] for row in rows]
        if name.endswith("±"):
            scores: list[Score] = cells
            table[name[:-1]] = np.array([score.value for score in scores], float)
            table[f"{name[:-1]}_shuffled"] = np.array([score.shuffled for score in scores], float)
        else:
            table[name] = np.array(cells, object)
    return pd.DataFrame(table).infer_objects()


def _clusterings(summary: Summary) -> pd.DataFrame:
    rows = []
    for each, found in zip(
        summary.findings.clusterings, summary.evaluation.clusterings, strict=True
    ):
        support = [getattr(found.support, name, None) for name in ("stability", "gap", "p_value")]
        verdict = [each.number, each.n_clusters, each.grade, each.reason]
        rows.append([*verdict, *support, found.silhouette, found.dunn])
    names = "clustering clusters support reason stability gap p_value silhouette± dunn±"
    return _frame(rows, names)


def _overlaps(summary: Summary) -> pd.DataFrame:
    rows = [[p.first, p.second, p.nmi, p.jaccard] for p in summary.evaluation.overlaps]
    return _frame(rows, "first second nmi± jaccard±")


def _overlap_counts(summary: Summary) -> pd.DataFrame:
    rows = [
        [pair.first, pair.second, *cell]
        for pair in summary.evaluation.overlaps
        for cell in _filled(pair.table)
    ]
    return _frame(rows, "first second first_cluster second_cluster samples")


def _annotations(summary: Summary) -> pd.DataFrame:
    rows = [
        [name, k, match.nmi, match.ari.value]
        for name, known in summary.evaluation.known.items()
        for k, match in enumerate(known.matches)
    ]
    return _frame(rows, "annotation clustering nmi± ari")


def _annotation_counts(summary: Summary) -> pd.DataFrame:
    rows = [
        [name, known.classes[row], k, cluster, count]
        for name, known in summary.evaluation.known.items()
        for k, match in enumerate(known.matches)
        for row, cluster, count in _filled(match.table)
    ]
    return _frame(rows, "annotation value clustering cluster samples")


def _filled(table: list[list[int]]) -> list[tuple[int, int, int]]:
    return [(i, j, count) for i, row in enumerate(table) for j, count in enumerate(row) if count]


def _feature_clusters(summary: Summary) -> pd.DataFrame:
    rows = [
        [view, str(feature), cluster]
        for view, found in summary.result.co_clusters.items()
        for feature, cluster in found.feature_labels.items()
    ]
    return _frame(rows, "view feature feature_cluster")


def _block_means(summary: Summary) -> pd.DataFrame:
    rows = [
        [view, found.clustering, cluster, feature_cluster, mean]
        for view, found in summary.result.co_clusters.items()
        for (feature_cluster, cluster), mean in np.ndenumerate(found.block_means)
    ]
    return _frame(rows, "view clustering cluster feature_cluster mean")


_BUILDERS: dict[str, Callable[[Summary], pd.DataFrame]] = {
    "clusterings": _clusterings,
    "clusters": lambda s: s.clusters.reset_index(),
    "markers": lambda s: s.markers.table.copy() if s.markers else pd.DataFrame(columns=COLUMNS),
    "examples": lambda s: s.examples.copy(),
    "view_shares": lambda s: s.result.view_shares.stack().reset_index(name="share"),
    "overlaps": _overlaps,
    "overlap_counts": _overlap_counts,
    "annotations": _annotations,
    "annotation_counts": _annotation_counts,
    "objective": lambda s: pd.DataFrame(enumerate(s.result.objective, 1), columns=["sweep", "J"]),
    "feature_clusters": _feature_clusters,
    "block_means": _block_means,
}

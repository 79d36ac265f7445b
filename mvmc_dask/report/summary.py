"""All that a report shows. Its size does not depend on the number of samples."""

from dataclasses import dataclass, field
from typing import Any

import dask.array as da
import pandas as pd

from mvmc_dask.metrics.evaluation import Evaluation
from mvmc_dask.metrics.measure import check_result, evaluate
from mvmc_dask.report.drawn import Drawn
from mvmc_dask.report.findings import Findings
from mvmc_dask.report.layout import Layout, lay_out
from mvmc_dask.report.markers import Markers, find_markers
from mvmc_dask.report.members import survey_members
from mvmc_dask.report.sources import fitted_views, stored_evaluation
from mvmc_dask.result import Result
from mvmc_dask.store import annotations

MOST_LABELINGS = 16  # with more, only the closest to each clustering is drawn


@dataclass(frozen=True, repr=False)
class Summary:
    result: Result
    evaluation: Evaluation
    findings: Findings
    clusters: pd.DataFrame  # by clustering and cluster: size, share, mean confidence, borderline
    examples: pd.DataFrame
    markers: Markers | None
    why_no_markers: str | None
    drawn: Drawn
    _layouts: dict[int, Layout] = field(default_factory=dict)

    def layout(self, k: int) -> Layout:
        """Where the drawn rows lie in the plots of clustering k."""
        if k not in self._layouts:
            self._layouts[k] = lay_out(self.drawn, k)
        return self._layouts[k]


def summarise(result: Result, views: Any = None) -> Summary:
    """Read what the figures, the tables and the page need.

    `views` are those of the fit, by default its store. They give the features that mark each
    cluster, and may bring further annotations.
    """
    check_result(result)
    dataset = result.dataset
    found = fitted_views(result, views)
    views, why_not = (None, found) if isinstance(found, str) else (found, None)
    members = survey_members(dataset["labels"].data, dataset["confidence"].data, result.n_clusters)
    sizes = members.totals["size"]
    evaluation = stored_evaluation(result)
    # A stored evaluation is of no use once the clusters have been renumbered.
    if evaluation is None or _sizes(evaluation) != sizes.tolist():
        evaluation = evaluate(result, views)
    findings = Findings.of(result, evaluation)
    columns = annotations(dataset) | ({} if views is None else annotations(views))
    closest = {each.closest for each in findings.clusterings}
    labelings = [name for name in evaluation.known if name in columns]
    kept = [name for name in labelings if name in closest or len(labelings) <= MOST_LABELINGS]
    known = {name: da.asarray(columns[name].data) for name in kept}
    drawn = Drawn.of(result, members, known)
    clusters = members.totals.assign(
        confidence=members.totals["confidence"] / sizes, share=sizes / dataset.sizes["sample"]
    )
    return Summary(
        result,
        evaluation,
        findings,
        clusters[["size", "share", "confidence", "borderline"]],
        drawn.examples(members),
        None if views is None else find_markers(views, drawn),
        why_not,
        drawn,
    )


def _sizes(evaluation: Evaluation) -> list[int]:
    return [size for clustering in evaluation.clusterings for size in clustering.sizes]

"""Scores of clusterings, each beside what shuffled labels or structureless data would score."""

from mvmc_dask.metrics.agreement import ari, contingency, jaccard, matched_nmi, nmi, shuffled
from mvmc_dask.metrics.distances import separation
from mvmc_dask.metrics.evaluation import Evaluation
from mvmc_dask.metrics.measure import evaluate
from mvmc_dask.metrics.support import assess_support

__all__ = [
    "Evaluation",
    "ari",
    "assess_support",
    "contingency",
    "evaluate",
    "jaccard",
    "matched_nmi",
    "nmi",
    "separation",
    "shuffled",
]

"""Scores of clusterings, each beside what shuffled labels would score."""

from mvmc_dask.metrics.agreement import ari, contingency, jaccard, matched_nmi, nmi, shuffled

__all__ = ["ari", "contingency", "jaccard", "matched_nmi", "nmi", "shuffled"]

"""A fitted model with its arrays: on the estimator, or stored and opened later."""

from mvmc_dask.result.dataset import result_dataset
from mvmc_dask.result.model import Groundwork, Model
from mvmc_dask.result.projection import lazy_features, lazy_scores, matched_scores, refuse_infinite
from mvmc_dask.result.result import CoClusters, Result, open_result

__all__ = [
    "CoClusters",
    "Groundwork",
    "Model",
    "Result",
    "lazy_features",
    "lazy_scores",
    "matched_scores",
    "open_result",
    "refuse_infinite",
    "result_dataset",
]

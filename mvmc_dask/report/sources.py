"""The views and the evaluation that belong to a result."""

from typing import Any

import dask
import numpy as np
import xarray as xr

from mvmc_dask.errors import InputError
from mvmc_dask.metrics.evaluation import Evaluation
from mvmc_dask.metrics.measure import check_same_samples, sample_rows
from mvmc_dask.progress import log
from mvmc_dask.result import Result
from mvmc_dask.store import annotations, feature_names, open_views

IDS_COMPARED = 1000
ROWS_COMPARED = 64


def stored_evaluation(result: Result) -> Evaluation | None:
    stored = result.attrs.get("evaluation")
    return Evaluation.from_dict(stored) if stored else None


def fitted_views(result: Result, views: Any) -> xr.Dataset | str:
    """The views that `result` was fitted to, or why they cannot be had.

    Wrong `views` are refused. A source that has since gone or changed is only left out.
    """
    if views is not None:
        return _checked(result, open_views(views))
    if result.source is None:
        return "the fit was not made from a store"
    try:
        return _checked(result, open_views(result.source))
    except (InputError, OSError) as error:
        log.warning("The report leaves out the features that mark each cluster. %s", error)
        return "the store that was fitted has since moved or changed"


def _checked(result: Result, views: xr.Dataset) -> xr.Dataset:
    remedy = "Pass the views that the result was fitted to, or none."
    n = result.dataset.sizes["sample"]
    check_same_samples(
        result.dataset, views, sample_rows(n, IDS_COMPARED, np.random.default_rng(0))
    )
    for name, fitted in result.features.items():
        if name not in views.data_vars:
            raise InputError(f"The views lack {name!r}. {remedy}")
        named = isinstance(fitted, list)
        if fitted != (feature_names(views, name).tolist() if named else views[name].shape[1]):
            raise InputError(f"The view {name!r} has other features than in the fit. {remedy}")
    # Ids may be absent, or the same after a store was made again from other values.
    top = slice(ROWS_COMPARED)
    ours, theirs = dask.compute(
        result.coordinates(0)[top], result.transform(views.isel(sample=top))[0]
    )
    if not np.allclose(ours, theirs, rtol=0, atol=1e-3 * np.abs(ours).max()):
        raise InputError(f"The views hold other values than in the fit. {remedy}")
    # The result's own copy of an annotation such as `labels` has `known_` before its name.
    copied = [name for name in annotations(views) if f"known_{name}" in result.dataset.coords]
    return views.drop_vars(copied)

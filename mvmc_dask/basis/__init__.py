"""Each view's scaling and leading directions, learnt from a bounded sample of its rows."""

from mvmc_dask.basis.choice import SCALINGS, check_scaling
from mvmc_dask.basis.view import ViewBasis, directions_needed, fit_view

__all__ = ["SCALINGS", "ViewBasis", "check_scaling", "directions_needed", "fit_view"]

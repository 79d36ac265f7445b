"""The Dask drivers: they carry the kernels over all rows, and keep the checkpoints."""

from mvmc_dask.engine.fitting import fit, plan_fit
from mvmc_dask.engine.inputs import Inputs
from mvmc_dask.engine.planning import Plan

__all__ = ["Inputs", "Plan", "fit", "plan_fit"]

"""The alternating steps, as NumPy kernels.

U = V Cᵀ/√n and D_k = V E_kᵀ/√n are held by their n × r factors. With Z = [F, C, R_1 … R_h, given],
E_k = Z A_k for a small A_k. So a sweep has two halves: `rows` updates C and the labels of a tile
and sums ZᵀZ, and `maps` updates the A_k and the centres from that sum. `loop` alternates them.
"""

from mvmc_dask.solver.algebra import group_means, matrix_power
from mvmc_dask.solver.loop import Rules, sweep_rows, sweep_until_settled
from mvmc_dask.solver.maps import Centres, Factorisation, PenalisedRules, first_solution
from mvmc_dask.solver.readout import Readout
from mvmc_dask.solver.relaxed import (
    Relaxed,
    fill_empty,
    largest_entry,
    multiplicative_step,
    softened,
)
from mvmc_dask.solver.rows import sweep_tile
from mvmc_dask.solver.state import Columns, FeatureSide, Fit, Penalties, Solution, Step, Sums

__all__ = [
    "Centres",
    "Columns",
    "Factorisation",
    "FeatureSide",
    "Fit",
    "PenalisedRules",
    "Penalties",
    "Readout",
    "Relaxed",
    "Rules",
    "Solution",
    "Step",
    "Sums",
    "fill_empty",
    "first_solution",
    "group_means",
    "largest_entry",
    "matrix_power",
    "multiplicative_step",
    "softened",
    "sweep_rows",
    "sweep_tile",
    "sweep_until_settled",
]

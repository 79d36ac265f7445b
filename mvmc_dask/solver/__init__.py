"""The alternating steps, as NumPy kernels.

U = V Cᵀ/√n and D_k = V E_kᵀ/√n are held by their n × r factors. With Z = [F, C, R_1 … R_h, given],
E_k = Z A_k for a small A_k. So a sweep has two halves: `rows` updates C and the labels of a tile
and sums ZᵀZ, and `maps` updates the A_k and the centres from that sum. `loop` alternates them.
"""

from mvmc_dask.solver.loop import sweep_rows, sweep_until_settled
from mvmc_dask.solver.maps import first_solution
from mvmc_dask.solver.readout import Readout
from mvmc_dask.solver.rows import sweep_tile
from mvmc_dask.solver.state import Columns, Penalties, Solution, Step, Sums

__all__ = [
    "Columns",
    "Penalties",
    "Readout",
    "Solution",
    "Step",
    "Sums",
    "first_solution",
    "sweep_rows",
    "sweep_tile",
    "sweep_until_settled",
]

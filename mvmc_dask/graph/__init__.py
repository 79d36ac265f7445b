"""Neighbour graphs within random tiles of rows, and their Laplacian."""

from mvmc_dask.graph.laplacian import (
    affinity,
    kernel_widths,
    laplacian,
    laplacian_of,
    weighted_neighbours,
)
from mvmc_dask.graph.layout import GRAPH_ROWS, Layout

__all__ = [
    "GRAPH_ROWS",
    "Layout",
    "affinity",
    "kernel_widths",
    "laplacian",
    "laplacian_of",
    "weighted_neighbours",
]

"""The rest of the paper, as NumPy kernels for the same sweeps: MVMCC, and the printed model."""

from mvmc_dask.variants.checkerboards import Checkerboards
from mvmc_dask.variants.linear import LinearEmbedding, PlainStart
from mvmc_dask.variants.printed import (
    PAPER_PENALTIES,
    PrintedRules,
    RawBasis,
    check_printed_size,
    prepare_printed,
)
from mvmc_dask.variants.targets import co_directions, prepare_co, start_co

__all__ = [
    "PAPER_PENALTIES",
    "Checkerboards",
    "LinearEmbedding",
    "PlainStart",
    "PrintedRules",
    "RawBasis",
    "check_printed_size",
    "co_directions",
    "prepare_co",
    "prepare_printed",
    "start_co",
]

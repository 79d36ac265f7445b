"""U, D_k, W_v and L as blocked n × n Dask arrays. Any block is made from two blocks of rows."""

import dask.array as da
import numpy as np
import xarray as xr
from scipy import sparse

from mvmc_dask.arrays import Array
from mvmc_dask.result.dataset import times
from mvmc_dask.result.model import Model
from mvmc_dask.solver import Columns

DENSE_BLOCK_ROWS = 2048
ROW_BLOCK_ROWS = 65536


def _rows(dataset: xr.Dataset, name: str) -> da.Array:
    return dataset[name].data.rechunk((ROW_BLOCK_ROWS, *[-1] * (dataset[name].ndim - 1)))


def sample_basis(dataset: xr.Dataset, model: Model) -> da.Array:
    """V, whose orthonormal columns span those of F."""
    return times(_rows(dataset, "embedding"), model.whitening / np.sqrt(dataset.sizes["sample"]))


def individuality_factor(dataset: xr.Dataset, model: Model, k: int) -> da.Array:
    """E_k."""
    names = ["embedding", "commonality_factor", "labels", "given"]
    parts = [_rows(dataset, name) for name in names if name in dataset]
    return da.map_blocks(
        _mapped,
        *parts,
        columns=model.solution.columns,
        matrix=model.solution.maps[k],
        chunks=parts[0].chunks,
        meta=np.empty((0, 0)),
    )


def _mapped(
    features: Array,
    common: Array,
    labels: Array,
    given: Array | None = None,
    *,
    columns: Columns,
    matrix: Array,
) -> Array:
    return columns.assemble(features, common, labels, given) @ matrix


def representation(basis: da.Array, factor: da.Array) -> da.Array:
    """V·factorᵀ/√n: U for the factor C, and D_k for E_k."""
    left, right = (array.rechunk((DENSE_BLOCK_ROWS, -1)) for array in (basis, factor))
    return da.blockwise(
        np.inner,
        "ij",
        left / np.sqrt(len(left)),
        "if",
        right,
        "jf",
        concatenate=True,
        align_arrays=False,
        meta=np.empty((0, 0)),
    )


def affinity(dataset: xr.Dataset, view: int) -> da.Array:
    """W of one view."""
    return _graph_matrix(dataset, [view], None)


def laplacian(dataset: xr.Dataset, model: Model) -> da.Array:
    """Σ_v (Λ_v − W_v), divided by its mean degree."""
    return _graph_matrix(dataset, list(range(dataset.sizes["view"])), model.groundwork.mean_degree)


def _graph_matrix(dataset: xr.Dataset, views: list[int], mean_degree: float | None) -> da.Array:
    numbers = da.arange(dataset.sizes["sample"], chunks=ROW_BLOCK_ROWS)
    neighbours, weights = _rows(dataset, "neighbors"), _rows(dataset, "neighbor_weights")
    return da.blockwise(
        _graph_block,
        "ij",
        *(numbers, "i", neighbours, "ivk", weights, "ivk"),
        *(numbers, "j", neighbours, "jvk", weights, "jvk"),
        *(_rows(dataset, "degree"), "i"),
        views=views,
        mean_degree=mean_degree,
        concatenate=True,
        align_arrays=False,
        meta=sparse.csr_array((0, 0)),
    )


def _graph_block(*parts: Array, views: list[int], mean_degree: float | None) -> sparse.csr_array:
    rows, row_neighbours, row_weights, columns, column_neighbours, column_weights, degree = parts
    total = sparse.csr_array((len(rows), len(columns)))
    for view in views:
        outgoing = _edges_into(columns, row_neighbours[:, view], row_weights[:, view])
        incoming = _edges_into(rows, column_neighbours[:, view], column_weights[:, view])
        total = total + outgoing.maximum(incoming.T)
    if mean_degree is None:
        return total
    if rows[0] == columns[0]:
        total = total - sparse.diags_array(degree)
    return sparse.csr_array(total / -mean_degree)


def _edges_into(span: Array, neighbours: Array, weights: Array) -> sparse.csr_array:
    inside = (neighbours >= span[0]) & (neighbours <= span[-1])
    places = (np.nonzero(inside)[0], neighbours[inside] - span[0])
    return sparse.csr_array((weights[inside].astype(float), places), (len(neighbours), len(span)))

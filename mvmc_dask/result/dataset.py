"""The variables of a result, each declared once."""

from collections.abc import Mapping

import dask.array as da
import numpy as np
import xarray as xr

from mvmc_dask.result.model import Model
from mvmc_dask.store import as_text

# name -> dimensions after `sample`, description
ROW_VARIABLES = {
    "labels": (("clustering",), "the cluster of each sample in each clustering"),
    "confidence": (("clustering",), "the probability of that cluster"),
    "memberships": (("cluster",), "the non-negative R_1 to R_h, side by side"),
    "embedding": (("factor",), "F, the joint features"),
    "commonality_factor": (("factor",), "C, the factor of U"),
    "given": (("given_column",), "the encoded labelings and covariates that were given"),
    "has_view": (("view",), "whether the sample has the view"),
    "neighbors": (("view", "neighbor"), "row numbers of the nearest samples"),
    "neighbor_weights": (("view", "neighbor"), "their weights, before symmetrising"),
    "degree": ((), "the row sums of all affinities"),
    "cluster_basis": (("cluster",), "B_1 to B_h, side by side"),
}


def result_dataset(
    arrays: Mapping[str, da.Array], model: Model, described: xr.Dataset
) -> xr.Dataset:
    """The row arrays of a fit, with what follows from them and the samples' descriptions."""
    solution = model.solution
    n, h = arrays["labels"].shape
    centres = np.vstack([model.centres(k) for k in range(h)])
    arrays = {
        **arrays,
        "cluster_basis": times(arrays["embedding"], model.whitening @ centres.T / n, np.float32),
    }
    variables = row_variables({name: array for name, array in arrays.items() if array.size})
    variables["individuality_map"] = xr.Variable(
        ("clustering", "term", "factor"),
        np.stack(solution.maps),
        {"description": "A_k: the factor of D_k is [F, C, R_1 ... R_h, given] times A_k"},
    )
    variables["objective"] = xr.Variable("sweep", solution.objective, {"description": "J"})
    coords = {
        "clustering": xr.Variable("clustering", np.arange(h)),
        "view": xr.Variable("view", np.array(model.groundwork.graph_views, object)),
    }
    for fit in solution.fits:
        if (side := fit.features) is not None:
            features, clusters = f"{side.view}_feature", f"{side.view}_feature_cluster"
            names = model.groundwork.feature_names.get(side.view, range(len(side.labels)))
            coords[features] = xr.Variable(features, as_text(np.array(names, object)))
            variables[f"{features}_labels"] = xr.Variable(features, side.labels)
            variables[f"{side.view}_block_means"] = xr.Variable(
                (clusters, f"{side.view}_sample_cluster"), side.block_means
            )
    return with_descriptions(variables, coords, described)


def row_variables(arrays: Mapping[str, da.Array]) -> dict[str, xr.Variable]:
    return {
        name: xr.Variable(("sample", *dims), arrays[name], {"description": description})
        for name, (dims, description) in ROW_VARIABLES.items()
        if name in arrays
    }


def with_descriptions(
    variables: dict[str, xr.Variable], coords: dict[str, xr.Variable], described: xr.Dataset
) -> xr.Dataset:
    """A Dataset with the ids and annotations of `described`.

    An annotation whose name the result needs, such as `labels`, gets `known_` before it.
    """
    ours = {
        "model",
        *ROW_VARIABLES,
        *variables,
        *(dim for v in variables.values() for dim in v.dims),
    }
    ours -= {"sample"}
    columns = {
        str(name): c.variable for name, c in described.coords.items() if c.dims == ("sample",)
    }
    for name, column in columns.items():
        free = name
        while free in ours or (free != name and free in columns):
            free = f"known_{free}"
        coords = coords | {free: column}
    return xr.Dataset(variables, xr.Coordinates(coords, indexes={}))


def times(rows: da.Array, matrix: np.ndarray, dtype: type = np.float64) -> da.Array:
    """`rows @ matrix` with one task for each block, where Dask's own product takes several."""
    return rows.map_blocks(
        _times,
        matrix=matrix,
        result_type=dtype,
        chunks=(rows.chunks[0], (matrix.shape[1],)),
        meta=np.empty((0, 0), dtype),
    )


def _times(rows: np.ndarray, matrix: np.ndarray, result_type: type) -> np.ndarray:
    return (rows @ matrix).astype(result_type, copy=False)

"""From views to scores and on to F: for the rows of a fit, and for new ones."""

from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from mvmc_dask.arrays import Array, Block
from mvmc_dask.basis import ViewBasis
from mvmc_dask.errors import InputError
from mvmc_dask.result.model import Groundwork
from mvmc_dask.store import feature_names
from mvmc_dask.tasks import shared
from mvmc_dask.variants import RawBasis

CHUNK_ROWS = 32768


def refuse_infinite(name: str, first_row: int, block: Block) -> bool:
    """Raise InputError if the block holds an infinity. Returns whether it holds NaN."""
    values = block if isinstance(block, np.ndarray) else block.data
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return False
    if (infinite := np.isinf(values)).any():
        if isinstance(block, np.ndarray):
            row, column = np.unravel_index(infinite.argmax(), block.shape)
        else:
            row, column = (places[infinite.argmax()] for places in block.tocoo().coords)
        raise InputError(
            f"The view {name!r} has an infinite value in row {first_row + row}, column {column} "
            "(counting from 0). Replace it with a number, or with NaN if it is unknown."
        )
    return True


def lazy_scores(
    name: str, basis: ViewBasis | RawBasis, view: da.Array, order: Array | None = None
) -> da.Array:
    """A view's scores, from the columns in `order` if that is given.

    They are rounded to float32, which also removes most of the rounding that depends on chunks.
    """
    firsts = np.cumsum((0, *view.chunks[0][:-1]))
    return da.map_blocks(
        _scores,
        view,
        da.from_array(firsts[:, None], chunks=1),
        shared((name, basis, order), "basis"),
        chunks=(view.chunks[0], (basis.loadings.shape[1],)),
        meta=np.empty((0, 0), np.float32),
    )


def _scores(block: Block, first_row: Array, job: tuple[str, ViewBasis, Array | None]) -> Array:
    name, basis, order = job
    refuse_infinite(name, first_row.item(), block)
    return basis.project(block if order is None else block[:, order]).astype(np.float32)


def matched_scores(groundwork: Groundwork, views: xr.Dataset) -> dict[str, da.Array]:
    """The scores of new rows, whose views and features are matched by name."""
    names, found = list(groundwork.bases), [str(name) for name in views.data_vars]
    if found == [f"view_{place}" for place in range(len(names))] and set(found) != set(names):
        sources = dict(zip(names, found, strict=True))  # a plain list, in the order of the fit
    else:
        sources = {name: name for name in names if name in found}
    if absent := [name for name in groundwork.graph_views if name not in sources]:
        raise InputError(
            f"The model needs the view {absent[0]!r}, and the new data have only: "
            f"{', '.join(found)}. Add it under that name; rows of NaN mark samples that lack it."
        )
    scores = {}
    for name, basis in groundwork.bases.items():
        if name in groundwork.graph_views:
            order = _feature_order(groundwork, name, views, sources[name])
            array = lazy_scores(name, basis, views[sources[name]].data, order)
        else:
            shape = (views.sizes["sample"], basis.loadings.shape[1])
            array = da.zeros(shape, dtype=np.float32, chunks=(CHUNK_ROWS, -1))
        scores[name] = array.rechunk((CHUNK_ROWS, -1))
    return scores


def lazy_features(groundwork: Groundwork, scores: dict[str, da.Array]) -> da.Array:
    """F of the rows that have these scores."""
    arrays = list(scores.values())
    return da.map_blocks(
        _features,
        shared((list(scores), groundwork.prepared.embedding), "embedding"),
        *arrays,
        chunks=(arrays[0].chunks[0], (groundwork.sample_features.shape[1],)),
        meta=np.empty((0, 0)),
    )


def _features(job: Any, *scores: Array) -> Array:
    names, embedding = job
    return embedding.features(
        {name: values.astype(np.float64) for name, values in zip(names, scores, strict=True)}
    )


def _feature_order(
    groundwork: Groundwork, name: str, views: xr.Dataset, source: str
) -> Array | None:
    fitted, count = groundwork.feature_names.get(name), groundwork.feature_counts[name]
    named = f"{source}_feature" in views.coords
    brought = pd.Index(feature_names(views, source))
    if fitted is None and named and set(brought) >= set(numbers := list(map(str, range(count)))):
        fitted = numbers  # the columns of a table without names, which may since have been moved
    if fitted is None or not named:
        if views[source].shape[1] != count:
            raise InputError(
                f"The view {name!r} has {views[source].shape[1]} features, and the model was "
                f"fitted on {count}. Bring the same features in the same order."
            )
        return None
    if brought.tolist() == fitted:
        return None
    if brought.has_duplicates or len(set(fitted)) < count:
        raise InputError(
            f"The view {name!r} repeats a feature name, so its features cannot be matched by name. "
            "Bring them in the order of the fit, or make the names unique."
        )
    order = brought.get_indexer(pd.Index(fitted))
    if len(absent := np.flatnonzero(order < 0)):
        examples = ", ".join(repr(fitted[place]) for place in absent[:3])
        raise InputError(
            f"The view {name!r} lacks {len(absent)} of the model's {count} features, such as "
            f"{examples}. Add them, as NaN if they were not measured."
        )
    return order

"""What the user already knows (batch, donor, age), for the clusterings to differ from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.store import annotations, as_text, sample_ids

MAX_CODES = 32  # whole numbers with more distinct values than this are a covariate, such as age
MAX_CATEGORIES = 256
CHUNK_ROWS = 65536


@dataclass(frozen=True)
class Known:
    """A labeling, with its categories, or a covariate, with its mean and deviation."""

    name: str
    categories: list[str] | None = None
    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def learn(cls, name: str, values: Array) -> Self:
        if values.dtype.kind in "iuf":
            if np.isinf(values).any():
                raise InputError(f"given {name!r} holds infinite values. Replace them with NaN.")
            present = values[~np.isnan(values)].astype(np.float64)
            if len(np.unique(present)) > MAX_CODES or (present % 1).any():
                return cls(name, None, float(present.mean()), float(present.std()) or 1.0)
        categories, sizes = np.unique(_as_text(values), return_counts=True)
        if len(categories) > MAX_CATEGORIES or (sizes.max() == 1 and values.dtype.kind in "OUST"):
            raise InputError(
                f"given {name!r} has {len(categories)} or more categories, so it looks like an id. "
                f"Give a labeling of at most {MAX_CATEGORIES}, or a numeric covariate."
            )
        if sizes.max() == 1:
            return cls(name, None, float(np.nanmean(values)), float(np.nanstd(values)) or 1.0)
        return cls(name, categories.tolist())

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    @property
    def note(self) -> str:
        kind = "a covariate" if self.categories is None else f"a labeling of {self.width} groups"
        return f"given {self.name}: taken as {kind}"

    def encode(self, values: Array) -> Array:
        """A missing covariate counts as average, and a new category as none of the known ones."""
        if self.categories is None:
            if values.dtype.kind not in "biuf":
                raise InputError(f"given {self.name!r} was a number in the fit. Give numbers here.")
            scaled = (values.astype(np.float64) - self.mean) / self.deviation
            return np.nan_to_num(scaled, posinf=0, neginf=0)[:, None].astype(np.float32)
        codes = pd.Index(self.categories).get_indexer(pd.Index(_as_text(values)))
        return (codes[:, None] == np.arange(self.width)).astype(np.float32)


def _as_text(values: Array) -> Array:
    """1, 1.0 and "1" are one category."""
    return (
        pd.Series(as_text(values)).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True).to_numpy(object)
    )


def design_matrix(known: list[Known], columns: dict[str, da.Array]) -> da.Array:
    """The encoded columns side by side, in blocks of whole rows."""
    parts = [
        columns[each.name].map_blocks(
            each.encode,
            new_axis=1,
            chunks=(columns[each.name].chunks[0], (each.width,)),
            meta=np.empty((0, 0), np.float32),
        )
        for each in known
    ]
    return da.concatenate(parts, axis=1).rechunk({1: -1})


def given_columns(given: Any, dataset: xr.Dataset) -> dict[str, da.Array]:
    """Each labeling or covariate in `given`, by name, as a lazy column in the views' row order."""
    n = dataset.sizes["sample"]
    columns = {}
    for name, values in _named(given, dataset).items():
        if isinstance(values, str):
            values = _annotation(values, dataset)
        elif (
            isinstance(values, xr.DataArray)
            and values.ndim == 1
            and values.dims[0] in values.coords
        ):
            values = pd.Series(values.to_numpy(), values[values.dims[0]].to_numpy())
        if isinstance(values, pd.Series):
            values = _aligned(name, values, dataset)
        elif isinstance(values, xr.DataArray):
            values = values.data
        if not isinstance(values, da.Array):
            values = np.asarray(values)
        if values.shape != (n,):
            raise InputError(
                f"given {name!r} has shape {values.shape}, but the views have {n} samples. "
                "Give one value for each sample."
            )
        if not isinstance(values, da.Array):
            values = da.from_array(values, chunks=CHUNK_ROWS, name=False)
        columns[name] = values.rechunk(CHUNK_ROWS)
    return columns


def _named(given: Any, dataset: xr.Dataset) -> dict[str, Any]:
    if given is None:
        return {}
    if isinstance(given, Mapping | pd.DataFrame):
        return {str(name): given[name] for name in given}
    if isinstance(given, pd.Categorical):
        given = pd.Series(given)
    if getattr(given, "ndim", None) == 2:
        return {f"given{place}": given[:, place] for place in range(given.shape[1])}
    listed = isinstance(given, list | tuple)
    if listed and len(given) == dataset.sizes["sample"] and np.ndim(given[0]) == 0:
        listed = False  # one value for each sample, not a list of names
    named: dict[str, Any] = {}
    for place, item in enumerate(given if listed else [given]):
        if isinstance(item, Mapping | pd.DataFrame):
            named |= _named(item, dataset)
        else:
            named[item if isinstance(item, str) else f"given{place}"] = item
    return named


def _annotation(name: str, dataset: xr.Dataset) -> xr.DataArray:
    known = annotations(dataset)
    if name not in known:
        raise InputError(
            f"given names {name!r}, which is not an annotation of these views. "
            f"They have: {', '.join(known) or 'none'}."
        )
    return known[name]


def _aligned(name: str, values: pd.Series, dataset: xr.Dataset) -> Array:
    """By id where the views have ids, and otherwise in order."""
    numbered = values.index.equals(pd.RangeIndex(len(values)))
    if "sample" in dataset.coords:
        ids, index = np.asarray(sample_ids(dataset)), pd.Index(as_text(values.index))
        places = index.get_indexer(ids) if index.is_unique else np.full(len(ids), -1)
        if (places >= 0).all():
            values = values.iloc[places]
        elif not numbered:
            raise InputError(
                f"given {name!r} does not have exactly one entry for the sample "
                f"{ids[places.argmin()]!r}. Index it by the views' sample ids, or pass a plain "
                "array in their order."
            )
    elif not numbered and values.index.sort_values().equals(pd.RangeIndex(len(values))):
        raise InputError(
            f"given {name!r} is indexed by shuffled row numbers, and the views have no ids, so its "
            "order is ambiguous. Pass .sort_index() to go by those numbers, or .to_numpy() to keep "
            "its order."
        )
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(np.float64, na_value=np.nan)
    return as_text(values.to_numpy(object))

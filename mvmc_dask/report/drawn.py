"""The bounded set of rows that the plots, the heat maps and the examples are made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from mvmc_dask.arrays import Array
from mvmc_dask.metrics.measure import sample_rows
from mvmc_dask.report.members import CLUSTER, EXAMPLES, LEAST_DRAWN, Members
from mvmc_dask.result import Result
from mvmc_dask.store import as_text, sample_ids, take_rows

RANDOM_ROWS = 5000
_VARIABLES = ("labels", "confidence", "embedding", "commonality_factor", "given")


@dataclass(frozen=True)
class Drawn:
    """A random sample, with some rows of every cluster and the borderline rows added."""

    rows: Array  # sorted row numbers, which the other arrays follow
    priority: Array  # shuffles the random rows and puts the added ones after them
    ids: Array
    annotations: dict[str, Array]  # as text, "" where missing
    variables: xr.Dataset
    result: Result

    @classmethod
    def of(cls, result: Result, members: Members, known: dict[str, da.Array]) -> Self:
        rng = np.random.default_rng(0)
        dataset = result.dataset
        random = sample_rows(dataset.sizes["sample"], RANDOM_ROWS, rng)
        rows = np.unique(np.r_[random, members.first["row"], members.borderline["row"]])
        variables, ids, classes = dask.compute(
            {name: take_rows(dataset[name].data, rows) for name in _VARIABLES if name in dataset},
            take_rows(sample_ids(dataset), rows),
            {name: take_rows(values, rows) for name, values in known.items()},
        )
        # An added row stands in only where a cluster has too few, and a borderline one last.
        tier = np.select([np.isin(rows, random), np.isin(rows, members.first["row"])], [0, 1], 2)
        return cls(
            rows,
            tier + rng.random(len(rows)),
            ids if ids.dtype.kind in "iu" else as_text(ids),
            {name: _class_names(values) for name, values in classes.items()},
            xr.Dataset({name: (dataset[name].dims, variables[name]) for name in variables}),
            result,
        )

    @property
    def labels(self) -> Array:
        return self.variables["labels"].to_numpy()

    @cached_property
    def coordinates(self) -> list[Array]:
        """The rows in each clustering's own subspace."""
        small = self._as_result(np.arange(len(self.rows)))
        return _now(*map(small.coordinates, range(len(small.n_clusters))))

    def places(self, k: int, count: int, least: int = LEAST_DRAWN) -> Array:
        """Up to `count` rows in random order, and more until each cluster of k has `least`."""
        order = np.argsort(self.priority)
        random = (np.arange(len(order)) < count) & (self.priority[order] < 1)
        needed = pd.Series(order).groupby(self.labels[order, k]).cumcount().to_numpy() < least
        return order[random | needed]

    def representations(self, k: int, places: Array) -> list[Array]:
        """n·U and n·D_k between some rows."""
        small = self._as_result(places)
        # Both matrices carry a factor of one over the number of rows in the result.
        return [len(places) * part for part in _now(small.commonality, small.individuality[k])]

    def examples(self, members: Members) -> pd.DataFrame:
        """The drawn rows nearest to each cluster's centre, and the least certain of all rows."""
        borderline = members.borderline.assign(kind="borderline")
        typical = pd.concat(map(self._typical, range(self.labels.shape[1]))).assign(kind="typical")
        table = pd.concat([typical, borderline]).sort_values(CLUSTER, kind="stable")
        table["sample"] = self.ids[np.searchsorted(self.rows, table["row"])]
        table["confidence"] = table["confidence"].astype(float)
        return table[[*CLUSTER, "kind", "sample", "row", "confidence"]].reset_index(drop=True)

    def _typical(self, k: int) -> pd.DataFrame:
        places = self.places(k, RANDOM_ROWS)
        clusters, points = self.labels[places, k], pd.DataFrame(self.coordinates[k][places])
        distances = ((points - points.groupby(clusters).transform("mean")) ** 2).sum(axis=1)
        confidence = self.variables["confidence"].to_numpy()[places, k]
        table = pd.DataFrame(
            {"clustering": k, "cluster": clusters, "row": self.rows[places]}
        ).assign(confidence=confidence)
        return table.iloc[np.argsort(distances.to_numpy())].groupby("cluster").head(EXAMPLES)

    def _as_result(self, places: Array) -> Result:
        return Result(self.variables.isel(sample=places).chunk(), self.result.model)


def _now(*arrays: da.Array) -> list[Array]:
    return list(dask.compute(*arrays, scheduler="synchronous"))  # too small to send to a cluster


def _class_names(values: Array) -> Array:
    names = as_text(values)
    if values.dtype.kind == "f":
        return np.array([name.removesuffix(".0") for name in names], object)
    return names

"""One data set: its views, its known classes, and the rows on which distances are measured."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from pathlib import PurePosixPath

import dask
import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from mvmc_dask.arrays import Array, Block
from mvmc_dask.errors import InputError
from mvmc_dask.ingestion import ingest, source_paths
from mvmc_dask.store import (
    absolute_url,
    annotations,
    fingerprint,
    is_sparse,
    open_views,
    redact,
    stored_kind,
    take_rows,
)

MEASURED_ROWS = 20_000  # SC and DI take time quadratic in this
MAX_CELLS = 2**27
MAX_CLASSES = 200


@dataclass(frozen=True)
class Data:
    name: str
    origin: list[tuple[str, str]]  # the place and fingerprint of each file
    views: xr.Dataset
    classes: dict[str, Array]  # codes, NaN where unknown
    cluster_counts: list[int]

    @property
    def n_samples(self) -> int:
        return self.views.sizes["sample"]

    def counts(self, h: int | None = None) -> list[int]:
        """The cluster counts of h clusterings; by default one for each labeling, at least two."""
        return list(islice(cycle(self.cluster_counts), h or max(2, len(self.cluster_counts))))

    @cached_property
    def rows(self) -> Array:
        """All rows, or a fixed random part of a large data set."""
        width = sum(view.shape[1] for view in self.views.values() if not is_sparse(view))
        size = min(self.n_samples, MEASURED_ROWS, MAX_CELLS // max(width, 1))
        return np.sort(np.random.default_rng(0).choice(self.n_samples, size, replace=False))

    @cached_property
    def stored(self) -> list[Block]:
        """Those rows of each view, with a feature's mean in its gaps."""
        blocks = dask.compute(*(take_rows(view.data, self.rows) for view in self.views.values()))
        imputer = SimpleImputer(keep_empty_features=True)
        return [imputer.fit_transform(block.astype(np.float64)) for block in blocks]

    @cached_property
    def standardised(self) -> list[Block]:
        # Not centred, which changes no distance and keeps a sparse view sparse.
        return [StandardScaler(with_mean=False).fit_transform(block) for block in self.stored]


def side_by_side(views: list[Block]) -> Block:
    if any(map(sparse.issparse, views)):
        return sparse.hstack([sparse.csr_array(view) for view in views], format="csr")
    return np.hstack(views)


@contextmanager
def opened(source: str, labels: list[str] | None, clusters: list[int] | None) -> Iterator[Data]:
    """A store as it is, or any other source through a temporary store."""
    name = PurePosixPath(redact(source)).stem
    with tempfile.TemporaryDirectory() as folder:
        files = [source]
        if stored_kind(source) != "views":
            ingest(store := f"{folder}/views.zarr", [source])
            files, source = source_paths([source]), store
        origin = [(absolute_url(file), fingerprint(file)) for file in files]
        views = open_views(source)
        classes = _classes(name, views, labels)
        counts = clusters or [int(np.nanmax(codes)) + 1 for codes in classes.values()]
        if not counts:
            raise InputError(f"{name} has no known classes to count. Give --clusters.")
        yield Data(name, origin, views, classes, counts)


def _classes(name: str, views: xr.Dataset, labels: list[str] | None) -> dict[str, Array]:
    known, classes = annotations(views), {}
    for label in labels or known:
        if label not in known:
            raise InputError(
                f"{name} has no annotation {label!r}. Give --labels from: {list(known)}."
            )
        values = pd.Series(known[label].to_numpy())
        codes, distinct = pd.factorize(values.mask(values == ""))
        if 2 <= len(distinct) <= min(MAX_CLASSES, len(values) // 2):
            classes[label] = np.where(codes < 0, np.nan, codes)
        elif labels:
            raise InputError(
                f"The annotation {label!r} of {name} has {len(distinct)} distinct values, so it "
                f"is no labeling with 2 to {MAX_CLASSES} classes. Give other --labels."
            )
    return classes

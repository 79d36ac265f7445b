"""What one fit is asked to do, checked as far as it can be without reading the views."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import dask.array as da
import numpy as np
import xarray as xr

from mvmc_dask import __version__
from mvmc_dask.arrays import Array
from mvmc_dask.basis import directions_needed
from mvmc_dask.clusters import worker_memory
from mvmc_dask.errors import InputError
from mvmc_dask.given import given_columns
from mvmc_dask.graph import Layout
from mvmc_dask.settings import Settings
from mvmc_dask.store import feature_names, fingerprint, is_sparse, open_views
from mvmc_dask.tasks import current_client
from mvmc_dask.variants import check_printed_size, co_directions

MIN_SAMPLES = 4
SAMPLE_ROWS = 16384  # on which the views are joined and the start is searched for
MIN_BASIS_ROWS = 1024
BASIS_CELLS = 2**24  # bounds the rows from which a wide view's basis is first learnt
ROWS_PER_FEATURE = 8  # with fewer, a sample leaves the directions visibly noisy
SPARSE_ROW_CELLS = 2048  # stored entries allowed for in a row of a sparse view
MAX_BLOCK_BYTES = 2**25
BLOCKS_IN_MEMORY = 24  # a task thread's memory, in blocks of a view


@dataclass(frozen=True)
class Inputs:
    dataset: xr.Dataset
    source: str | None  # only for a path: a Dataset may have been changed since it was opened
    given: dict[str, da.Array]
    settings: Settings
    work_dir: str | None
    memory: int  # bytes for one task thread

    @classmethod
    def gather(cls, views: Any, given: Any, parameters: Mapping[str, Any]) -> Self:
        work_dir = parameters["work_dir"]
        if not isinstance(work_dir, str | os.PathLike | None):
            raise InputError(f"work_dir must be a folder's path or URL, not {work_dir!r}.")
        memory = worker_memory(current_client())
        dataset = open_views(views, block_bytes=min(memory // BLOCKS_IN_MEMORY, MAX_BLOCK_BYTES))
        settings = Settings.check(parameters, [str(name) for name in dataset.data_vars])
        n = dataset.sizes["sample"]
        needed = max(MIN_SAMPLES, *(count or 2 for count in settings.n_clusters or [2]))
        if n < needed:
            raise InputError(
                f"The views ({', '.join(settings.scaling)}) have only {n} samples, and this fit "
                f"needs at least {needed}. Bring more samples (they go in rows), or ask for fewer "
                "clusters."
            )
        if settings.preset:
            check_printed_size(n, sum(view.shape[1] for view in dataset.data_vars.values()))
            settings = replace(settings, graph_rows=max(n, settings.graph_rows))
            if given is not None:
                raise InputError("preset='paper' takes no `given`. Leave out one of the two.")
        for (name, view), count in zip(
            dataset.items(), settings.n_feature_clusters or [], strict=False
        ):
            if (count or 1) > view.shape[1]:
                raise InputError(
                    f"The view {name!r} has {view.shape[1]} features, too few for {count} feature "
                    "clusters. Ask for fewer."
                )
        source = dataset.encoding["source"] if isinstance(views, str | os.PathLike) else None
        folder = None if work_dir is None else os.fspath(work_dir)
        return cls(dataset, source, given_columns(given, dataset), settings, folder, memory)

    @property
    def views(self) -> dict[str, da.Array]:
        return {str(name): view.data for name, view in self.dataset.data_vars.items()}

    @property
    def layout(self) -> Layout:
        return Layout(self.dataset.sizes["sample"], self.settings.graph_rows, self.settings.seed)

    @cached_property
    def sample(self) -> Array:
        """Random rows in random order, which depend on n and the seed alone."""
        n = self.dataset.sizes["sample"]
        size = n if self.settings.preset else min(n, SAMPLE_ROWS)
        return np.random.default_rng(self.settings.seed).choice(n, size, replace=False)

    def n_directions(self, n_given: int) -> int:
        """How many scores to keep for each view."""
        settings = self.settings
        if settings.preset:
            return min(self.dataset.sizes["sample"], max(v.shape[1] for v in self.views.values()))
        if settings.n_feature_clusters is not None and settings.n_clusters is not None:
            return co_directions(settings.n_clusters)
        return directions_needed(settings.n_clusters, n_given)

    def basis_rows(self, view: str) -> Array:
        """The part of the sample from which a view's basis is learnt, ascending."""
        most = max(BASIS_CELLS // self.row_cells(view), MIN_BASIS_ROWS)
        return np.sort(self.sample[: None if self.settings.preset else most])

    def needs_power_steps(self, view: str) -> bool:
        """Whether a view is too wide for its basis to be learnt from part of the rows alone."""
        enough = min(self.dataset.sizes["sample"], ROWS_PER_FEATURE * self.dataset[view].shape[1])
        return len(self.basis_rows(view)) < enough

    def row_cells(self, view: str) -> int:
        width = self.dataset[view].shape[1]
        return min(width, SPARSE_ROW_CELLS) if is_sparse(self.dataset[view]) else width

    @cached_property
    def store_fingerprint(self) -> str | None:
        return None if self.source is None else fingerprint(self.source)

    def groundwork_key(self, contents: Any) -> str:
        """Equal for two fits that can share their basis and graph, if their scaling agrees."""
        late = ("penalties", "max_iter", "tol", "scaling", "memberships", "n_feature_clusters")
        early = {name: value for name, value in asdict(self.settings).items() if name not in late}
        return digest(
            __version__,
            contents,
            [[name, feature_names(self.dataset, name).tolist()] for name in self.views],
            list(self.given),
            early,
            self.settings.n_feature_clusters is None,
        )


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]

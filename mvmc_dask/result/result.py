"""What a fit found, with its lazy arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Protocol
from zipfile import BadZipFile

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from mvmc_dask import records
from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.given import design_matrix, given_columns
from mvmc_dask.result import matrices
from mvmc_dask.result.dataset import (
    ROW_VARIABLES,
    result_dataset,
    row_variables,
    times,
    with_descriptions,
)
from mvmc_dask.result.model import Model
from mvmc_dask.result.projection import CHUNK_ROWS, lazy_features, matched_scores
from mvmc_dask.solver import Readout
from mvmc_dask.store import annotations, open_group, open_views, publishing, redact, write_dataset
from mvmc_dask.store.locations import Location


class WorkFolder(Protocol):
    def keep(self) -> None: ...
    def discard(self) -> None: ...


@dataclass(frozen=True)
class CoClusters:
    """One view's co-clustering."""

    clustering: int  # its column of the labels
    feature_labels: pd.Series  # by feature name
    block_means: Array  # S_v: feature clusters × sample clusters, in units of the scaled view
    feature_memberships: pd.DataFrame | None  # the relaxed Q_v, if memberships were asked for
    relaxed_blocks: Array | None  # and the S_v that goes with it


class Result:
    """The clusterings of one fit. `dataset` holds the rows, lazily, and `model` all the rest."""

    def __init__(
        self,
        dataset: xr.Dataset,
        model: Model,
        attrs: Mapping[Any, Any] | None = None,
        scratch: WorkFolder | None = None,
    ) -> None:
        self.dataset, self.model, self.attrs = dataset, model, dict(attrs or {})
        self._scratch = scratch

    def __repr__(self) -> str:
        return f"<Result: {self.dataset.sizes['sample']:,} samples, clusters {self.n_clusters}>"

    def _repr_html_(self) -> str:
        from mvmc_dask.report import notebook_html  # which builds on this module

        return notebook_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy holds its own rows, as the work folder goes when the original does."""
        rows = self.dataset.compute()
        return _restored, (rows, self.model, self.attrs)

    @cached_property
    def labels(self) -> Array:
        """Samples × clusterings."""
        return self.dataset["labels"].to_numpy()

    @property
    def n_clusters(self) -> list[int]:
        return list(self.model.solution.columns.n_clusters)

    @property
    def objective(self) -> Array:
        """J after each sweep."""
        return np.array(self.model.solution.objective)

    @property
    def sample_basis(self) -> da.Array:
        """V, with U = V Cᵀ/√n and D_k = V E_kᵀ/√n."""
        return matrices.sample_basis(self.dataset, self.model)

    @property
    def commonality_factor(self) -> da.Array:
        """C."""
        return self.dataset["commonality_factor"].data

    @property
    def individuality_factors(self) -> list[da.Array]:
        """Each E_k."""
        clusterings = range(len(self.n_clusters))
        return [matrices.individuality_factor(self.dataset, self.model, k) for k in clusterings]

    @property
    def commonality(self) -> da.Array:
        """U, n × n."""
        return matrices.representation(self.sample_basis, self.commonality_factor)

    @property
    def individuality(self) -> list[da.Array]:
        """Each D_k, n × n."""
        basis = self.sample_basis
        return [matrices.representation(basis, factor) for factor in self.individuality_factors]

    @property
    def affinity(self) -> dict[str, da.Array]:
        """W_v of each view that took part, n × n in sparse blocks."""
        views = self.model.groundwork.graph_views
        return {name: matrices.affinity(self.dataset, place) for place, name in enumerate(views)}

    @property
    def laplacian(self) -> da.Array:
        """L, n × n in sparse blocks."""
        return matrices.laplacian(self.dataset, self.model)

    @property
    def memberships(self) -> list[da.Array]:
        """Each non-negative R_k, samples × clusters."""
        if "memberships" not in self.dataset:
            raise AttributeError("This result has no memberships. Fit with memberships=True.")
        whole = self.dataset["memberships"].data
        return [whole[:, part] for part in self.model.solution.columns.clusters]

    @property
    def co_clusters(self) -> dict[str, CoClusters]:
        """By view; empty unless the model is MVMCC."""
        found = {}
        for k, fit in enumerate(self.model.solution.fits):
            if (side := fit.features) is not None:
                names = self.model.groundwork.feature_names.get(side.view, range(len(side.labels)))
                index = pd.Index(names, name="feature")
                soft = None if side.memberships is None else pd.DataFrame(side.memberships, index)
                labels = pd.Series(side.labels, index, name=side.view)
                found[side.view] = CoClusters(k, labels, side.block_means, soft, side.blocks)
        return found

    @property
    def constraint_residual(self) -> float | None:
        """Under the preset, the largest ‖X_v − X_v(U + D_k)‖/‖X_v‖."""
        return self.model.residual

    def coordinates(self, k: int) -> da.Array:
        """The samples in the subspace that decides clustering k, most telling direction first."""
        return times(self.dataset["embedding"].data, self.model.readout.axes[k])

    def transform(self, views: Any) -> list[da.Array]:
        """The `coordinates` of new samples, for each clustering."""
        groundwork = self.model.groundwork
        features = lazy_features(groundwork, matched_scores(groundwork, open_views(views)))
        return [times(features, axes) for axes in self.model.readout.axes]

    @property
    def view_weights(self) -> dict[str, float]:
        """Each view's say, 0 for one that was left out."""
        groundwork = self.model.groundwork
        weights = groundwork.prepared.embedding.view_weights
        return {name: float(weights.get(name, 0)) for name in groundwork.bases}

    @cached_property
    def view_shares(self) -> pd.DataFrame:
        """How much of each clustering (rows) comes from each view (columns)."""
        groundwork = self.model.groundwork
        shares = pd.DataFrame(
            groundwork.view_shares(self.model.readout), columns=groundwork.graph_views
        )
        shares = shares.reindex(columns=list(groundwork.bases), fill_value=0.0)
        return shares.rename_axis(index="clustering", columns="view")

    @property
    def notes(self) -> list[str]:
        """What was done to the data."""
        notes = list(self.model.groundwork.notes)
        if (residual := self.constraint_residual) is not None:
            notes.append(f"paper preset: X = X(U + D_k) holds to a relative {residual:.1e}")
        return notes

    @property
    def scaling(self) -> dict[str, dict[str, Any]]:
        """Pass this as `scaling` to make the same choices in another fit."""
        return {name: basis.choice for name, basis in self.model.groundwork.bases.items()}

    @property
    def features(self) -> dict[str, list[str] | int]:
        """Each view's feature names, or their number if they have none."""
        return {**self.model.groundwork.feature_counts, **self.model.groundwork.feature_names}

    @property
    def settings(self) -> dict[str, Any]:
        settings = asdict(self.model.settings)
        given = [known.name for known in self.model.groundwork.known]
        return settings.pop("penalties") | settings | {"given": given}

    @property
    def timings(self) -> dict[str, float]:
        return dict(self.model.timings)

    @property
    def source(self) -> str | None:
        return self.model.source

    def predict(self, views: Any, given: Any = None) -> xr.Dataset:
        """Lazy `labels` and `confidence` of new samples.

        A fit with `given` uses them here too, from `given` or from annotations of the same names.
        Without them it estimates their effect from the views.
        """
        dataset = open_views(views)
        groundwork = self.model.groundwork
        scores = matched_scores(groundwork, dataset)
        features = lazy_features(groundwork, scores)
        has_view = da.stack([~da.isnan(scores[v][:, 0]) for v in groundwork.graph_views], axis=1)
        evidence = times(has_view.rechunk({1: -1}), groundwork.view_shares(self.model.readout).T)
        design = self._design(dataset, given)
        readout = Readout.of(self.model.solution, with_given=bool(design))
        chunks = (features.chunks[0], (len(self.n_clusters),))
        labels = da.map_blocks(
            readout.labels, features, *design, chunks=chunks, meta=np.empty((0, 0), np.int32)
        )
        confidence = da.map_blocks(
            readout.confidence,
            *(features, labels, evidence, *design),
            chunks=chunks,
            meta=np.empty((0, 0), np.float32),
        )
        variables = row_variables({"labels": labels, "confidence": confidence})
        return with_descriptions(variables, {}, dataset)

    def _design(self, dataset: xr.Dataset, given: Any) -> list[da.Array]:
        known = self.model.groundwork.known
        names = [each.name for each in known]
        if given is None and names and set(names) <= set(annotations(dataset)):
            given = names
        columns = given_columns(given, dataset)
        if columns and set(columns) != set(names):
            raise InputError(
                f"The fit was given {names or 'nothing'}, and predict {list(columns)}. Give the "
                "same labelings and covariates in the same form."
            )
        return [design_matrix(known, columns).rechunk((CHUNK_ROWS, -1))] if columns else []

    def relabelled(self, order: Sequence[int], permutations: Sequence[Array]) -> Result:
        """Clustering i becomes the old `order[i]`, with its cluster j now `permutations[i][j]`."""
        order, permutations = list(order), [np.asarray(each, np.int32) for each in permutations]
        model = replace(self.model, solution=self.model.solution.relabelled(order, permutations))
        arrays = {name: self.dataset[name].data for name in ROW_VARIABLES if name in self.dataset}
        arrays["confidence"] = arrays["confidence"].map_blocks(
            np.take, order, axis=1, meta=np.empty((0, 0), np.float32)
        )
        if "memberships" in arrays:
            parts = self.model.solution.columns.clusters
            old = [
                parts[k].start + np.argsort(new) for k, new in zip(order, permutations, strict=True)
            ]
            arrays["memberships"] = arrays["memberships"].map_blocks(
                np.take, np.concatenate(old).tolist(), axis=1, meta=np.empty((0, 0))
            )
        arrays["labels"] = arrays["labels"].map_blocks(
            _renumbered, order=order, permutations=permutations, meta=np.empty((0, 0), np.int32)
        )
        return Result(result_dataset(arrays, model, self.dataset), model, self.attrs, self._scratch)

    def save(self, path: Location) -> None:
        """Store the result, replacing an earlier one at `path` whole."""
        with publishing(path, kind="result") as staging:
            self.write(staging)

    def write(self, url: str, attrs: Mapping[str, Any] | None = None) -> None:
        """Fill a group that `store.publishing` has opened."""
        model = np.frombuffer(records.dumps(self.model), np.uint8)
        dataset = self.dataset.assign(model=(("model_row", "model_byte"), model[None]))  # one chunk
        write_dataset(dataset.assign_attrs(self.attrs | dict(attrs or {})), url)

    def keep_scratch(self) -> None:
        """Leave the checkpoints on disk after this process, until `discard_scratch` is called."""
        if self._scratch is not None:
            self._scratch.keep()

    def discard_scratch(self) -> None:
        """Remove the work folder now, which ends the lazy arrays of a result fresh from a fit."""
        if self._scratch is not None:
            self._scratch.discard()


def _renumbered(labels: Array, order: list[int], permutations: list[Array]) -> Array:
    return np.column_stack([new[labels[:, k]] for k, new in zip(order, permutations, strict=True)])


def _restored(rows: xr.Dataset, model: Model, attrs: dict[Any, Any]) -> Result:
    return Result(rows.chunk({"sample": matrices.ROW_BLOCK_ROWS}), model, attrs)


def open_result(path: Location) -> Result:
    """A stored result. Its arrays are read when they are used."""
    dataset = open_group(path, "result")
    stored = dataset["model"].data.compute(scheduler="synchronous").tobytes()
    try:
        model = records.loads(Model, stored)
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{redact(path)} is damaged: its model cannot be read ({error}). Restore an earlier "
            "version, or fit again."
        ) from error
    return Result(dataset.drop_vars("model").drop_attrs(deep=False), model, dataset.attrs)

"""One validated description of a job, from its sources to its outputs."""

import os
import re
from itertools import permutations, product
from pathlib import Path
from typing import Annotated, Any, Self

from fsspec.utils import glob_translate
from pydantic import BaseModel, BeforeValidator, Field, model_validator

from mvmc_dask.clusters import ClusterSettings
from mvmc_dask.errors import InputError
from mvmc_dask.ingestion.options import IngestOptions, Sources
from mvmc_dask.jobs.settings import ModelSettings, Table
from mvmc_dask.store import absolute_url, is_local

Location = Annotated[
    str,
    BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path),
    Field(min_length=1),
]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Share = Annotated[float, Field(ge=0, le=1)]


class EvaluationSettings(Table):
    enabled: bool = Field(default=True, description="score the result, and keep the scores in it")
    support: bool = Field(
        default=True, description="test each clustering against structureless data"
    )


class Thresholds(Table):
    require_support: bool = Field(default=False, description="every clustering must be judged real")
    min_stability: Share | None = Field(
        default=None, examples=[0.8], description="of every clustering"
    )
    min_silhouette: float | None = Field(
        default=None, ge=-1, le=1, examples=[0.1], description="of every clustering"
    )
    min_cluster_size: int | None = Field(
        default=None, ge=1, examples=[100], description="in samples"
    )
    max_nmi: Share | None = Field(
        default=None, examples=[0.3], description="between any two clusterings"
    )
    min_known_nmi: dict[str, Share] = Field(
        default={},
        examples=[{"region": 0.7}],
        description="between an annotation and the clustering that matches it best",
    )


class Recurring(Table):
    stable_numbers: bool = Field(
        default=True, description="keep the last result's cluster numbers and order of clusterings"
    )
    carry_scaling: bool = Field(default=True, description="scale each view as the last result did")
    same_features: bool = Field(
        default=True, description="stop if a view or a feature comes or goes"
    )
    max_sample_drop: Share = Field(
        default=0.2, description="stop if the number of samples falls by more than this share"
    )
    max_moved: Share = Field(
        default=1,
        examples=[0.25],
        description="stop if a larger share of the samples changes cluster",
    )


# For a fit that has nothing to do with whatever result it replaces.
ONE_OFF = Recurring(
    stable_numbers=False, carry_scaling=False, same_features=False, max_sample_drop=1
)


class Outputs(Table):
    result: Location = Field(description="the Zarr group with the labels and the model")
    keep: int = Field(default=3, ge=0, description="earlier results to keep, for `mvmc restore`")
    labels: Annotated[list[Location], OneOrMore] = Field(
        default=[],
        examples=[["labels.csv", "labels.parquet"]],
        description="tables of the labels by sample id: .csv, .tsv, .parquet or .xlsx",
    )
    feature_labels: Location | None = Field(
        default=None,
        examples=["features.csv"],
        description="for mvmcc, a table of the features' clusters",
    )
    report: Location | None = Field(
        default=None, examples=["report.html"], description="a page that explains the clusterings"
    )
    manifest: Location | None = Field(
        default=None,
        examples=["manifest.json"],
        description="an account of the last run, even a failed one",
    )

    @property
    def tables(self) -> list[str]:
        return [path for path in (*self.labels, self.feature_labels) if path]

    @property
    def files(self) -> list[str]:
        return [path for path in (*self.tables, self.report, self.manifest) if path]


def _optional_table(description: str) -> Any:
    return Field(default={}, validate_default=True, description=description)


class Job(Table):
    sources: Sources = Field(
        default=[],
        examples=[["text=data/words.csv", "image=data/pixels.npy"]],
        description="Files to ingest, as PATH or NAME=PATH. Leave it out if the store exists.",
    )
    store: Location = Field(description="The view store, or any Zarr group that `mvmc fit` takes.")
    work_dir: Location | None = Field(
        default=None,
        examples=["scratch"],
        description="For checkpoints; every worker must see it. By default, beside the result.",
    )
    ingest: IngestOptions = _optional_table("How to read the sources.")
    model: ModelSettings = Field(description="What to look for.")
    evaluation: EvaluationSettings = _optional_table("How to score the result.")
    thresholds: Thresholds = _optional_table("A result that misses one of these is not published.")
    recurring: Recurring = _optional_table(
        "What must hold from one result to the next; see `mvmc run --accept-changes`."
    )
    outputs: Outputs = Field(description="What to write.")
    cluster: ClusterSettings = _optional_table(
        "Where to run. With nothing set, on this machine's threads."
    )

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        limits, evaluation = self.thresholds, self.evaluation
        if limits != Thresholds() and not evaluation.enabled:
            raise ValueError("[thresholds] need evaluation.enabled = true")
        needs_support = limits.require_support or limits.min_stability is not None
        if needs_support and (self.model.preset or not evaluation.support):
            raise ValueError(
                "require_support and min_stability need evaluation.support = true, and no preset"
            )
        if self.recurring.max_moved < 1 and not self.recurring.stable_numbers:
            raise ValueError("recurring.max_moved needs recurring.stable_numbers = true")
        if self.outputs.feature_labels and self.model.model != "mvmcc":
            raise ValueError("feature labels need the model mvmcc")
        return self

    def relative_to(self, folder: Path) -> Self:
        """The same job, with its relative paths taken from `folder`."""

        def anchored(value: Any, is_path: bool = False) -> Any:
            if isinstance(value, BaseModel):
                update = {key: anchored(item, key in _PATH_KEYS) for key, item in value}
                changed = {k: item for k, item in update.items() if item != getattr(value, k)}
                return value.model_copy(update=changed)
            if isinstance(value, list):
                return [anchored(item, is_path) for item in value]
            if is_path and value and is_local(value):
                return absolute_url(value) if value.startswith("~") else str(folder / value)
            return value

        return anchored(self)

    def check_places(self) -> None:
        """Refuse a place that lies in another, as writing one would change or block the other."""
        places = [("store", self.store), ("result", self.outputs.result)]
        places += [("output", path) for path in self.outputs.files]
        read = [*self.sources, *self.ingest.annotations] if self.sources else []
        sources = [("source", source.path) for source in read]
        pairs = [*permutations(places, 2), *product(places, sources), *product(sources, places)]
        if self.work_dir:
            pairs += product([("work folder", self.work_dir)], places + sources)
        for (role, path), (other_role, other) in pairs:
            url, other_url = absolute_url(path), absolute_url(other)
            if f"{url}/".startswith(f"{other_url}/"):
                raise InputError(
                    f"The {role} {path} is, or lies inside, the {other_role} {other}. "
                    "Give each a path of its own."
                )
            if other_role == "source" and _matches(url, other_url):
                raise InputError(
                    f"The {role} {path} matches the source {other}, so the next run would read it "
                    "as data. Put it in another folder, or narrow the pattern."
                )


def _matches(url: str, pattern: str) -> bool:
    try:
        return re.match(glob_translate(pattern), url) is not None
    except ValueError:  # a bad pattern, which the ingest reports
        return False


_PATH_KEYS = {
    *("store", "work_dir", "path", "result", "labels", "feature_labels", "report", "manifest"),
    *("scheduler_file", "tls_ca_file", "tls_cert", "tls_key"),
}

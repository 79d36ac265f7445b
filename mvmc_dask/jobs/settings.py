"""The model's settings, declared once for job files, command options and `mvmc init`.

A setting that is left out takes the estimator's own default. This module imports only pydantic,
since `mvmc --help` reads it.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _by_view(value: Any) -> Any:
    if isinstance(value, str) and "=" in value:
        return {view: choice for view, _, choice in (i.rpartition("=") for i in _listed(value))}
    return value


def _counts(value: Any) -> Any:
    def count(item: Any) -> int | str:
        if item != "auto" and not str(item).isdecimal():
            raise ValueError(
                f"cannot read {value!r}; give the number of clusters in each clustering, "
                "as in 4,3, or auto, or auto,auto"
            )
        return item if item == "auto" else int(item)

    if isinstance(named := _by_view(value), dict):
        return {view: count(item) for view, item in named.items()}
    return value if value == "auto" else [count(item) for item in _listed(value) or [""]]


Listed = BeforeValidator(_listed)
ByView = BeforeValidator(_by_view)
Weight = Annotated[float, Field(ge=0)]
Count = int | Literal["auto"]
Counts = Annotated[Literal["auto"] | list[Count] | dict[str, Count], BeforeValidator(_counts)]


class ModelSettings(Table):
    """What to look for. `serialization_alias` is the estimator's name, where that differs."""

    clusters: Counts = Field(
        serialization_alias="n_clusters",
        examples=[[4, 3]],
        description="the number of clusters in each clustering; auto chooses the clusterings "
        "and their counts, and auto,auto the counts of two",
    )
    model: Literal["mvmc", "mvmcc"] = Field(
        "mvmc", description="mvmc, or mvmcc for one co-clustering of samples and features a view"
    )
    feature_clusters: Counts | None = Field(
        None,
        serialization_alias="n_feature_clusters",
        examples=[[5, 6]],
        description="for mvmcc, the number of feature clusters in each view; otherwise chosen",
    )
    seed: int = Field(
        0,
        ge=0,
        lt=2**32,
        serialization_alias="random_state",
        description="the same seed and data give the same labels",
    )
    given: Annotated[list[str], Listed] | None = Field(
        None,
        examples=[["batch", "age"]],
        description="annotations that are already known; the clusterings will differ from them",
    )
    lambda1: Weight | None = Field(
        None, examples=[10], description="how hard the clusterings are pushed apart"
    )
    lambda2: Weight | None = Field(
        None, examples=[5], description="how smooth the shared part is on the neighbour graph"
    )
    commonality: bool | None = Field(
        None, examples=[True], description="whether the clusterings have a shared part, U"
    )
    view_weights: Annotated[dict[str, Weight], ByView] | None = Field(
        None, examples=[{"text": 2, "image": 1}], description="the say of each view"
    )
    scaling: Annotated[str | dict[str, Any], ByView] | None = Field(
        None,
        examples=[{"text": "tfidf"}],
        description="how to scale all views, or some by name; the rest is chosen from the data",
    )
    neighbors: int | None = Field(
        None,
        ge=1,
        serialization_alias="n_neighbors",
        examples=[5],
        description="neighbours of each sample in a view's graph",
    )
    graph_rows: int | None = Field(
        None, ge=2, examples=[4096], description="neighbours are found within tiles of this size"
    )
    max_gaps: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, examples=[0.4], description="the share of a view's values that may be missing"
    )
    max_iter: int | None = Field(None, ge=1, examples=[100], description="the most sweeps to run")
    tol: Weight | None = Field(
        None, examples=[1e-4], description="stop at this relative change of the objective"
    )

    memberships: bool | None = Field(
        None, examples=[True], description="also fit non-negative soft memberships"
    )
    preset: Literal["paper"] | None = Field(
        None, examples=["paper"], description="the model as the paper prints it, for reproduction"
    )

    @model_validator(mode="after")
    def _check_before_any_data_is_read(self) -> Self:
        from mvmc_dask.basis import check_scaling
        from mvmc_dask.settings import check_counts

        named = isinstance(self.clusters, dict)
        if self.model == "mvmc" and (self.feature_clusters or named):
            raise ValueError("feature clusters, and counts by view, need the model mvmcc")
        if self.model == "mvmcc" and self.view_weights:
            raise ValueError("mvmcc clusters each view, so it takes no view weights")
        check_counts("clusters", _values(self.clusters) if named else self.clusters)
        for choice in _values(self.scaling):
            check_scaling(choice)
        return self

    def kinds(self, views: list[str]) -> list[Any] | None:
        """Two clusterings may trade places if they are of one kind; with None, any two may."""
        if self.model == "mvmcc":
            return views
        return None if self.clusters == "auto" else list(self.clusters)

    def estimator(self, **overrides: Any) -> Any:
        from mvmc_dask.estimators import MVMC, MVMCC

        parameters = self.model_dump(by_alias=True, exclude_none=True, exclude={"model", "given"})
        if self.model == "mvmc":
            return MVMC(**parameters | overrides)
        for name in ("n_clusters", "n_feature_clusters"):
            if isinstance(counts := parameters.get(name), list) and len(counts) == 1:
                parameters[name] = counts[0]  # one count for all views
        return MVMCC(**parameters | overrides)


def _values(setting: Any) -> list[Any]:
    return list(setting.values()) if isinstance(setting, dict) else [setting]

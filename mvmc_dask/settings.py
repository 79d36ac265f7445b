"""An estimator's parameters, checked and in one form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from mvmc_dask.basis import check_scaling
from mvmc_dask.errors import InputError
from mvmc_dask.solver import Penalties
from mvmc_dask.variants import PAPER_PENALTIES

LAMBDAS = ("lambda1", "lambda2")
MAX_CLUSTERINGS = 64
MAX_CLUSTERS = 1000  # over all clusterings
MAX_NEIGHBORS = 200
MIN_GRAPH_ROWS = 64


@dataclass(frozen=True)
class Settings:
    n_clusters: list[int | None] | None  # None stands for "auto"
    n_feature_clusters: list[int | None] | None  # by view; None for MVMC
    preset: str | None
    memberships: bool
    penalties: Penalties
    n_neighbors: int
    graph_rows: int
    scaling: dict[str, dict[str, Any]]  # by view, the choices that the user has made
    view_weights: dict[str, float] | None
    max_gaps: float
    max_iter: int
    tol: float
    seed: int

    @classmethod
    def check(cls, parameters: Mapping[str, Any], views: list[str]) -> Self:
        """Raise InputError for the first parameter that cannot be used on views of these names."""

        def whole(name: str, least: int, most: float = np.inf) -> int:
            return int(check_number(name, parameters[name], Integral, least, most))

        def real(name: str, most: float = 1e12) -> float:
            return float(check_number(name, parameters[name], Real, 0, most))

        def switch(name: str) -> bool:
            if not isinstance(parameters[name], bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {parameters[name]!r}.")
            return bool(parameters[name])

        n_clusters, n_feature_clusters = _all_counts(parameters, views)
        preset = _preset(parameters, n_clusters)
        lambdas = {name: real(name) for name in LAMBDAS if parameters[name] is not None}
        defaults = PAPER_PENALTIES if preset else Penalties()
        scaling = parameters["scaling"]
        if not isinstance(scaling, Mapping):
            scaling = dict.fromkeys(views, scaling)
        scaling = by_view("scaling", scaling, views)
        n_neighbors = whole("n_neighbors", 1, MAX_NEIGHBORS)
        return cls(
            n_clusters=n_clusters,
            n_feature_clusters=n_feature_clusters,
            preset=preset,
            memberships=switch("memberships"),
            penalties=replace(defaults, **lambdas, commonality=switch("commonality")),
            n_neighbors=n_neighbors,
            graph_rows=whole("graph_rows", max(MIN_GRAPH_ROWS, 4 * n_neighbors)),
            scaling={view: check_scaling(scaling.get(view)) for view in views},
            view_weights=_weights(parameters.get("view_weights"), views),
            max_gaps=real("max_gaps", 1),
            max_iter=whole("max_iter", 1),
            tol=real("tol"),
            seed=_seed(parameters["random_state"]),
        )


def check_number(name: str, value: Any, kind: type, least: float, most: float = np.inf) -> Any:
    if isinstance(value, bool) or not isinstance(value, kind) or not least <= value <= most:  # type: ignore[operator]
        what = "a whole number" if kind is Integral else "a number"
        limits = f"from {least} to {most:g}" if np.isfinite(most) else f"of at least {least}"
        raise InputError(f"{name} must be {what} {limits}, not {value!r}.")
    return value


def check_counts(name: str, value: Any, least: int = 2) -> list[int | None] | None:
    """Cluster counts, one for each clustering. A lone number asks for one clustering."""
    if isinstance(value, str) and value == "auto":
        return None
    entries = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(entries, Integral):
        entries = [entries]
    if isinstance(entries, str) or not isinstance(entries, Sequence) or not entries:
        raise InputError(
            f"{name} must list the number of clusters in each clustering, as in [4, 3], or be "
            f"'auto'; it is {value!r}."
        )
    counts = [
        None if entry == "auto" else int(check_number(f"{name}[{place}]", entry, Integral, least))
        for place, entry in enumerate(entries)
    ]
    if len(counts) > MAX_CLUSTERINGS or sum(count or 0 for count in counts) > MAX_CLUSTERS:
        raise InputError(
            f"{name} asks for too much: the limits are {MAX_CLUSTERINGS} clusterings and "
            f"{MAX_CLUSTERS} clusters in all. Ask for fewer."
        )
    return counts


def _all_counts(
    parameters: Mapping[str, Any], views: list[str]
) -> tuple[list[int | None] | None, list[int | None] | None]:
    """The counts of sample clusters and of feature clusters. MVMCC has one of each for a view."""
    if "n_feature_clusters" not in parameters:
        return check_counts("n_clusters", parameters["n_clusters"]), None

    def for_each_view(name: str, least: int) -> list[int | None] | None:
        value = parameters[name]
        if value is None or isinstance(value, str | Integral):
            value = [value] * len(views)
        named = by_view(name, value, views)
        counts = ["auto" if named.get(view) is None else named[view] for view in views]
        return check_counts(name, counts, least)

    return for_each_view("n_clusters", 2), for_each_view("n_feature_clusters", 1)


def _preset(parameters: Mapping[str, Any], n_clusters: list[int | None] | None) -> str | None:
    if (preset := parameters["preset"]) is None:
        return None
    if not isinstance(preset, str) or preset != "paper":
        raise InputError(f"preset must be None or 'paper', not {preset!r}.")
    if n_clusters is None or None in n_clusters:
        raise InputError("preset='paper' does not choose counts. Give n_clusters, as in [10, 10].")
    for name in ("scaling", "view_weights"):
        value = parameters.get(name)
        if any(value.values()) if isinstance(value, Mapping) else value is not None:
            raise InputError(f"preset='paper' takes the views as they are. Leave out {name}.")
    return preset


def by_view(name: str, value: Any, views: list[str]) -> dict[str, Any]:
    """A setting that is a mapping from view names, or a list in the order of the views."""
    if not isinstance(value, Mapping):
        if not isinstance(value, list | tuple | np.ndarray) or len(value) != len(views):
            raise InputError(
                f"{name} must map view names to values, or list one value for each of the "
                f"{len(views)} views; it is {value!r}."
            )
        return dict(zip(views, value, strict=True))
    if unknown := [view for view in value if view not in views]:
        raise InputError(
            f"{name} names the view {unknown[0]!r}, but the views are: {', '.join(views)}."
        )
    return dict(value)


def _weights(value: Any, views: list[str]) -> dict[str, float] | None:
    if value is None:
        return None
    weights = {
        view: float(check_number(f"view_weights[{view!r}]", weight, Real, 0, 1e12))
        for view, weight in by_view("view_weights", value, views).items()
    }
    if not any(weights.get(view, 1) for view in views):
        raise InputError("view_weights leaves out every view. Give one of them a weight above 0.")
    return weights


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_number("random_state", random_state, Integral, 0, 2**32 - 1))

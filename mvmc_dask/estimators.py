"""The scikit-learn estimators."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import dask
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mvmc_dask import engine
from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.graph import GRAPH_ROWS
from mvmc_dask.result import CoClusters, Result
from mvmc_dask.solver.loop import MAX_SWEEPS, TOLERANCE
from mvmc_dask.store.locations import Location

type CountsByView = Mapping[str, int | str] | Sequence[int | str] | int | str


def _fitted(read: Callable[[Result], Any]) -> Any:
    """An attribute that exists once the model is fitted, and is read from its result."""

    def attribute(model: MultiViewEstimator) -> Any:
        check_is_fitted(model)
        return read(model.result_)

    return property(attribute)


def _by_view(read: Callable[[CoClusters], Any]) -> Any:
    return _fitted(lambda result: {view: read(each) for view, each in result.co_clusters.items()})


class MultiViewEstimator(BaseEstimator):
    """What MVMC and MVMCC share, which is all but their parameters."""

    result_: Result

    labels_ = _fitted(lambda result: result.labels)
    confidence_ = _fitted(lambda result: result.dataset["confidence"].to_numpy())
    memberships_ = _fitted(lambda result: result.memberships)
    constraint_residual_ = _fitted(lambda result: result.constraint_residual)
    n_clusters_ = _fitted(lambda result: result.n_clusters)
    commonality_ = _fitted(lambda result: result.commonality)
    individuality_ = _fitted(lambda result: result.individuality)
    affinity_ = _fitted(lambda result: result.affinity)
    laplacian_ = _fitted(lambda result: result.laplacian)
    objective_ = _fitted(lambda result: result.objective)
    n_iter_ = _fitted(lambda result: len(result.objective))
    view_weights_ = _fitted(lambda result: result.view_weights)
    view_shares_ = _fitted(lambda result: result.view_shares)
    notes_ = _fitted(lambda result: result.notes)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "result_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self.result_._repr_html_()}

    @property
    def _repr_html_(self) -> Callable[[], str]:
        return self.result_._repr_html_ if hasattr(self, "result_") else super()._repr_html_

    def fit(
        self,
        views: Any,
        y: None = None,
        *,
        given: Any = None,
        reuse: Result | MultiViewEstimator | None = None,
    ) -> Self:
        """Find the clusterings.

        `views` is a store's path or URL, an xarray Dataset, or a dict or list of samples × features
        arrays. `y` is ignored. `given` holds labelings or covariates that the clusterings should
        differ from, or names annotations. `reuse` is an earlier fit or result; its basis and graph
        are used if the data, and the parameters that shape those two, are the same.
        """
        earlier = getattr(reuse, "result_", reuse)
        if not isinstance(earlier, Result | None):
            raise InputError(f"reuse must be a fitted model or a Result, not {reuse!r}.")
        parameters = self.get_params()
        if earlier is not None and parameters["random_state"] is None:
            parameters["random_state"] = earlier.model.settings.seed
        self.result_ = engine.fit(engine.Inputs.gather(views, given, parameters), earlier)
        return self

    def plan(self, views: Any, *, given: Any = None) -> engine.Plan:
        """The passes, memory and disk that `fit` would need. Reads none of the views' values."""
        return engine.plan_fit(engine.Inputs.gather(views, given, self.get_params()))

    def fit_predict(self, views: Any, y: None = None, **options: Any) -> Array:
        return self.fit(views, **options).result_.labels

    def predict(self, views: Any, *, given: Any = None) -> Array:
        """The labels of new samples, samples × clusterings. Features are matched by name."""
        check_is_fitted(self)
        return self.result_.predict(views, given)["labels"].to_numpy()

    def predict_confidence(self, views: Any, *, given: Any = None) -> Array:
        """The probability of each label that `predict` gives."""
        check_is_fitted(self)
        return self.result_.predict(views, given)["confidence"].to_numpy()

    def transform(self, views: Any) -> list[Array]:
        """For each clustering, the samples in the few dimensions that decide it."""
        check_is_fitted(self)
        return list(dask.compute(*self.result_.transform(views)))

    def fit_transform(self, views: Any, y: None = None, **options: Any) -> list[Array]:
        result = self.fit(views, **options).result_
        return list(dask.compute(*map(result.coordinates, range(len(result.n_clusters)))))


class MVMC(MultiViewEstimator):
    """Multi-view multiple clustering: several different groupings of the same samples.

    It runs on the current Dask client, or on threads when there is none.

    Parameters
    ----------
    n_clusters : list of int or "auto"
        The number of clusters in each clustering. "auto" also chooses how many clusterings there
        are; `["auto", "auto"]` chooses only the counts.
    lambda1 : float, optional
        How hard the clusterings are pushed apart; 10 by default.
    lambda2 : float, optional
        How smooth the shared part U must be on the neighbour graphs; 5 by default.
    preset : "paper", optional
        The model as the paper prints it, at its λ1 = 10 and λ2 = 100. For reproduction only.
    memberships : bool
        Also fit non-negative soft memberships.
    commonality : bool
        False leaves U out, which is the paper's MVMC(nU).
    n_neighbors : int
        Neighbours of a sample in each view's graph.
    graph_rows : int
        With more samples than this, neighbours are found within random tiles of this size.
    scaling : str or dict, optional
        How to scale all views, or some by name. The rest is chosen from the data.
    view_weights : dict or list, optional
        The say of each view; 0 leaves one out.
    max_gaps : float
        The share of a view's values that may be NaN, not counting rows that lack the view.
    max_iter, tol : int, float
        The sweeps stop after `max_iter`, or when J changes by less than the share `tol`.
    work_dir : path or URL, optional
        A folder for scratch data that all workers see; by default the temporary folder. With it,
        an interrupted fit of a store resumes when it is run again.
    random_state : int, optional
        One seed gives the same clusterings on threads and on any cluster, at any chunk size.

    Attributes
    ----------
    labels_ : array, samples × clusterings
    confidence_ : array, samples × clusterings
    memberships_[k] : Dask array, samples × clusters
    n_clusters_ : list of int
    commonality_, individuality_[k] : Dask arrays, n × n
        U and D_k.
    affinity_[view], laplacian_ : Dask arrays, n × n in sparse blocks
        W_v and L.
    objective_ : array
        J after each sweep.
    view_weights_ : dict
    view_shares_ : DataFrame, clusterings × views
    notes_ : list of str
        What was done to the data.
    result_ : Result
        All of the above and the factors, which `result_.save(path)` stores.
    """

    def __init__(
        self,
        n_clusters: Sequence[int | str] | int | str = "auto",
        *,
        lambda1: float | None = None,
        lambda2: float | None = None,
        preset: str | None = None,
        memberships: bool = False,
        commonality: bool = True,
        n_neighbors: int = 5,
        graph_rows: int = GRAPH_ROWS,
        scaling: str | Mapping[str, Any] | None = None,
        view_weights: Mapping[str, float] | Sequence[float] | None = None,
        max_gaps: float = 0.4,
        max_iter: int = MAX_SWEEPS,
        tol: float = TOLERANCE,
        work_dir: Location | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.preset = preset
        self.memberships = memberships
        self.commonality = commonality
        self.n_neighbors = n_neighbors
        self.graph_rows = graph_rows
        self.scaling = scaling
        self.view_weights = view_weights
        self.max_gaps = max_gaps
        self.max_iter = max_iter
        self.tol = tol
        self.work_dir = work_dir
        self.random_state = random_state


class MVMCC(MultiViewEstimator):
    """Multi-view multiple co-clustering: in each view, clusters of samples and of features.

    The other parameters and attributes are those of `MVMC`, which alone has `view_weights`.

    Parameters
    ----------
    n_clusters : list, dict, int or "auto"
        The number of sample clusters for each view: in order, by name, or one for all.
    n_feature_clusters : list, dict or int, optional
        The same for the features. Where it is not given, consensus clustering chooses it.

    Attributes
    ----------
    labels_ : array, samples × views
    feature_labels_[view] : Series of integers, by feature name
    block_means_[view] : array, feature clusters × sample clusters
        S_v, in units of the scaled view.
    n_feature_clusters_ : list of int
    feature_memberships_[view] : DataFrame, features × feature clusters
        With `memberships=True`.
    """

    def __init__(
        self,
        n_clusters: CountsByView = "auto",
        n_feature_clusters: CountsByView | None = None,
        *,
        lambda1: float | None = None,
        lambda2: float | None = None,
        preset: str | None = None,
        memberships: bool = False,
        commonality: bool = True,
        n_neighbors: int = 5,
        graph_rows: int = GRAPH_ROWS,
        scaling: str | Mapping[str, Any] | None = None,
        max_gaps: float = 0.4,
        max_iter: int = MAX_SWEEPS,
        tol: float = TOLERANCE,
        work_dir: Location | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_feature_clusters = n_feature_clusters
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.preset = preset
        self.memberships = memberships
        self.commonality = commonality
        self.n_neighbors = n_neighbors
        self.graph_rows = graph_rows
        self.scaling = scaling
        self.max_gaps = max_gaps
        self.max_iter = max_iter
        self.tol = tol
        self.work_dir = work_dir
        self.random_state = random_state

    feature_labels_ = _by_view(lambda found: found.feature_labels)
    block_means_ = _by_view(lambda found: found.block_means)
    feature_memberships_ = _by_view(lambda found: found.feature_memberships)
    n_feature_clusters_ = _fitted(
        lambda result: [len(found.block_means) for found in result.co_clusters.values()]
    )

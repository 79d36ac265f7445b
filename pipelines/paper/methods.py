"""The ways to label a data set: our models, rivals from libraries, and two yardsticks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.cluster import SpectralBiclustering

from mvmc_dask import MVMC, MVMCC
from mvmc_dask.arrays import Array, Block
from mvmc_dask.errors import InputError
from mvmc_dask.result import Result
from pipelines.paper.data import MAX_CELLS, Data, side_by_side

MAX_RIVAL_FEATURES = 5000  # ClustPy decomposes features × features matrices


@dataclass
class Trial:
    """One seed on one data set."""

    data: Data
    seed: int
    fitted: dict[str, Result] = field(default_factory=dict)  # to lend their basis and graph


@dataclass(frozen=True)
class Method:
    name: str
    label: Callable[..., Array]  # (trial, counts, **options) -> samples × clusterings
    counts: list[int]
    options: dict[str, Any] = field(default_factory=dict)
    against: str | None = None  # the method that the t-test compares it with


def ours(trial: Trial, counts: list[int], co: bool = False, **parameters: Any) -> Array:
    model = (MVMCC if co else MVMC)(counts, random_state=trial.seed, **parameters)
    kind = repr((co, counts, parameters.get("preset")))
    # The latest fit, since the start is shared too for as long as λ1 stays the same.
    trial.fitted[kind] = model.fit(trial.data.views, reuse=trial.fitted.get(kind)).result_
    return trial.fitted[kind].labels


def clustpy(trial: Trial, counts: list[int], algorithm: str, standardised: bool) -> Array:
    """A single-view method on the concatenated views, as the paper runs its rivals."""
    try:
        from clustpy import alternative
    except ImportError as error:
        raise InputError(f"{error}; pip install --no-deps clustpy==0.0.3") from error
    rows = side_by_side(_whole(trial.data, standardised))
    if rows.shape[1] > MAX_RIVAL_FEATURES or np.prod(rows.shape) > MAX_CELLS:
        raise InputError(f"{rows.shape[0]:,} × {rows.shape[1]:,} values are too many for ClustPy")
    model = getattr(alternative, algorithm)(list(counts), random_state=trial.seed)
    return _fitted(model, rows if isinstance(rows, np.ndarray) else rows.toarray()).labels_


def biclusters(trial: Trial, counts: list[int], standardised: bool) -> Array:
    """Each view alone, with as many feature clusters as sample clusters if it has the features."""
    labels = []
    for view, count in zip(_whole(trial.data, standardised), counts, strict=True):
        view = view[:, np.flatnonzero(abs(view).sum(axis=0))]  # it divides by the sums
        n_vectors = min(6, view.shape[1] - 1)
        model = SpectralBiclustering(
            (count, min(count, view.shape[1])),
            n_components=n_vectors,
            n_best=min(3, n_vectors),
            random_state=trial.seed,
        )
        labels.append(_fitted(model, view).row_labels_)
    return np.column_stack(labels)


def random_labels(trial: Trial, counts: list[int]) -> Array:
    size = trial.data.n_samples, len(counts)
    return np.random.default_rng(trial.seed).integers(counts, size=size)


def true_classes(trial: Trial, counts: list[int]) -> Array:
    if not trial.data.classes:
        raise InputError("no classes are known")
    return np.nan_to_num(np.column_stack(list(trial.data.classes.values())), nan=-1).astype(int)


def _whole(data: Data, standardised: bool) -> list[Block]:
    if len(data.rows) < data.n_samples:
        raise InputError(f"it needs all rows in memory, and only {len(data.rows):,} are loaded")
    return data.standardised if standardised else data.stored


def _fitted(model: Any, rows: Block) -> Any:
    try:
        return model.fit(rows)
    except (ValueError, AssertionError) as error:  # ClustPy checks its input with assert
        raise InputError(f"{type(model).__name__} failed: {error}") from error

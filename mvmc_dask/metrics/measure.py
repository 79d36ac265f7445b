"""Evaluate a result from one pass over its labels and a bounded sample of its rows."""

from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.metrics.agreement import ari, jaccard, nmi, shuffled
from mvmc_dask.metrics.distances import separation
from mvmc_dask.metrics.evaluation import (
    Clustering,
    Evaluation,
    Known,
    Match,
    Overlap,
    Score,
    Support,
)
from mvmc_dask.metrics.support import assess_support
from mvmc_dask.metrics.tables import count_tables, has_few_values, why_not_a_labeling
from mvmc_dask.result import Model, Result
from mvmc_dask.store import annotations, as_text, open_views, take_rows

EXACT_ROWS = 5000
SUPPORT_ROWS = 8192
STRETCHES = 64
STRETCH_ROWS = 1024


def check_result(result: Any) -> None:
    if not hasattr(result, "dataset"):
        raise InputError(
            f"A Result is needed here, not a {type(result).__name__}. Pass a fitted model's "
            "`result_`, or open_result(path)."
        )


def evaluate(
    result: Result,
    views: Any = None,
    *,
    support: bool = True,
    seed: int = 0,
    exact_rows: int = EXACT_ROWS,
) -> Evaluation:
    """Score a result's clusterings, each measure beside what shuffled labels score.

    The known labelings are the result's annotations, and those of `views` if it is given.
    The silhouette and the Dunn index use at most `exact_rows` rows of the embedding.
    """
    check_result(result)
    if exact_rows < 2:
        raise InputError(f"exact_rows is {exact_rows}; give at least 2.")
    dataset, n_clusters = result.dataset, list(result.n_clusters)
    labels = da.asarray(dataset["labels"].data)
    rng = np.random.default_rng(seed)
    rows = sample_rows(len(labels), exact_rows, rng)
    known = _annotations(dataset, views, rows)
    # One block shows most ids and measurements for what they are, and saves reading the rest.
    (few,) = dask.compute({k: dask.delayed(has_few_values)(v.blocks[0]) for k, v in known.items()})
    tables, features, sampled = dask.compute(
        count_tables(labels, n_clusters, {name: known[name] for name in known if few[name]}),
        take_rows(da.asarray(dataset["embedding"].data), rows),
        take_rows(labels, rows),
    )

    with threadpool_limits(1):  # the products are too small to share out
        apart = separation(features, np.hstack([sampled, rng.permutation(sampled)]))
        verdicts = _verdicts(result.model, seed) if support else None
    h, ends = len(n_clusters), np.cumsum(n_clusters)[:-1]
    flaws = {}
    for name in known:
        table = tables.known.get(name)
        flaws[name] = why_not_a_labeling(
            None if table is None else table.iloc[:, : n_clusters[0]].sum(axis=1)
        )
    return Evaluation(
        n_samples=len(labels),
        space="embedding",
        n_measured=len(rows),
        clusterings=[
            Clustering(
                sizes=sizes.tolist(),
                silhouette=_finite(*apart.silhouette[k::h]),
                dunn=_finite(*apart.dunn[k::h]),
                support=verdicts[k] if verdicts else None,
            )
            for k, sizes in enumerate(np.split(tables.sizes, ends))
        ],
        overlaps=[_overlap(pair, table, seed) for pair, table in tables.between.items()],
        known={name: _known(tables.known[name], ends, seed) for name in known if not flaws[name]},
        skipped={name: flaw for name, flaw in flaws.items() if flaw},
    )


def sample_rows(n_rows: int, size: int, rng: np.random.Generator) -> Array:
    """Sorted row numbers. From millions, they come in evenly spread stretches, to bound reading."""
    if n_rows <= size:
        return np.arange(n_rows)
    length = max(STRETCH_ROWS, size)
    if n_rows <= max(2**22, STRETCHES * length):
        return np.sort(rng.choice(n_rows, size, replace=False))
    step = n_rows // STRETCHES
    starts = step * np.arange(STRETCHES) + rng.integers(step - length + 1, size=STRETCHES)
    stretch, offset = np.divmod(rng.choice(STRETCHES * length, size, replace=False), length)
    return np.sort(starts[stretch] + offset)


def _verdicts(model: Model, seed: int) -> list[Support] | None:
    """Test in the views' own directions: the embedding's were chosen to part these clusters."""
    if model.settings.preset:
        return None  # the printed model's labels do not follow from a row's features
    sample, rows = model.groundwork, slice(SUPPORT_ROWS)
    given = None if sample.sample_given is None else sample.sample_given[rows]
    labels = model.readout.labels(sample.sample_features[rows], given)
    features = np.hstack([view[rows] for view in sample.sample_views.values()])
    return assess_support(features, labels, given=given, seed=seed)


def _annotations(dataset: xr.Dataset, views: Any, rows: Array) -> dict[str, da.Array]:
    found = annotations(dataset)
    if views is not None:
        other = open_views(views)
        if annotations(other):
            check_same_samples(dataset, other, rows)
            found = found | annotations(other)
    return {name: values.chunk().data for name, values in found.items()}


def check_same_samples(dataset: xr.Dataset, views: xr.Dataset, rows: Array) -> None:
    """Refuse views whose length, or whose ids at `rows`, differ from the result's."""
    remedy = "Pass the views that the result was fitted to, or none."
    if views.sizes["sample"] != dataset.sizes["sample"]:
        raise InputError(
            f"The views have {views.sizes['sample']:,} samples and the result has "
            f"{dataset.sizes['sample']:,}. {remedy}"
        )
    if "sample" in views.coords and "sample" in dataset.coords:
        ours, theirs = dask.compute(dataset["sample"].data[rows], views["sample"].data[rows])
        for row, mine, other in zip(rows, as_text(ours), as_text(theirs), strict=True):
            if mine != other:
                raise InputError(
                    f"Row {row} is {other!r} in the views and {mine!r} in the result. {remedy}"
                )


def _finite(value: float, by_chance: float) -> Score:
    return Score(
        value=value if np.isfinite(value) else None,
        shuffled=by_chance if np.isfinite(by_chance) else None,
    )


def _overlap(pair: tuple[int, int], table: Array, seed: int) -> Overlap:
    return Overlap(
        first=pair[0],
        second=pair[1],
        nmi=Score(value=nmi(table), shuffled=shuffled(nmi, table, seed)),
        jaccard=Score(value=jaccard(table), shuffled=shuffled(jaccard, table, seed)),
        table=table.tolist(),
    )


def _known(counts: pd.DataFrame, ends: Array, seed: int) -> Known:
    is_numeric = pd.api.types.is_numeric_dtype(counts.index)
    counts = counts.sort_index(key=None if is_numeric else lambda index: index.astype(str))
    tables = np.split(counts.to_numpy(), ends, axis=1)
    return Known(
        classes=[str(name).removesuffix(".0" if is_numeric else "") for name in counts.index],
        n_labelled=tables[0].sum(),
        matches=[
            Match(
                nmi=Score(value=nmi(table), shuffled=shuffled(nmi, table, seed)),
                ari=Score(value=ari(table), shuffled=0.0),
                table=table.tolist(),
            )
            for table in tables
        ],
    )

"""The ways to colour a clustering's plot: by a clustering or by an annotation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.report.findings import most_alike
from mvmc_dask.report.style import letters
from mvmc_dask.report.summary import Summary
from mvmc_dask.start.kmeans import count_pairs

MOST_CLASSES = 50
OTHER_CLUSTERINGS = 2


@dataclass(frozen=True)
class Colouring:
    title: str
    codes: Array  # of the drawn rows; -1 where the value is missing or rare
    names: list[str]
    tags: list[str]  # short enough to stand in the plot, and in any font
    looks: list[int]


def colouring(summary: Summary, k: int, by: int | str) -> Colouring:
    """For the plot of clustering k. `by` is a clustering's number or an annotation's name."""
    if not isinstance(by, str):
        numbers = list(range(summary.result.n_clusters[by]))
        names = list(map(str, numbers))
        return Colouring(f"clustering {by}", summary.drawn.labels[:, by], names, names, numbers)
    if by not in summary.drawn.annotations:
        raise InputError(
            f"The summary holds no labeling {by!r}. Colour by a clustering's number, or by one of "
            f"{list(summary.drawn.annotations)}."
        )
    values = summary.drawn.annotations[by]
    common = pd.Series(values[values != ""]).value_counts().index[:MOST_CLASSES]
    names = sorted(common, key=lambda name: (len(name) if name.isdigit() else np.inf, name))
    longest = 10 if len(names) <= 6 else 3
    fit = all(len(name) <= longest and name.isascii() and name.isprintable() for name in names)
    tags = names if fit else [letters(place) for place in range(len(names))]
    codes = pd.Index(names, dtype=object).get_indexer(values)
    # A class takes the look of the cluster that it matches, so that agreement is seen at a glance.
    shape = len(names), max(len(names), summary.result.n_clusters[k])
    counts = count_pairs(codes, summary.drawn.labels[:, k], shape)
    return Colouring(by, codes, names, tags, linear_sum_assignment(-counts)[1].tolist())


def comparisons(summary: Summary, k: int) -> list[int | str]:
    """Clustering k itself, its closest annotation, and the clusterings that it overlaps most."""
    pairs = [{pair.first, pair.second} for pair in most_alike(summary.evaluation)]
    others = [min(pair - {k}) for pair in pairs if k in pair][:OTHER_CLUSTERINGS]
    closest = summary.findings.clusterings[k].closest
    return [k, *([closest] if closest in summary.drawn.annotations else []), *sorted(others)]

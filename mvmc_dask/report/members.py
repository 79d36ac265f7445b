"""One pass over the labels: each cluster's size, confidence, first rows and least certain rows."""

from dataclasses import dataclass
from typing import Self

import dask
import dask.array as da
import numpy as np
import pandas as pd

from mvmc_dask.arrays import Array
from mvmc_dask.tasks import blocks_of, tree_sum

EXAMPLES = 5  # typical samples of a cluster, and as many borderline ones
LEAST_DRAWN = 10  # rows of a cluster that a random sample would miss
UNSURE = 0.9  # a sample below this confidence is borderline
CLUSTER = ["clustering", "cluster"]


@dataclass(frozen=True)
class Members:
    totals: pd.DataFrame  # by clustering and cluster: size, summed confidence, borderline rows
    first: pd.DataFrame  # clustering, cluster, row, confidence
    borderline: pd.DataFrame  # the same columns

    def __add__(self, other: Self) -> Members:
        return Members(
            self.totals + other.totals,
            _lowest(pd.concat([self.first, other.first]), "row", LEAST_DRAWN),
            _lowest(pd.concat([self.borderline, other.borderline]), "confidence", EXAMPLES),
        )


def survey_members(labels: da.Array, confidence: da.Array, n_clusters: list[int]) -> Members:
    labels = labels.rechunk({1: -1})
    pairs = zip(blocks_of(labels), blocks_of(confidence.rechunk(labels.chunks)), strict=True)
    survey = dask.delayed(_survey_block)
    return tree_sum(
        survey(first, block, chances, n_clusters) for (first, block), (_, chances) in pairs
    ).compute()


def _survey_block(first_row: int, labels: Array, confidence: Array, counts: list[int]) -> Members:
    totals, first, borderline = [], [], []
    for k, count in enumerate(counts):
        column, chances = labels[:, k].astype(np.int16), np.ascontiguousarray(confidence[:, k])
        ends = np.cumsum(np.bincount(column, minlength=count))
        for cluster, rows in enumerate(np.split(np.argsort(column, kind="stable"), ends[:-1])):
            unsure = rows[chances[rows] < UNSURE]
            totals.append((k, cluster, len(rows), chances[rows].sum(dtype=float), len(unsure)))
            first += [(k, row) for row in rows[:LEAST_DRAWN]]
            least_sure = unsure[np.argsort(chances[unsure], kind="stable")[:EXAMPLES]]
            borderline += [(k, row) for row in least_sure]

    def described(places: list[tuple[int, int]]) -> pd.DataFrame:
        ks, rows = np.array(places, np.int64).reshape(-1, 2).T
        found = {"cluster": labels[rows, ks], "confidence": confidence[rows, ks]}
        return pd.DataFrame({"clustering": ks, "row": first_row + rows, **found})

    table = pd.DataFrame(totals, columns=[*CLUSTER, "size", "confidence", "borderline"])
    return Members(table.set_index(CLUSTER), described(first), described(borderline))


def _lowest(rows: pd.DataFrame, column: str, count: int) -> pd.DataFrame:
    return rows.sort_values(column, kind="stable").groupby(CLUSTER).head(count)

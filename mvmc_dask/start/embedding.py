"""The row-wise map from the views' scores to the joint features F."""

from dataclasses import dataclass

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.basis.spectrum import leading_eigenpairs
from mvmc_dask.errors import InputError


@dataclass(frozen=True)
class Embedding:
    means: dict[str, Array]
    maps: dict[str, Array]
    view_weights: dict[str, float]
    joint: Array

    def view_features(self, scores: dict[str, Array]) -> dict[str, Array]:
        return {
            name: np.nan_to_num(scores[name] - self.means[name]) @ matrix
            for name, matrix in self.maps.items()
        }

    def features(self, scores: dict[str, Array]) -> Array:
        return np.hstack(list(self.view_features(scores).values())) @ self.joint


def join(scores: dict[str, Array], rank: int, weights: dict[str, float] | None) -> Embedding:
    means, maps, kept = {}, {}, {}
    for name, rows in scores.items():
        weight = (weights or {}).get(name, 1.0)
        rows = rows[~np.isnan(rows).any(axis=1)].astype(np.float64)
        if not rows.size or weight == 0:
            continue
        mean = rows.mean(axis=0)
        values, vectors = leading_eigenpairs((rows - mean).T @ (rows - mean) / len(rows), 999)
        if not len(values):
            continue
        index = round(1.75 * rank)
        floor = values[index] if index < len(values) else values[-1] / 4
        above = values > floor
        gains = np.sqrt(weight * (1 - floor / values[above]) / values[above])
        means[name], maps[name], kept[name] = mean, vectors[:, above] * gains, weight
    if not maps:
        raise InputError("No view varies between the samples, so there is nothing to cluster.")
    parts = Embedding(means, maps, kept, np.empty(0)).view_features(scores)
    stacked = np.hstack(list(parts.values()))
    values, vectors = leading_eigenpairs(stacked.T @ stacked / len(stacked), max(4 * rank, 8))
    return Embedding(means, maps, kept, vectors / np.sqrt(values[0]))

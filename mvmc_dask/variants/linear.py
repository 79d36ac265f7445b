"""A joint embedding that keeps all that the views hold, with no search behind it."""

from dataclasses import dataclass

import numpy as np

from mvmc_dask.arrays import Array


@dataclass(frozen=True)
class LinearEmbedding:
    centres: dict[str, Array]
    maps: dict[str, Array]  # centred scores -> F_v; a view without one keeps its scores
    joint: Array  # the F_v side by side -> F

    @property
    def view_weights(self) -> dict[str, float]:
        return dict.fromkeys(self.centres, 1.0)

    def view_features(self, scores: dict[str, Array]) -> dict[str, Array]:
        centred = {name: np.nan_to_num(scores[name] - at) for name, at in self.centres.items()}
        return centred | {name: centred[name] @ matrix for name, matrix in self.maps.items()}

    def features(self, scores: dict[str, Array]) -> Array:
        return np.hstack(list(self.view_features(scores).values())) @ self.joint


@dataclass(frozen=True)
class PlainStart:
    embedding: LinearEmbedding
    n_clusters: list[int]
    notes: list[str]

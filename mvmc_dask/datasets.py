"""Generated views with known groupings, for the demo, the tests and the benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mvmc_dask.arrays import Array


@dataclass(frozen=True)
class Planted:
    """Independent groupings. In a view, clusters sit on orthogonal directions, in unit noise."""

    n_samples: int
    groupings: dict[str, int]  # name -> number of clusters
    views: dict[str, dict[str, float]]  # view -> grouping -> length of its directions
    n_features: int = 40
    size_ratio: float = 1.0  # of each cluster to the one before
    nuisance: int = 0  # Gaussian directions of sd 8 in each view

    def draw(self, seed: int = 0, part: int = 0) -> tuple[dict[str, Array], dict[str, Array]]:
        """The views and the true labelings. Each `part` has new rows of the same population."""
        population = np.random.default_rng([seed, 0])
        rng = np.random.default_rng([seed, 1, part])
        truth = {}
        for name, count in self.groupings.items():
            sizes = self.size_ratio ** np.arange(count)
            truth[name] = rng.choice(count, self.n_samples, p=sizes / sizes.sum())
        views = {}
        for view, lengths in self.views.items():
            needed = sum(self.groupings[name] for name in lengths) + self.nuisance
            axes = np.linalg.qr(population.standard_normal((self.n_features, needed)))[0].T
            rows = rng.standard_normal((self.n_samples, self.n_features))
            for name, length in lengths.items():
                centres, axes = np.split(axes, [self.groupings[name]])
                rows += (length * centres)[truth[name]]
            if self.nuisance:
                rows += 8 * rng.standard_normal((self.n_samples, self.nuisance)) @ axes
            views[view] = rows
        return views, truth


def _numbered(*views: dict[str, float]) -> dict[str, dict[str, float]]:
    return {f"view{number}": lengths for number, lengths in enumerate(views)}


PLANTED = {
    "figure 1": Planted(
        3000,
        {"shape": 2, "texture": 3, "colour": 3},
        {"texture_view": {"shape": 6, "texture": 6}, "colour_view": {"shape": 6, "colour": 6}},
    ),
    "mixed": Planted(
        3000, {"a": 4, "b": 3}, _numbered({"a": 6, "b": 5}, {"a": 5, "b": 4}, {"a": 4})
    ),
    "weak": Planted(3000, {"a": 5, "b": 3}, _numbered({"a": 20, "b": 4}, {"a": 20, "b": 4})),
    "three": Planted(
        4000,
        {"a": 6, "b": 4, "c": 3},
        _numbered({"a": 6, "b": 5}, {"b": 5, "c": 5}, {"c": 5, "a": 6}),
    ),
    "unbalanced": Planted(
        4000, {"a": 5, "b": 4}, _numbered({"a": 6, "b": 5}, {"a": 5, "b": 6}), size_ratio=0.55
    ),
    "nuisance": Planted(
        4000, {"a": 4, "b": 3}, _numbered({"a": 5, "b": 4}, {"a": 4, "b": 5}), nuisance=3
    ),
    "wide": Planted(
        1000, {"a": 4, "b": 3}, _numbered({"a": 9, "b": 7}, {"a": 7, "b": 9}), n_features=2000
    ),
    "many": Planted(
        6000, {"a": 20, "b": 12}, _numbered({"a": 7, "b": 6}, {"a": 6, "b": 7}), n_features=80
    ),
}


def checkerboards(
    n_samples: int,
    n_clusters: Sequence[int] = (4, 3, 5),
    n_feature_clusters: Sequence[int] = (5, 6, 4),
    n_features: int = 120,
    noise: float = 1.5,
    seed: int = 0,
    part: int = 0,
) -> tuple[dict[str, Array], dict[str, Array], dict[str, Array]]:
    """Views of noisy blocks whose means have sd 1, with each view's sample and feature labels."""
    population = np.random.default_rng([seed, 0])
    rng = np.random.default_rng([seed, 1, part])
    views, samples, features = {}, {}, {}
    for number, shape in enumerate(zip(n_clusters, n_feature_clusters, strict=True)):
        name, means = f"view{number}", population.standard_normal(shape)
        features[name] = population.permutation(n_features) % shape[1]
        samples[name] = rng.integers(shape[0], size=n_samples)
        views[name] = rng.normal(means[:, features[name]][samples[name]], noise)
    return views, samples, features


def figure_one(seed: int = 0) -> tuple[dict[str, Array], dict[str, Array]]:
    """The objects of the paper's Figure 1: two views that share shape, and the two groupings."""
    views, traits = PLANTED["figure 1"].draw(seed)
    return views, {
        f"shape_and_{trait}": 3 * traits["shape"] + traits[trait] for trait in ("texture", "colour")
    }

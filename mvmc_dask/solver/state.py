"""What the sweeps know between two passes over the rows. None of it grows with n."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from mvmc_dask.arrays import Array


@dataclass(frozen=True)
class Penalties:
    lambda1: float = 10.0  # on the dependence between the D_k
    lambda2: float = 5.0  # on the roughness of U along the graph
    alpha: float = 1.0  # on the distance of U + D_k from the target self-representation
    delta: float = 0.5  # on the size of U, or it takes over whatever the graph keeps apart
    commonality: bool = True  # False holds U at zero: MVMC(nU)


@dataclass(frozen=True)
class Columns:
    """Where the parts of Z = [F, C, R_1 … R_h, given] stand."""

    rank: int
    n_clusters: list[int]
    n_given: int = 0

    @property
    def features(self) -> slice:
        return slice(0, self.rank)

    @property
    def common(self) -> slice:
        return slice(self.rank, 2 * self.rank)

    @cached_property
    def indicators(self) -> list[slice]:
        edges = accumulate(self.n_clusters, initial=2 * self.rank)
        return [slice(*pair) for pair in pairwise(edges)]

    @cached_property
    def clusters(self) -> list[slice]:
        """Where each clustering stands among all clusters side by side."""
        return [slice(*pair) for pair in pairwise(accumulate(self.n_clusters, initial=0))]

    @property
    def given(self) -> slice:
        return slice(self.width - self.n_given, self.width)

    @property
    def width(self) -> int:
        return 2 * self.rank + sum(self.n_clusters) + self.n_given

    def pick(self, part: slice) -> Array:
        """The map that takes `part` out of Z."""
        return np.eye(self.width, part.stop - part.start, -part.start)

    def assemble(
        self, features: Array, common: Array | float, labels: Array, given: Array | float | None
    ) -> Array:
        """Z for some rows."""
        z = np.zeros((len(features), self.width))
        z[:, self.features] = features
        z[:, self.common] = common
        z[np.arange(len(z))[:, None], labels + [part.start for part in self.indicators]] = 1
        if given is not None:
            z[:, self.given] = given
        return z


@dataclass(frozen=True)
class FeatureSide:
    """What a co-clustering knows of its view's features."""

    view: str
    labels: Array
    block_means: Array  # S_v, feature clusters × sample clusters
    levels: Array  # one more coordinate by which features are clustered; often all zero
    memberships: Array | None = None  # Q_v of the relaxed factorisation
    blocks: Array | None = None  # and its S_v


@dataclass(frozen=True)
class Fit:
    """One clustering's terms of J. A row x of C + E_k, with features f, in cluster j costs

        α‖f·target − x‖² + x·metric·x − 2 x·pull[j] + offsets[j].

    In MVMC, `target` and `metric` are the identity and `pull` holds the centres.
    """

    target: Array
    metric: Array
    pull: Array
    offsets: Array
    features: FeatureSide | None = None

    def reordered(self, clusters: Array) -> Self:
        side = self.features
        if side is not None:
            blocks = None if side.blocks is None else side.blocks[:, clusters]
            side = replace(side, block_means=side.block_means[:, clusters], blocks=blocks)
        return replace(
            self, pull=self.pull[clusters], offsets=self.offsets[clusters], features=side
        )


@dataclass(frozen=True)
class Sums:
    """What a sweep adds up over the rows."""

    n_rows: int
    gram: Array  # ZᵀZ
    roughness: float  # tr(CᵀLC)
    moved: Array  # how many labels of each clustering changed

    def __add__(self, other: Self) -> Sums:
        return Sums(
            self.n_rows + other.n_rows,
            self.gram + other.gram,
            self.roughness + other.roughness,
            self.moved + other.moved,
        )


@dataclass(frozen=True)
class Step:
    """What a tile needs to update its rows."""

    columns: Columns
    lambda2: float
    # C·rotation is the x of λ2 L x + x·diag(shifts) = Z·load. None keeps C at zero.
    load: Array | None
    rotation: Array
    shifts: Array
    costs: dict[int, Array]  # for each clustering whose labels may move: Z·costs[k] by cluster


@dataclass(frozen=True)
class Solution:
    columns: Columns
    penalties: Penalties
    moments: Array  # ZᵀZ/n
    fits: list[Fit]
    maps: list[Array]  # A_k
    frozen: list[bool]  # labels that move no more, as moving them emptied a cluster or raised J
    hold: int = 2  # sweeps before labels move, in which U takes up what the clusterings share
    objective: list[float] = field(default_factory=list)
    attempts: int = 0  # sweeps run, counting those undone
    latest: int = 0  # the attempt whose rows this solution describes
    settled: bool = False

    @cached_property
    def means(self) -> Array:
        """Of the columns of Z. The indicators of one clustering add up to the constant 1."""
        return self.moments[self.columns.indicators[0]].sum(axis=0)

    @cached_property
    def covariance(self) -> Array:
        return self.moments - np.outer(self.means, self.means)

    def cluster_means(self, k: int) -> Array:
        """Of the columns of Z, in each cluster of clustering k."""
        part = self.columns.indicators[k]
        return self.moments[part] / self.means[part, None]

    def restarted(self) -> Self:
        """The same maps and centres, to begin the sweeps on other rows of the same data."""
        fresh = [False] * len(self.frozen)
        return replace(
            self, frozen=fresh, hold=0, objective=[], attempts=0, latest=0, settled=False
        )

    def relabelled(self, order: list[int], permutations: list[Array]) -> Self:
        """Clustering i is the old `order[i]`, with its cluster j now `permutations[i][j]`."""
        columns = self.columns
        sources = [np.argsort(permutation) for permutation in permutations]
        index = np.arange(columns.width)
        moved = [index[columns.indicators[k]][old] for k, old in zip(order, sources, strict=True)]
        index = np.concatenate([index[: 2 * columns.rank], *moved, index[columns.given]])
        return replace(
            self,
            columns=replace(columns, n_clusters=[columns.n_clusters[k] for k in order]),
            moments=self.moments[np.ix_(index, index)],
            fits=[self.fits[k].reordered(old) for k, old in zip(order, sources, strict=True)],
            maps=[self.maps[k][index] for k in order],
            frozen=[self.frozen[k] for k in order],
        )

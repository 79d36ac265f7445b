"""How well MVMC's defaults recover known groupings, beside ClustPy if that is installed.

    python pipelines/benchmarks/quality.py [SUITE ...] [--data FOLDER] [--seeds 5] [--peer]

The data folder (or MVMC_DATA) holds truth/*.npz and single/*.npz, with `view_*` and `label_*`
arrays. Suites that need it are skipped without it. See docs/quality.md.
"""

import argparse
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from planted_families import DIRTY, FAMILIES, Case, lacking_views, rare_cluster
from scipy.sparse import csr_array
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score as nmi

from mvmc_dask import MVMC
from mvmc_dask.arrays import Array
from mvmc_dask.datasets import PLANTED, figure_one
from mvmc_dask.metrics import matched_nmi

Draw = Callable[[int], Case]
OTHER_CONSTANTS = [
    ("merit.PRICE", 1.0),
    ("merit.PRICE", 4.0),
    ("merit.SURCHARGE", 4.0),
    ("merit.AGREEMENT", 0.5),
    ("merit.BALANCE", 0.5),
    ("embedding.MIN_RIDGE", 1.0),
    ("embedding.RELATIVE_RIDGE", 0.0),
    ("embedding.FLOOR_PLACE", 1.25),
    ("embedding.FLOOR_PLACE", 2.5),
]
NOISES = [("standard_normal", 5), ("standard_normal", 1000), ("uniform", 5), ("exponential", 3)]


def read(path: Path) -> Case:
    with np.load(path) as file:
        views = {key[5:]: file[key] for key in file if key.startswith("view_")}
        return views, {key[6:]: file[key] for key in file if key.startswith("label_")}


def counts_of(truth: dict[str, Array]) -> list[int]:
    return [len(np.unique(labels)) for labels in truth.values()]


def ours(views: Any, counts: list[int], seed: int, given: Any = None, **settings: Any) -> Array:
    return MVMC(counts, random_state=seed, **settings).fit(views, given=given).labels_


def _one_too_many(views: Any, counts: list[int], seed: int) -> Array:
    return ours(views, [*counts, min(counts)], seed)


def _for_peer(view: csr_array) -> Array:
    if view.min() >= 0 and view.nnz < 0.1 * np.prod(view.shape):
        view = TfidfTransformer().fit_transform(view.log1p())
    return view.toarray()


def peer(views: Any, counts: list[int], seed: int) -> Array:
    """ClustPy's NrKmeans with ten starts and a noise space, on the views side by side."""
    from clustpy.alternative import NrKmeans

    rows = np.hstack([_for_peer(csr_array(view, dtype=np.float64)) for view in views.values()])
    if rows.shape[1] > 100:
        rows = PCA(min(100, len(rows) - 1), random_state=seed).fit_transform(rows)
    labels = NrKmeans([*counts, 1], n_init=10, random_state=seed).fit(rows).labels_
    return labels[:, : len(counts)]


@dataclass(frozen=True)
class Benchmark:
    data: Path | None
    seeds: range
    with_peer: bool
    rare_rows: int

    def real(self, folder: str) -> dict[str, Draw]:
        paths = sorted((self.data / folder).glob("*.npz")) if self.data else []
        return {path.stem: partial(_same, read(path)) for path in paths}

    def scores(self, draw: Draw, method: Callable[..., Array] = ours) -> Array:
        found = []
        for seed in self.seeds:
            views, truth = draw(seed)
            found.append(matched_nmi(method(views, counts_of(truth), seed), truth).mean())
        return np.array(found)

    def table(self, cases: dict[str, Draw], comparable: bool = False) -> None:
        means = []
        for name, draw in cases.items():
            began = time.process_time()
            found = self.scores(draw)
            seconds = (time.process_time() - began) / len(found)
            line = f"{name:28} {found.mean():.3f}  {found.min():.3f} to {found.max():.3f}"
            line += f"  {seconds:4.1f} CPU s"
            if comparable and self.with_peer:
                line += f"  ClustPy {self.scores(draw, peer).mean():.3f}"
            print(line, flush=True)
            means.append(found.mean())
        if means:
            print(f"{'mean':28} {np.mean(means):.3f}")

    def truth(self) -> None:
        """Real data with several labelings: mean NMI, and its range over the seeds."""
        self.table(self.real("truth"), comparable=True)

    def halves(self) -> None:
        """Choose among other constants on half of the real sets, score the other half, and swap."""
        if not (cases := list(self.real("truth").values())):
            return
        table = [[self.scores(draw).mean() for draw in cases]]
        print(f"{'defaults':28} {np.mean(table[0]):.3f}")
        for name, value in OTHER_CONSTANTS:
            with patch(f"mvmc_dask.start.{name}", value):
                table.append([self.scores(draw).mean() for draw in cases])
            print(f"{f'{name} = {value}':28} {np.mean(table[-1]):.3f}", flush=True)
        scores, held_out = np.array(table), []
        for tuning in combinations(range(len(cases)), len(cases) // 2):
            chosen = scores[:, tuning].mean(axis=1).argmax()
            held_out.append(np.delete(scores[chosen], tuning).mean())
        print(f"{'held out, over all halves':28} {np.mean(held_out):.3f}")

    def surplus(self) -> None:
        """Real data, asked for one clustering too many, of the smallest count."""
        for name, draw in self.real("truth").items():
            found = self.scores(draw, _one_too_many)
            print(f"{name:28} {found.mean():.3f}", flush=True)

    def single(self) -> None:
        """Real data with one labeling, asked for one clustering."""
        self.table(self.real("single"))

    def planted(self) -> None:
        """The plain planted cases."""
        self.table({name: case.draw for name, case in PLANTED.items()} | {"figure 1": figure_one})

    def families(self) -> None:
        """Planted data that are not Gaussian, independent or convex."""
        self.table(FAMILIES, comparable=True)

    def dirty(self) -> None:
        """The case "mixed", spoilt in ordinary ways."""
        self.table(DIRTY)

    def missing(self) -> None:
        """30% of the samples lack one view."""
        self.table({name: partial(lacking_views, name) for name in ("mixed", "three")})

    def noise(self) -> None:
        """The change in NMI when a view of noise is added."""
        print(f"{'':28}", *(f"{kind} × {width}" for kind, width in NOISES), sep="  ")
        for name, draw in (self.real("truth") | {"mixed": PLANTED["mixed"].draw}).items():
            plain = self.scores(draw).mean()
            changes = [self.scores(_with_noise(draw, *noise)).mean() - plain for noise in NOISES]
            print(f"{name:28}", *(f"{change:+.3f}" for change in changes), flush=True)

    def steadiness(self) -> None:
        """Real data: the mean NMI between the clusterings of two seeds, and the least."""
        for name, draw in self.real("truth").items():
            views, truth = draw(0)
            answers = [ours(views, counts_of(truth), seed) for seed in self.seeds]
            agreements = [
                matched_nmi(first, dict(zip(truth, second.T, strict=True))).mean()
                for first, second in combinations(answers, 2)
            ]
            if agreements:
                print(f"{name:28} {np.mean(agreements):.3f} {min(agreements):.3f}", flush=True)

    def given(self) -> None:
        """The NMI of the other labelings, without and with one true labeling given."""
        pairs = []
        for name, draw in self.real("truth").items():
            views, truth = draw(0)
            free = [matched_nmi(ours(views, counts_of(truth), s), truth) for s in self.seeds]
            for place, known in enumerate(truth):
                rest = {key: labels for key, labels in truth.items() if key != known}
                given = {known: truth[known].astype(str)}
                helped = [
                    matched_nmi(ours(views, counts_of(rest), s, given), rest) for s in self.seeds
                ]
                pairs.append((np.delete(free, place, axis=1).mean(), np.mean(helped)))
                print(
                    f"{name + ' | ' + known:32} {pairs[-1][0]:.3f} {pairs[-1][1]:.3f}", flush=True
                )
        if pairs:
            print(f"{'mean':32}", *(f"{mean:.3f}" for mean in np.mean(pairs, axis=0)))

    def digits(self) -> None:
        """mfeat: the best NMI to the digits, and the largest between two clusterings."""
        if (draw := self.real("single").get("mfeat")) is None:
            return
        views, truth = draw(0)
        for h, lambda1 in [(2, 1), (2, 10), (2, 100), (4, 10), (12, 10)]:
            began, found = time.process_time(), []
            for seed in self.seeds:
                labels = ours(views, [10] * h, seed, lambda1=lambda1).T
                between = max(nmi(*pair) for pair in combinations(labels, 2))
                found.append((max(nmi(truth["digit"], each) for each in labels), between))
            best, between = np.mean(found, axis=0)
            seconds = (time.process_time() - began) / len(found)
            print(f"h = {h:2}, λ1 = {lambda1:3}: {best:.3f} {between:.3f}  {seconds:.1f} CPU s")

    def rare(self) -> None:
        """A cluster of 0.3% of the rows: its recall and precision, for the worst seed."""
        for markers in (0, 3):
            found = []
            for seed in self.seeds:
                views, truth = rare_cluster(seed, self.rare_rows, markers)
                labels, rare = ours(views, counts_of(truth), seed)[:, 0], truth["a"] == 4
                members = labels == np.bincount(labels[rare]).argmax()
                found.append((members[rare].mean(), rare[members].mean()))
            recall, precision = np.min(found, axis=0)
            kind = f"{markers} clipped markers" if markers else "own direction"
            print(f"{kind:28} {recall:.3f} {precision:.3f}", flush=True)


def _same(case: Case, seed: int) -> Case:
    return case


def _with_noise(draw: Draw, kind: str, width: int) -> Draw:
    def noisy(seed: int) -> Case:
        views, truth = draw(seed)
        shape = (len(next(iter(truth.values()))), width)
        return views | {"noise": getattr(np.random.default_rng(seed), kind)(size=shape)}, truth

    return noisy


SUITES = [
    "truth",
    "halves",
    "steadiness",
    "surplus",
    "single",
    "planted",
    "families",
    "dirty",
    "missing",
    "noise",
    "given",
    "digits",
    "rare",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--data", type=Path, default=os.environ.get("MVMC_DATA"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--peer", action="store_true", help="also run ClustPy on truth and families"
    )
    parser.add_argument("--rare-rows", type=int, default=20_000)
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"unknown suite {min(unknown)}; choose from {', '.join(SUITES)}")
    benchmark = Benchmark(args.data, range(args.seeds), args.peer, args.rare_rows)
    for name in args.suites or SUITES:
        suite = getattr(benchmark, name)
        print(f"\n{name}: {suite.__doc__}", flush=True)
        suite()


if __name__ == "__main__":
    main()

"""How often `n_clusters="auto"` is exactly right, and its CPU time against ClustPy's AutoNR.

python pipelines/benchmarks/counts.py --seeds 10 --data FOLDER --peer stickfigures
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from mvmc_dask import MVMC
from mvmc_dask.arrays import Array
from mvmc_dask.datasets import PLANTED, Planted

Data = tuple[dict[str, Array], dict[str, Array]]

SHARED = {"left": {"a": 6, "b": 5}, "right": {"a": 5, "b": 6}}
HARDER = {
    "200 rows": Planted(200, {"a": 4, "b": 3}, SHARED),
    "2 by 2": Planted(2000, {"a": 2, "b": 2}, SHARED),
    "one of 12": Planted(2000, {"a": 12}, {"left": {"a": 6}, "right": {"a": 5}}),
    "touching": Planted(3000, {"a": 4, "b": 3}, {key: {"a": 2.75, "b": 2.75} for key in SHARED}),
}


def blobs_in_planes(counts: list[int], seed: int) -> Data:
    """Each grouping has its centres at random in a plane of its own, at least 7 apart."""
    rng = np.random.default_rng(seed)
    parts, truth = [rng.standard_normal((2000, 4))], {}
    for k, count in enumerate(counts):
        centres: list[Array] = []
        while len(centres) < count:
            centre = rng.uniform(-5, 5, 2) * np.sqrt(count)
            if all(np.linalg.norm(centre - other) > 7 for other in centres):
                centres.append(centre)
        truth[str(k)] = rng.integers(count, size=2000)
        parts.append(np.array(centres)[truth[str(k)]] + rng.standard_normal((2000, 2)))
    rows = np.hstack(parts)
    return {"all": rows @ np.linalg.qr(rng.standard_normal((rows.shape[1],) * 2))[0]}, truth


def load(path: Path, seed: int) -> Data:
    with np.load(path) as arrays:
        views = {key: arrays[key] for key in arrays if key.startswith("view_")}
        return views, {key: arrays[key] for key in arrays if key.startswith("label_")}


def cases(folder: Path | None) -> Iterator[tuple[str, Callable[[int], Data]]]:
    for name, case in (PLANTED | HARDER).items():
        if name != "figure 1":
            yield name, case.draw
    for counts in [10], [5, 3], [4, 4, 3]:
        yield f"planes {counts}", partial(blobs_in_planes, counts)
    for path in sorted(folder.glob("*/*.npz")) if folder else []:
        yield path.stem, partial(load, path)


def ours(views: dict[str, Array], seed: int) -> list[int]:
    return MVMC(n_clusters="auto", random_state=seed).fit(views).result_.n_clusters


def peer(views: dict[str, Array], seed: int) -> list[int]:
    from clustpy.alternative import AutoNR

    model = AutoNR(random_state=seed).fit(np.hstack(list(views.values()), dtype=np.float64))
    return [int(count) for count in model.n_clusters_ if count > 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--data", type=Path, help="a folder of folders of .npz files")
    parser.add_argument("--only", nargs="+", metavar="CASE")
    parser.add_argument("--peer", nargs="+", default=[], metavar="CASE", help="run AutoNR, once")
    args = parser.parse_args()
    for name, draw in cases(args.data):
        if args.only and name not in args.only:
            continue
        for method, n_seeds in [(ours, args.seeds)] + [(peer, 1)] * (name in args.peer):
            answers, seconds = Counter[tuple[int, ...]](), []
            for seed in range(n_seeds):
                views, truth = draw(seed)
                began = time.process_time()
                answers[tuple(sorted(method(views, seed), reverse=True))] += 1
                seconds.append(time.process_time() - began)
            right = tuple(sorted((len(np.unique(t)) for t in truth.values()), reverse=True))
            print(
                f"{name:20} {method.__name__} {answers[right]}/{n_seeds} right, "
                f"{np.median(seconds):.1f} CPU s; truth {right}, found {dict(answers)}",
                flush=True,
            )


if __name__ == "__main__":
    main()

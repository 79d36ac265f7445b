"""How often the support test calls a clustering real, on whole fits with default settings.

python pipelines/benchmarks/support.py --seeds 5 --data FOLDER
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from mvmc_dask import MVMC, evaluate
from mvmc_dask.arrays import Array
from mvmc_dask.datasets import PLANTED, Planted
from mvmc_dask.metrics import matched_nmi
from mvmc_dask.metrics.evaluation import Support

Views = dict[str, Array]

SHAPES = [(40, 3), (40, 200), (200, 2), (200, 30), (300, 1000), (3000, 1), (3000, 4), (3000, 40)]
COUNTS = [[2, 2], [4, 3], [6, 2], [3, 3, 2], [10, 5]]
HARDER = {
    "100 rows": Planted(100, {"a": 4, "b": 3}, {view: {"a": 6, "b": 5} for view in "uv"}),
    "touching": Planted(3000, {"a": 4, "b": 3}, {view: {"a": 2, "b": 2} for view in "uv"}),
}


def structureless(kind: str, n_rows: int, width: int, rng: np.random.Generator) -> Views:
    """Two views of `width` features with no clusters."""
    shape = n_rows, 2 * width
    if kind == "uniform":
        rows = rng.random(shape)
    elif kind == "heavy-tailed":
        rows = rng.standard_normal(shape) / np.sqrt(rng.chisquare(3, (n_rows, 1)))
    elif kind == "skewed":
        rows = rng.lognormal(size=shape)
    else:
        rows = rng.standard_normal(shape)
    if kind == "correlated":
        rows += 2 * rng.standard_normal((n_rows, 3)) @ rng.standard_normal((3, shape[1]))
    if kind == "uniform sheet":
        rows += 30 * rng.random((n_rows, 2)) @ rng.standard_normal((2, shape[1]))
    return {"left": rows[:, :width], "right": rows[:, width:]}


def verdicts(views: Views, counts: list[int], seed: int) -> tuple[Array, list[Support]]:
    model = MVMC(n_clusters=counts, random_state=seed).fit(views)
    clusterings = evaluate(model.result_, seed=seed).clusterings
    return model.labels_, [found.support for found in clusterings if found.support]


def tally(data: str, support: Support) -> dict[str, object]:
    grades = {grade: support.grade == grade for grade in ("real", "unclear")}
    return {"data": data, **grades, "stability": support.stability}


def on_structureless(seeds: range) -> Iterator[dict[str, object]]:
    kinds = ["Gaussian", "correlated", "uniform", "uniform sheet", "heavy-tailed", "skewed"]
    for kind, (turn, shape), seed in product(kinds, enumerate(SHAPES), seeds):
        views = structureless(kind, *shape, np.random.default_rng([seed, turn]))
        for support in verdicts(views, COUNTS[(seed + turn) % len(COUNTS)], seed)[1]:
            yield tally(kind, support)


def on_planted(seeds: range) -> Iterator[dict[str, object]]:
    for (name, case), seed in product((PLANTED | HARDER).items(), seeds):
        counts = [6, 6] if name == "figure 1" else list(case.groupings.values())
        for support in verdicts(case.draw(seed)[0], counts, seed)[1]:
            yield tally(name, support)


def on_one_grouping(seeds: range) -> Iterator[dict[str, object]]:
    """Two clusterings are asked of data that has one."""
    asked = [[2, 2], [3, 3], [4, 3], [4, 6], [6, 2]]
    for counts, n_rows, seed in product(asked, (300, 3000), seeds):
        case = Planted(n_rows, {"a": counts[0]}, {"left": {"a": 6}, "right": {"a": 5}})
        real = sum(support.supported for support in verdicts(case.draw(seed)[0], counts, seed)[1])
        yield {"data": str(counts), "exactly one real": real == 1, "both real": real == 2}


def on_real(folder: Path) -> Iterator[dict[str, object]]:
    for path in sorted(folder.glob("*/*.npz")):
        with np.load(path) as arrays:
            views = {key: arrays[key] for key in arrays if key.startswith("view_")}
            truth = [arrays[key] for key in arrays if key.startswith("label_")]
        counts = [len(np.unique(labels)) for labels in truth]
        labels, supports = verdicts(views, counts, 0)
        for count, found, support in zip(counts, labels.T, supports, strict=True):
            yield {
                "data": path.stem,
                "clusters": count,
                "best NMI": max(matched_nmi(found, known)[0] for known in truth),
                **support.model_dump(include={"grade", "stability", "gap"}),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="0 skips the generated data")
    parser.add_argument("--data", type=Path, help="a folder of folders of .npz files")
    args = parser.parse_args()
    for trial in [on_structureless, on_planted, on_one_grouping] if args.seeds else []:
        runs = pd.DataFrame(trial(range(args.seeds)))
        both = pd.concat([runs, runs.assign(data="all")]).groupby("data", sort=False)
        print(
            trial.__name__, both.mean().assign(count=both.size()).round(3), "", sep="\n", flush=True
        )
    if args.data:
        print(pd.DataFrame(on_real(args.data)).round(2).to_string(index=False))


if __name__ == "__main__":
    main()

"""Which methods each table and figure compares."""

from itertools import product
from typing import Any

from pipelines.paper.data import Data
from pipelines.paper.methods import Method, biclusters, clustpy, ours, random_labels, true_classes

LAMBDAS = [10.0**power for power in range(-3, 4)]
PRESET = {"preset": "paper"}


def table2(data: Data) -> list[Method]:
    """Table 2: two clusterings by MVMC and by its rivals."""
    rivals = {
        name: (clustpy, {"algorithm": algorithm})
        for name, algorithm in [("OSC", "OrthogonalClustering"), ("NrKmeans", "NrKmeans")]
    }
    return _contest("MVMC", {}, rivals, data.counts())


def table3(data: Data) -> list[Method]:
    """Table 3: a co-clustering of each view, by MVMCC and by spectral biclustering."""
    rivals: dict[str, Any] = {"biclustering": (biclusters, {})}
    return _contest("MVMCC", {"co": True}, rivals, data.counts(len(data.views)))


def table4(data: Data) -> list[Method]:
    """Table 4: MVMC with and without the shared matrix U."""
    methods = []
    for name, options in [("MVMC", {}), ("MVMC preset", PRESET)]:
        methods.append(Method(name, ours, data.counts(), options))
        without = options | {"commonality": False}
        methods.append(Method(f"{name} (nU)", ours, data.counts(), without, name))
    return methods


def ablation(data: Data) -> list[Method]:
    """What λ1, λ2 and U each add: the default model with each one left out."""
    variants: dict[str, dict[str, Any]] = {
        "no lambda2": {"lambda2": 0.0},
        "no U": {"commonality": False},
        "no lambda1": {"lambda1": 0.0},
        "no lambda1, no U": {"lambda1": 0.0, "commonality": False},
    }
    return [Method("MVMC", ours, data.counts())] + [
        Method(name, ours, data.counts(), options, "MVMC") for name, options in variants.items()
    ]


def figure2(data: Data, lambdas: list[float], **options: Any) -> list[Method]:
    """Figure 2: quality and diversity over a grid of λ1 and λ2."""
    grid = [{"lambda1": a, "lambda2": b} for a, b in product(sorted(set(lambdas)), repeat=2)]
    name = "lambda1={lambda1} lambda2={lambda2}".format
    return [Method(name(**point), ours, data.counts(), point | options) for point in grid]


def figure3(data: Data, **options: Any) -> list[Method]:
    """Figure 3: quality and diversity for 2 to 2m clusterings of m views."""
    sizes = range(2, 2 * len(data.views) + 1)
    return [Method(f"h={h}", ours, data.counts(h), options) for h in sizes]


def _contest(
    model: str, options: dict[str, Any], rivals: dict[str, Any], counts: list[int]
) -> list[Method]:
    others: dict[str, Any] = {f"{model} preset": (ours, options | PRESET)}
    for name, (label, settings) in rivals.items():
        others[name] = label, settings | {"standardised": False}
        others[f"{name} standardised"] = label, settings | {"standardised": True}
    others["random labels"] = random_labels, {}
    return [
        Method(model, ours, counts, options),
        *(Method(name, label, counts, more, model) for name, (label, more) in others.items()),
        Method("true classes", true_classes, counts),
    ]

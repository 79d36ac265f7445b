"""Run methods over seeds, and score each run once."""

import json
import logging
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from mvmc_dask import __version__
from mvmc_dask.arrays import Array
from mvmc_dask.engine.inputs import digest
from mvmc_dask.errors import InputError
from mvmc_dask.exports.files import OutputFile
from mvmc_dask.metrics import contingency, jaccard, matched_nmi, nmi, separation
from pipelines.paper.data import Data, side_by_side
from pipelines.paper.methods import Method, Trial

log = logging.getLogger(__name__)


def agreement(data: Data, labels: Array) -> dict[str, float]:
    """NMI and JC as means over the pairs of clusterings, and the NMI to the known classes."""
    pairs = [contingency(*pair) for pair in combinations(labels.T, 2)]
    return {
        "NMI": float(np.mean([nmi(pair) for pair in pairs] or np.nan)),
        "JC": float(np.mean([jaccard(pair) for pair in pairs] or np.nan)),
        "NMI to classes": float(matched_nmi(labels, data.classes).mean())
        if data.classes
        else np.nan,
    }


def quality(data: Data, labels: Array) -> dict[str, float]:
    """SC and DI as means over the clusterings, in the same two spaces for every method."""
    scores = {}
    for suffix, views in [("", data.stored), (" std", data.standardised)]:
        found = separation(side_by_side(views), labels[data.rows])
        scores[f"SC{suffix}"] = float(found.silhouette.mean())
        scores[f"DI{suffix}"] = float(found.dunn.mean())
    return scores


def run_all(
    data: Data, methods: list[Method], n_runs: int, folder: Path, distances: bool = True
) -> pd.DataFrame:
    """One row for each method and seed. A method that refuses the data is left out, and named."""
    rows, refused = [], set()
    for seed in range(n_runs):
        trial = Trial(data, seed)
        for method in methods:
            if method.name in refused:
                continue
            if (scores := _scores(trial, method, folder, distances)) is None:
                refused.add(method.name)
                continue
            setting = {name: method.options.get(name) for name in ("lambda1", "lambda2")}
            names = {"data": data.name, "method": method.name, "against": method.against}
            rows.append(names | setting | {"h": len(method.counts), "seed": seed} | scores)
    if not (rows := [row for row in rows if row["method"] not in refused]):
        raise InputError(f"No method could run on {data.name}; the warnings above say why.")
    return pd.DataFrame(rows)


def _scores(trial: Trial, method: Method, folder: Path, distances: bool) -> dict[str, float] | None:
    data = trial.data
    source = data.origin, list(data.classes)
    recipe = method.label.__name__, method.counts, method.options, trial.seed, distances
    key = digest(__version__, source, recipe)
    saved = OutputFile(path := folder / f"{key}.json")
    if saved.made_from() == key:
        return json.loads(path.read_text(encoding="utf-8"))["scores"]
    began = time.process_time()
    try:
        labels = method.label(trial, method.counts, **method.options)
    except InputError as error:
        log.warning("%s: %s is left out: %s", data.name, method.name, error)
        return None
    seconds = time.process_time() - began
    scores = quality(data, labels) if distances else {}
    scores |= agreement(data, labels) | {"CPU s": seconds}
    record = {"version": __version__, "data": data.name, "method": method.name, "scores": scores}
    with saved.writing(key) as draft:
        draft.write_text(json.dumps(record), encoding="utf-8")
    log.info("%s: %s, seed %d, took %.1f CPU s", data.name, method.name, trial.seed, seconds)
    return scores

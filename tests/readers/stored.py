"""Ingests files and reads the store back whole, for tests to compare with what they wrote."""

from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp

from mvmc_dask.ingestion import ingest
from mvmc_dask.store import annotations, open_views


def load(folder, *sources, **options):
    summary = ingest(folder / "store.zarr", list(sources), **options)
    dataset = open_views(folder / "store.zarr")
    views = {name: dense(view.data) for name, view in dataset.data_vars.items()}
    return SimpleNamespace(
        views=views,
        values=next(iter(views.values())),
        shapes=[view.shape for view in views.values()],
        ids=dataset["sample"].values.tolist() if "sample" in dataset.coords else None,
        features={
            name: dataset[f"{name}_feature"].values.tolist()
            for name in views
            if f"{name}_feature" in dataset.coords
        },
        annotations={name: c.values.tolist() for name, c in annotations(dataset).items()},
        summary=summary,
        text=summary.to_text(),
    )


def dense(lazy):
    blocks = [block.compute(scheduler="sync") for block in lazy.to_delayed().ravel()]
    return np.vstack([block.toarray() if sp.issparse(block) else block for block in blocks])


def numbers(n, d, seed=0):
    return np.random.default_rng(seed).normal(0, 30, (n, d)).round(4)

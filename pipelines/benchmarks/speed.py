"""Whole fits against ClustPy's NrKmeans, and sweeps against the dense n × n form, in one run.

python -m pipelines.benchmarks.speed [peer] [dense] [small] [--samples 200000]
"""

import argparse
import time
from dataclasses import replace
from statistics import median

import numpy as np

from mvmc_dask import MVMC
from mvmc_dask.datasets import PLANTED
from mvmc_dask.metrics import matched_nmi
from mvmc_dask.solver import Penalties, sweep_rows

COUNTS = [6, 4, 3]


def three(n_samples, seed):
    return replace(PLANTED["three"], n_samples=n_samples, n_features=64).draw(seed)


def timed(work, *args, **options):
    began = time.perf_counter()
    outcome = work(*args, **options)
    return outcome, time.perf_counter() - began


def fit_ours(views, truth, seed):
    labels, seconds = timed(MVMC(COUNTS, random_state=seed).fit_predict, views)
    print(f"  seed {seed}  mvmc_dask {seconds:6.2f} s  NMI {matched_nmi(labels, truth).mean():.3f}")
    return seconds


def peer(args):
    from clustpy.alternative import NrKmeans

    ours, theirs = [], []
    for seed in range(3):
        views, truth = three(args.samples, seed)
        ours.append(fit_ours(views, truth, seed))
        model, seconds = timed(
            NrKmeans(COUNTS, random_state=seed).fit, np.hstack([*views.values()])
        )
        theirs.append(seconds)
        score = matched_nmi(model.labels_, truth).mean()
        print(f"  seed {seed}  NrKmeans  {seconds:6.2f} s  NMI {score:.3f}", flush=True)
    print(f"n = {args.samples:,}: {median(theirs) / median(ours):.1f} times as fast, by medians")


def small(args):
    seconds = [fit_ours(*three(2000, seed), seed) for seed in range(3)]
    print(f"n = 2,000: {median(seconds):.2f} s")


def dense(args):
    """The reference's U step alone, a small part of its sweep, bounds the ratio from below."""
    from tests.reference import conjugate_gradients

    n = 5000
    model = MVMC(COUNTS, random_state=0).fit(three(n, 0)[0])
    features, graph = model.result_.dataset["embedding"].to_numpy(), model.laplacian_.compute()
    swept, seconds = timed(sweep_rows, features, graph, model.labels_, COUNTS, Penalties())
    ours = seconds / swept.solution.attempts
    load = model.individuality_[0].compute()
    p = Penalties()
    left, right = (p.alpha + 1 + p.delta) * np.eye(n), p.lambda2 * graph.toarray()
    _, theirs = timed(conjugate_gradients, np.zeros((n, n)), load, left, right)
    print(f"n = {n:,}: a sweep takes {ours:.3f} s, and the dense U step alone {theirs:.1f} s")
    print(f"  at least {theirs / ours:.0f} times as fast")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (peer, dense, small)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--samples", type=int, default=200_000)
    arguments = parser.parse_args()
    for name in arguments.cases:
        cases[name](arguments)

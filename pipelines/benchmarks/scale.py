"""Large planted stores through `mvmc fit`: time, memory, reads, restarts and NMI.

    python -m pipelines.benchmarks.scale CASE... [--folder DIR] [--shrink 10]

The stores are written under DIR, which needs about 15 GB, and are removed afterwards.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse

from mvmc_dask import MVMC, open_result
from mvmc_dask.clusters import ClusterSettings, connect
from mvmc_dask.datasets import PLANTED, Planted, checkerboards
from mvmc_dask.metrics import matched_nmi
from mvmc_dask.progress import log
from mvmc_dask.store import ViewWriter, publishing

PART_ROWS = 50_000
GB = 1e9


@dataclass
class Store:
    path: Path
    truth: dict

    @classmethod
    def write(cls, path, n_samples, draw):
        """`draw(rows, part)` gives the views and the truth of one part."""
        parts, writers = [], {}
        with publishing(path, "views") as url:
            for part, first in enumerate(range(0, n_samples, PART_ROWS)):
                views, truth = draw(min(PART_ROWS, n_samples - first), part)
                parts.append(truth)
                for name, view in views.items():
                    writers[name] = writers.get(name) or ViewWriter(url, name)
                    writers[name].append(view.astype(np.float32))
            for writer in writers.values():
                writer.close()
        return cls(
            path, {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
        )

    def fit(self, *options):
        """Run the command, watch its processes, and print one line."""
        counts = ",".join(str(labels.max() + 1) for labels in self.truth.values())
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            out = Path(folder, "result")
            command = ["fit", self.path, "--clusters", counts, "--out", out, "--quiet", *options]
            began = time.perf_counter()
            peaks, total, read = watch([sys.executable, "-m", "mvmc_dask", *map(str, command)])
            seconds = time.perf_counter() - began
            result = open_result(out)
            score = matched_nmi(result.labels, self.truth).min()
            size = sum(path.stat().st_size for path in self.path.rglob("*"))
            client, *others = peaks
            workers = [peak for peak in others if peak > 0.06 * GB]  # not Python's resource tracker
            stages = ", ".join(f"{name} {taken:.1f}" for name, taken in result.timings.items())
            print(
                f"n = {len(result.labels):,} ({size / GB:.2f} GB) {' '.join(map(str, options))}\n"
                f"  {seconds:.1f} s ({stages}), {len(result.objective)} sweeps, NMI {score:.3f}\n"
                f"  client {client / GB:.2f} GB, {len(workers)} workers ever started, the largest "
                f"{max(workers, default=0) / GB:.2f} GB, in all {total / GB:.2f} GB\n"
                f"  bytes read, with scratch files: {read / size:.1f} times the store",
                flush=True,
            )
            return seconds, {view: each.feature_labels for view, each in result.co_clusters.items()}


def watch(command):
    """Each process's peak memory (the parent first), the peak of their sum, and the bytes read."""
    parent = psutil.Popen(command, stdout=subprocess.DEVNULL)
    peaks, reads, total = {parent.pid: 0}, {}, 0
    while parent.poll() is None:
        with suppress(psutil.Error):
            children = parent.children(recursive=True)
            now = {each.pid: each.memory_info().rss for each in [parent, *children]}
            peaks |= {pid: max(size, peaks.get(pid, 0)) for pid, size in now.items()}
            total = max(total, sum(now.values()))
            # A parent's count takes in its children's when they end, so count only who works.
            for each in children or ([] if len(peaks) > 1 else [parent]):
                reads[each.pid] = each.io_counters().read_chars
        time.sleep(0.1)
    if parent.returncode:
        sys.exit(f"mvmc ended with {parent.returncode}")
    return list(peaks.values()), total, sum(reads.values())


def planted(case, n_features, rows, part):
    return replace(case, n_samples=rows, n_features=n_features).draw(0, part)


def three(folder, n_samples, n_features):
    draw = partial(planted, PLANTED["three"], n_features)
    return Store.write(folder / f"three-{n_samples}", n_samples, draw)


def documents(rows, part):
    """Five languages of 20,000 or more words, each with the words of a topic and of a site."""
    rng = np.random.default_rng(part)
    truth = {"topic": rng.integers(6, size=rows), "site": rng.integers(4, size=rows)}
    views = {}
    for width in (21_000, 24_000, 34_000, 20_000, 26_000):
        frequency = 1 / np.arange(10, width + 10)
        words = np.hstack(
            [
                rng.choice(width, (rows, 60), p=frequency / frequency.sum()),
                500 + truth["topic"][:, None] * 400 + rng.integers(400, size=(rows, 10)),
                4000 + truth["site"][:, None] * 400 + rng.integers(400, size=(rows, 10)),
            ]
        )
        places = np.arange(rows).repeat(80), words.ravel()
        views[f"words{width}"] = sparse.csr_array((np.ones(words.size), places), (rows, width))
    return views, truth


def larger_than_memory(folder, shrink):
    three(folder, 2_000_000 // shrink, 256).fit("--workers", 2, "--memory-limit", "1GB")


def linear(folder, shrink):
    sizes = [1_000_000 // shrink, 10_000_000 // shrink]
    times = [three(folder, n, 32).fit("--workers", 2, "--memory-limit", "2GB")[0] for n in sizes]
    print(f"ten times the rows take {times[1] / times[0]:.1f} times as long")


def speedup(folder, shrink):
    """The fit alone, without starting the cluster or writing the result."""
    store, times = three(folder, 1_000_000 // shrink, 64), []
    for workers in (1, 2):
        with connect(ClusterSettings(workers=workers, memory_limit="2GB")):
            began = time.perf_counter()
            model = MVMC([6, 4, 3], random_state=0).fit(store.path)
            times.append(time.perf_counter() - began)
            score = matched_nmi(model.labels_, store.truth).min()
        print(f"{workers} worker(s): {times[-1]:.1f} s, NMI {score:.3f}, {model.result_.timings}")
    print(f"two workers are {times[0] / times[1]:.2f} times as fast as one")


def text(folder, shrink):
    Store.write(folder / "text", 18_758 // shrink, documents).fit()


def wide(folder, shrink):
    def draw(rows, part):
        views = {}
        for width, length in [(100_000, 30), (20_000, 20)]:
            case = Planted(rows, {"a": 4, "b": 3}, {f"width{width}": {"a": length, "b": length}})
            drawn, truth = planted(case, width // shrink, rows, part)
            views |= drawn
        return views, truth

    Store.write(folder / "wide", 300, draw).fit()


def whole_graph(folder, shrink):
    n = 50_000 // shrink
    three(folder, n, 64).fit("--graph-rows", n, "--workers", 1, "--memory-limit", "1GB")


def coclusters(folder, shrink):
    draw = partial(checkerboards, n_features=240)
    store = Store.write(
        folder / "boards", 1_000_000 // shrink, lambda rows, part: draw(rows, part=part)[:2]
    )
    cluster = ("--workers", 2, "--memory-limit", "1GB")
    plain, _ = store.fit(*cluster)
    both, features = store.fit(*cluster, "--model", "mvmcc", "--feature-clusters", "5,6,4")
    score = matched_nmi(np.column_stack(list(features.values())), draw(10)[2]).min()
    print(f"MVMCC takes {both / plain:.2f} times as long as MVMC; feature NMI {score:.3f}")


def traffic(folder, shrink):
    """What one sweep costs in tasks and bytes, on eight workers."""
    for n in (250_000 // shrink, 1_000_000 // shrink):
        store, marks = three(folder, n, 32), []
        with connect(ClusterSettings(workers=8, memory_limit="500MB")) as client:
            counter = partial(_count_at_sweeps, client, marks)
            log.setLevel(logging.INFO)
            log.addFilter(counter)
            model = MVMC([6, 4, 3], tol=0, max_iter=4, random_state=0).fit(store.path)
            log.removeFilter(counter)
            score = matched_nmi(model.labels_, store.truth).min()
        tasks, sent, read, written = np.diff(marks, axis=0).mean(axis=0)
        print(
            f"n = {n:,}, NMI {score:.3f}; a sweep has {tasks:.0f} tasks, sends {sent / 1e3:.0f} kB "
            f"between workers, and reads {read / n:.0f} and writes {written / n:.0f} bytes a row"
        )


def _count_at_sweeps(client, marks, record):
    def counts(dask_worker):
        io = psutil.Process().io_counters()
        state = dask_worker.state
        return (
            state.executed_count,
            dask_worker.transfer_outgoing_bytes_total,
            io.read_chars,
            io.write_chars,
        )

    if record.getMessage().startswith("sweep "):
        marks.append(np.sum(list(client.run(counts).values()), axis=0))


if __name__ == "__main__":
    every = (larger_than_memory, linear, speedup, text, wide, whole_graph, coclusters, traffic)
    cases = {case.__name__.replace("_", "-"): case for case in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--folder", help="default: the temporary folder")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes by this")
    arguments = parser.parse_args()
    for chosen in arguments.cases:
        print(f"== {chosen}", flush=True)
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            cases[chosen](Path(scratch), arguments.shrink)

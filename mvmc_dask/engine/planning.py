"""What a fit will need, worked out from shapes alone."""

import shutil
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dask.utils import format_bytes

from mvmc_dask.engine.inputs import Inputs
from mvmc_dask.engine.scores import POWER_STEPS
from mvmc_dask.errors import InputError
from mvmc_dask.store import absolute_url, is_local, is_sparse, redact

AUTOMATIC_COUNTS = [8, 8, 8]  # stands in for counts that are not chosen yet
PROCESS_BYTES = 200 * 2**20  # a worker with its libraries loaded
SAMPLE_COPIES = 3  # the sample's pieces, the whole, and its scaled copy


@dataclass(frozen=True)
class Plan:
    n_samples: int
    n_blocks: int  # tasks in the graph stage, and in each sweep
    reads: dict[str, int]  # the most passes over each view
    task_bytes: int  # the most that one task holds
    available_bytes: int  # for one task thread
    scratch_bytes: int
    result_bytes: int
    work_dir: str
    free_bytes: int | None  # None on an object store

    def refuse_if_too_large(self) -> None:
        if self.task_bytes > self.available_bytes:
            raise InputError(
                f"One task of this fit needs about {format_bytes(self.task_bytes)}, and a worker "
                f"thread has {format_bytes(self.available_bytes)}. Give the workers more memory or "
                "fewer threads, or lower graph_rows."
            )
        if self.free_bytes is not None and self.scratch_bytes > self.free_bytes:
            raise InputError(
                f"This fit needs about {format_bytes(self.scratch_bytes)} of scratch space, and "
                f"{self.work_dir} has {format_bytes(self.free_bytes)} free. Free some, or choose "
                "another work_dir."
            )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_text(self) -> str:
        reads = ", ".join(f"{name} {count}" for name, count in self.reads.items())
        free = "" if self.free_bytes is None else f" ({format_bytes(self.free_bytes)} free)"
        return (
            f"samples       {self.n_samples:,}, in {self.n_blocks:,} block(s) of one task each\n"
            f"passes        over each view, at most: {reads}\n"
            f"memory        about {format_bytes(self.task_bytes)} for each worker thread "
            f"({format_bytes(self.available_bytes)} available)\n"
            f"scratch disk  about {format_bytes(self.scratch_bytes)} in {self.work_dir}{free}\n"
            f"result disk   about {format_bytes(self.result_bytes)}"
        )

    __str__ = to_text


def plan(inputs: Inputs, n_given: int, reclaimable: int = 0) -> Plan:
    """`reclaimable` is the scratch space that an earlier run of this fit already holds."""
    settings, layout, views = inputs.settings, inputs.layout, inputs.views
    n = layout.n_samples
    counts = [count or AUTOMATIC_COUNTS[0] for count in settings.n_clusters or AUTOMATIC_COUNTS]
    wanted = inputs.n_directions(n_given)
    scores = sum(min(wanted, view.shape[1]) for view in views.values())
    co = settings.n_feature_clusters is not None
    rank = min(scores, n if settings.preset else (4 if co else 1) * (sum(counts) - len(counts)))
    edges = len(views) * settings.n_neighbors

    # Bytes for one row. L has each edge in both directions, less those that are mutual.
    state = 8 * rank + 4 * len(counts)
    state += 8 * sum(counts) * (settings.memberships or bool(settings.preset))
    graph = 8 * rank + 4 * n_given + 8 * edges + 8 + len(views)
    laplacian = 12 * round(1.6 * edges + 1)
    block_rows = len(layout.rows(0))
    tile_rows = min(block_rows, settings.graph_rows)
    block_task = block_rows * (8 * scores + 3 * (graph + laplacian + state))
    block_task += tile_rows * 8 * (3 * scores + 10 * rank + 2 * sum(counts))

    sample_task, reads = 0, {}
    for name, view in views.items():
        rows = len(inputs.basis_rows(name))
        # How full a sparse view is cannot be told from its shape.
        sample = 0 if is_sparse(view) else rows * view.shape[1] * max(view.dtype.itemsize, 4)
        sample_task = max(sample_task, SAMPLE_COPIES * sample + 4 * 8 * wanted * view.shape[1])
        reads[name] = (
            2 + POWER_STEPS * inputs.needs_power_steps(name) + (co or bool(settings.preset))
        )

    folder = absolute_url(inputs.work_dir or tempfile.gettempdir())
    return Plan(
        n_samples=n,
        n_blocks=layout.n_blocks,
        reads=reads,
        task_bytes=max(block_task, sample_task) + min(PROCESS_BYTES, inputs.memory // 4),
        available_bytes=inputs.memory,
        scratch_bytes=n * (graph + laplacian + max(4 * (scores + n_given), 2 * state)),
        result_bytes=n * (graph + state + 4 * len(counts) + 4 * sum(counts)),
        work_dir=redact(folder),
        free_bytes=free_bytes(folder) + reclaimable if is_local(folder) else None,
    )


def free_bytes(path: str) -> int:
    """On the disk that will hold a local path, which need not exist yet."""
    existing = next(folder for folder in [Path(path), *Path(path).parents] if folder.exists())
    return shutil.disk_usage(existing).free

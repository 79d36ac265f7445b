"""The stages before the sweeps: basis, start and graph. Only the start depends on λ1."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import dask
import dask.array as da
import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.engine.blocks import Blocks
from mvmc_dask.engine.inputs import Inputs
from mvmc_dask.engine.scores import SPILLED, Bases, Spilled, contents_of, learn_bases, spill
from mvmc_dask.engine.scratch import Scratch
from mvmc_dask.engine.survey import checksums
from mvmc_dask.given import Known, design_matrix
from mvmc_dask.graph import kernel_widths, weighted_neighbours
from mvmc_dask.progress import log, stage
from mvmc_dask.result import Groundwork, Result, lazy_features, lazy_scores, matched_scores
from mvmc_dask.settings import Settings
from mvmc_dask.start import Embedding, Prepared, prepare
from mvmc_dask.store import feature_names, take_rows
from mvmc_dask.tasks import sum_over_blocks
from mvmc_dask.variants import PlainStart, prepare_co, prepare_printed

GIVEN = ""  # its key beside the views, whose names are never empty
REUSED = ("embedding", "given", "has_view", "neighbors", "neighbor_weights")


@dataclass(frozen=True)
class Given:
    known: list[Known]
    design: da.Array | None
    checksums: list[list[int]]

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        if not inputs.given:
            return cls([], None, [])
        rows = np.sort(inputs.sample)
        (samples,) = dask.compute({name: take_rows(c, rows) for name, c in inputs.given.items()})
        known = [Known.learn(name, values) for name, values in samples.items()]
        design = design_matrix(known, inputs.given)
        return cls(known, design, dask.compute(checksums(design))[0])

    @property
    def width(self) -> int:
        return sum(each.width for each in self.known)


@dataclass(frozen=True)
class Projected:
    bases: Bases
    chunks: dict[str, list[int]]  # of the scores in the work folder
    sample: dict[str, Array]


@dataclass(frozen=True)
class Stages:
    """One fit's way to its graph. Each stage ends in a checkpoint."""

    inputs: Inputs
    given: Given
    scratch: Scratch
    timings: dict[str, float]

    def lay(self, earlier: Result | None) -> Groundwork:
        if (finished := self.scratch.load("graph", Groundwork)) is not None:
            log.info("basis, start and graph: resumed from their checkpoint")
            return finished
        if earlier is not None and self._can_reuse(earlier.model.groundwork):
            log.info("basis and graph: reused from the earlier result")
            started = self._restart(earlier.model.groundwork)
            groundwork = self._run("graph", Groundwork, lambda: self._copy_graph(earlier, started))
        else:
            projected = self._run("basis", Projected, self._project)
            started = self._run("start", Groundwork, lambda: self._start(projected))
            groundwork = self._run("graph", Groundwork, lambda: self._graph(started, projected))
        self.scratch.remove(SPILLED)
        return groundwork

    def blocks(self, groundwork: Groundwork) -> Blocks:
        return Blocks(
            self.scratch,
            self.inputs.layout,
            rank=groundwork.sample_features.shape[1],
            n_given=self.given.width,
            n_views=len(groundwork.graph_views),
            n_neighbors=self.inputs.settings.n_neighbors,
            n_clusterings=len(groundwork.prepared.n_clusters),
        )

    def _run[T](self, name: str, kind: type[T], work: Callable[[], T]) -> T:
        if (outcome := self.scratch.load(name, kind)) is not None:
            log.info("%s: resumed from its checkpoint", name)
            return outcome
        with stage(name, self.timings):
            outcome = work()
            self.scratch.save(name, outcome)
        return outcome

    def _key(self, contents: Any) -> str:
        return self.inputs.groundwork_key([contents, self.given.checksums])

    def _project(self) -> Projected:
        bases = learn_bases(self.inputs, self.given.width)
        arrays = {
            name: lazy_scores(name, bases.views[name], view)
            for name, view in self.inputs.views.items()
        }
        if self.given.design is not None:
            arrays[GIVEN] = self.given.design
        spilled, sample = spill(self.scratch, arrays, self.inputs.sample)
        return Projected(bases, {name: each.chunks for name, each in spilled.items()}, sample)

    def _start(self, projected: Projected) -> Groundwork:
        settings, dataset = self.inputs.settings, self.inputs.dataset
        bases = projected.bases.views
        scores = {name: projected.sample[name].astype(np.float64) for name in bases}
        given = projected.sample[GIVEN].astype(np.float64) if self.given.known else None
        prepared = _prepare(settings, bases, scores, given)
        return Groundwork(
            key=self._key(projected.bases.contents),
            pinned_scaling=settings.scaling,
            bases=bases,
            feature_names={
                name: feature_names(dataset, name).tolist()
                for name in bases
                if f"{name}_feature" in dataset.coords
            },
            feature_counts={name: dataset[name].shape[1] for name in bases},
            known=self.given.known,
            prepared=prepared,
            sample_scores={name: projected.sample[name] for name in bases},
            sample_given=given,
            notes=[*projected.bases.notes, *(k.note for k in self.given.known), *prepared.notes],
        )

    def _graph(self, groundwork: Groundwork, projected: Projected) -> Groundwork:
        blocks = self.blocks(groundwork)
        sources = {
            name: Spilled.of(self.scratch, place, projected.sample[name], chunks)
            for place, (name, chunks) in enumerate(projected.chunks.items())
        }
        printed = bool(self.inputs.settings.preset)  # with the paper's σ, and L as it is
        views = list(groundwork.sample_views.values())
        widths = kernel_widths(views, None if printed else blocks.n_neighbors)
        job = (blocks, sources, groundwork.prepared.embedding, widths)
        mean_degree = _build(blocks, _search_block, job)
        return groundwork if printed else replace(groundwork, mean_degree=mean_degree)

    def _can_reuse(self, earlier: Groundwork) -> bool:
        scaling = self.inputs.settings.scaling
        return scaling.keys() == earlier.bases.keys() and (
            all(
                pinned in (earlier.pinned_scaling[name], earlier.bases[name].choice)
                for name, pinned in scaling.items()
            )
            and earlier.key == self._key(dask.compute(contents_of(self.inputs))[0])
        )

    def _restart(self, earlier: Groundwork) -> Groundwork:
        """The earlier start, or a new search of its sample if λ1 has changed."""
        settings, old = self.inputs.settings, earlier.prepared
        if not isinstance(old, Prepared) or old.lambda1 == settings.penalties.lambda1:
            return earlier

        def search() -> Groundwork:
            new = _prepare(settings, earlier.bases, earlier.sample_scores, earlier.sample_given)
            notes = [note for note in earlier.notes if note not in old.notes] + new.notes
            return replace(earlier, prepared=new, notes=notes)

        return self._run("start", Groundwork, search)

    def _copy_graph(self, earlier: Result, started: Groundwork) -> Groundwork:
        blocks = self.blocks(started)
        arrays = {name: earlier.dataset[name].data for name in REUSED if name in earlier.dataset}
        if started is not earlier.model.groundwork:
            scores = matched_scores(started, self.inputs.dataset)
            arrays["embedding"] = lazy_features(started, scores)
        _build(blocks, _copy_block, (blocks, spill(self.scratch, arrays, np.empty(0, int))[0]))
        return started


def _prepare(
    settings: Settings, bases: dict[str, Any], scores: dict[str, Array], given: Array | None
) -> Prepared | PlainStart:
    counts, seed = settings.n_clusters, settings.seed
    if settings.preset:
        return prepare_printed(scores, cast(list[int], counts))
    if settings.n_feature_clusters is not None and counts is not None:
        return prepare_co(bases, scores, counts, given, seed)
    return prepare(
        bases,
        scores,
        counts,
        given=given,
        view_weights=settings.view_weights,
        seed=seed,
        lambda1=settings.penalties.lambda1,
    )


def _build(blocks: Blocks, work: Callable[[Any, int], float], job: Any) -> float:
    """Write every block's graph, and return the mean degree."""
    for table in [*blocks.graph.values(), *blocks.laplacian_parts]:
        table.create()
    return sum_over_blocks(work, job, blocks.layout.n_blocks) / blocks.layout.n_samples or 1.0


def _search_block(
    job: tuple[Blocks, dict[str, Spilled], Embedding, list[float]], block: int
) -> float:
    blocks, sources, embedding, widths = job
    rows = blocks.layout.rows(block)
    stored = {name: source.take(rows) for name, source in sources.items()}
    arrays = {name: table.empty(len(rows)) for name, table in blocks.graph.items()}
    arrays["given"] = stored.pop(GIVEN, arrays["given"])
    for tile in blocks.layout.tiles(block):
        scores = {name: values[tile].astype(np.float64) for name, values in stored.items()}
        arrays["embedding"][tile] = embedding.features(scores)
        views = embedding.view_features(scores)
        arrays["has_view"][tile] = np.column_stack([~np.isnan(scores[v][:, 0]) for v in views])
        neighbours, weights = weighted_neighbours(list(views.values()), widths, blocks.n_neighbors)
        arrays["neighbors"][tile], arrays["neighbor_weights"][tile] = (
            rows[tile][neighbours],
            weights,
        )
    return blocks.write_graph(block, arrays)


def _copy_block(job: tuple[Blocks, dict[str, Spilled]], block: int) -> float:
    blocks, sources = job
    rows = blocks.layout.rows(block)
    arrays = {name: source.take(rows) for name, source in sources.items()}
    return blocks.write_graph(block, {"given": np.empty((len(rows), 0))} | arrays)

"""From the views to their principal scores, in two reads (four for wide views)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import dask
import dask.array as da
import numpy as np

from mvmc_dask.arrays import Array, Block
from mvmc_dask.basis import ViewBasis, fit_view
from mvmc_dask.engine.inputs import Inputs
from mvmc_dask.engine.scratch import Scratch, Table
from mvmc_dask.engine.survey import Gaps, checksums, find_gaps
from mvmc_dask.errors import InputError
from mvmc_dask.settings import Settings
from mvmc_dask.store import feature_names, take_rows
from mvmc_dask.tasks import blocks_of, locate_in_chunks, shared, tree_sum
from mvmc_dask.variants import RawBasis

POWER_STEPS = 2
SPILLED = "input-order"


@dataclass(frozen=True)
class Bases:
    views: dict[str, ViewBasis | RawBasis]
    notes: list[str]
    contents: Any  # what identifies the views' values


def learn_bases(inputs: Inputs, n_given: int) -> Bases:
    """Check every row, and learn each view's basis on a worker."""
    wanted = inputs.n_directions(n_given)
    pending = {
        name: dask.delayed(_fit_view)(
            shared((name, feature_names(inputs.dataset, name), wanted, inputs.settings)),
            take_rows(view, inputs.basis_rows(name)),
            find_gaps(name, view),
        )
        for name, view in inputs.views.items()
    }
    learnt, contents = dask.compute(pending, contents_of(inputs))
    bases = {name: basis for name, (basis, _) in learnt.items()}
    notes = [f"{name}: {note}" for name, (_, found) in learnt.items() for note in found]

    wide = [name for name in bases if inputs.needs_power_steps(name)]
    for _ in range(POWER_STEPS if wide else 0):
        (refined,) = dask.compute(
            {name: _refined(bases[name], inputs.views[name]) for name in wide}
        )
        bases |= refined
    return Bases(bases, notes, contents)


def contents_of(inputs: Inputs) -> Any:
    """A store's fingerprint, or else the lazy checksums of the views."""
    return inputs.store_fingerprint or [checksums(view) for view in inputs.views.values()]


def _fit_view(
    job: tuple[str, Array, int, Settings], sample: Block, gaps: Gaps
) -> tuple[ViewBasis | RawBasis, list[str]]:
    name, features, wanted, settings = job
    notes = gaps.report(name, features, settings.max_gaps)
    try:
        basis = (
            RawBasis.learn(sample)
            if settings.preset
            else fit_view(sample, wanted, settings.scaling[name], settings.seed)
        )
    except InputError as error:
        raise InputError(f"View {name!r}: {error}") from None
    return basis, notes + basis.notes


def _refined(basis: ViewBasis, view: da.Array) -> Any:
    node = shared(basis, "basis")
    moments = tree_sum(dask.delayed(ViewBasis.moments)(node, block) for _, block in blocks_of(view))
    return dask.delayed(ViewBasis.refined)(node, moments, view.shape[0])


@dataclass(frozen=True)
class Spilled:
    """An array in the work folder, in input order and in the chunks that it came in."""

    table: Table
    chunks: list[int]

    @classmethod
    def of(cls, scratch: Scratch, place: int, like: Any, chunks: Iterable[int]) -> Self:
        return cls(scratch.table(f"{SPILLED}/{place}", like.dtype, *like.shape[1:]), list(chunks))

    def take(self, rows: Array) -> Array:
        return self.table.take(*locate_in_chunks(self.chunks, rows))


def spill(
    scratch: Scratch, arrays: dict[str, da.Array], sample: Array
) -> tuple[dict[str, Spilled], dict[str, Array]]:
    """Write lazy arrays to the work folder in one computation, and fetch their `sample` rows."""
    scratch.make_folder(SPILLED)
    ascending = np.sort(sample)
    spilled, pending = {}, {}
    for place, (name, array) in enumerate(arrays.items()):
        spilled[name] = Spilled.of(scratch, place, array, array.chunks[0])
        spilled[name].table.create()
        node = shared(spilled[name].table, "table")
        pieces, positions = locate_in_chunks(array.chunks[0], ascending)
        picks = np.split(positions, np.searchsorted(pieces, np.arange(1, array.numblocks[0])))
        pending[name] = [
            dask.delayed(_spill)(node, piece, block, picks[piece])
            for piece, (_, block) in enumerate(blocks_of(array))
        ]
    (picked,) = dask.compute(pending)
    places = np.searchsorted(ascending, sample)
    return spilled, {name: np.concatenate(parts)[places] for name, parts in picked.items()}


def _spill(table: Table, piece: int, rows: Array, picks: Array) -> Array:
    table.write(piece, rows)
    return rows[picks]

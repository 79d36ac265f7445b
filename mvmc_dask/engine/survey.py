"""The first read of a view: checks on every row, and checksums."""

import zlib
from dataclasses import dataclass
from typing import Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from mvmc_dask.arrays import Array, Block
from mvmc_dask.errors import InputError
from mvmc_dask.result import refuse_infinite
from mvmc_dask.tasks import blocks_of, tree_sum


@dataclass(frozen=True)
class Gaps:
    """Where a view has NaN. A row of nothing else lacks the view, and is not counted as gaps."""

    present: int  # rows that have the view
    by_feature: Array | int = 0
    worst: tuple[int, int] = (0, 0)  # the most gaps in one row, and minus that row's number

    def __add__(self, other: Self) -> Gaps:
        return Gaps(
            self.present + other.present,
            self.by_feature + other.by_feature,
            max(self.worst, other.worst),
        )

    def report(self, view: str, features: Array, limit: float) -> list[str]:
        """Notes for the user, or an InputError if so much is missing that it was likely lost."""
        if not self.present:
            raise InputError(
                f"The view {view!r} holds only missing values (NaN). Check how it was written, "
                "or leave it out."
            )
        counts = np.broadcast_to(self.by_feature, len(features))
        never = counts == self.present
        counts = np.where(never, 0, counts)
        share = counts.sum() / (self.present * (~never).sum())
        if share > limit:
            raise InputError(
                f"{share:.0%} of the values in the view {view!r} are missing (NaN), most of all in "
                f"row {-self.worst[1]} and in the feature {str(features[counts.argmax()])!r}. Past "
                f"{limit:.0%} that is more likely lost data. Restore or impute the values, or "
                "raise max_gaps."
            )
        notes = []
        if never.any():
            notes.append(f"{never.sum()} features are always missing and were left out")
        if share:
            notes.append(f"{counts.sum()} missing values ({100 * share:.2g}%) were filled in")
        return notes


def find_gaps(name: str, view: da.Array) -> Delayed:
    return tree_sum(dask.delayed(_gaps)(name, first, block) for first, block in blocks_of(view))


def _gaps(name: str, first: int, block: Block) -> Gaps:
    n_rows = block.shape[0]
    if not refuse_infinite(name, first, block):
        return Gaps(n_rows)
    if not isinstance(block, np.ndarray):
        entries = block.tocoo()
        rows = entries.row[np.isnan(entries.data)]
        if len(mixed := rows[np.diff(block.indptr)[rows] > 1]):
            raise InputError(
                f"The sparse view {name!r} has NaN among other values in row {first + mixed[0]}. "
                "Replace it with a number, or pass the view as a dense array."
            )
        return Gaps(n_rows - len(rows))
    missing = np.isnan(block)
    by_row = missing.sum(axis=1)
    absent = by_row == block.shape[1]
    by_row[absent] = 0
    return Gaps(
        int((~absent).sum()),
        missing.sum(axis=0) - absent.sum(),
        (int(by_row.max()), -first - int(by_row.argmax())),
    )


def checksums(array: da.Array) -> list[Delayed]:
    """Stands in for a fingerprint where the data do not come from files."""
    return [dask.delayed(_checksum)(block) for _, block in blocks_of(array)]


def _checksum(block: Block) -> list[int]:
    parts = [block] if isinstance(block, np.ndarray) else [block.data, block.indices, block.indptr]
    return [*block.shape, *(zlib.crc32(np.ascontiguousarray(part).data) for part in parts)]

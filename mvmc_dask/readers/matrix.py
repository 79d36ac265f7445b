"""A matrix as a stream of row blocks, and the ways to rearrange one in bounded memory."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mvmc_dask.arrays import Array, Block

BLOCK_VALUES = 4_000_000  # stored values in a block: 32 MB of float64


class Scratch(ExitStack):
    """Owns what stays open while an ingest runs: source files and spilled blocks."""

    def __init__(self, folder: str | None = None) -> None:
        super().__init__()
        self.folder = folder

    def spill(self) -> Spill:
        # The file has no name, so not even a killed run leaves it behind.
        return Spill(self.enter_context(tempfile.TemporaryFile(dir=self.folder)))


class Spill:
    """Arrays parked on disk in numbered groups."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._offsets: dict[int, list[int]] = {}

    def add(self, group: int, *arrays: Array) -> None:
        self._offsets.setdefault(group, []).append(self._file.seek(0, 2))
        self._file.write(bytes([len(arrays)]))
        for array in arrays:
            np.lib.format.write_array(self._file, array, allow_pickle=False)

    def get(self, group: int) -> Iterator[list[Array]]:
        for offset in self._offsets.get(group, []):
            self._file.seek(offset)
            yield [np.lib.format.read_array(self._file) for _ in range(self._file.read(1)[0])]


@dataclass(frozen=True)
class Matrix:
    shape: tuple[int, int]
    dtype: np.dtype
    blocks: Callable[[], Iterator[Block]]  # each call starts again at the first row
    stored: int | None = None  # the number of stored values, if the blocks are sparse
    flipped: Callable[[], Matrix] | None = None  # the transpose, where it comes for free

    @property
    def sparse(self) -> bool:
        return self.stored is not None

    def numbered(self) -> Iterator[tuple[int, Block]]:
        """Each block, after the number of its first row."""
        start = 0
        for block in self.blocks():
            yield start, block
            start += block.shape[0]


class Reversed:
    """An array on disk with its axes reversed, as MATLAB and Fortran mean it."""

    def __init__(self, stored: Any) -> None:
        self.stored, self.shape, self.dtype = stored, stored.shape[::-1], stored.dtype

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        key = (*key, *[slice(None)] * (len(self.shape) - len(key)))[::-1]
        return self.stored[() if all(k == slice(None) for k in key) else key].T


def rows_in_block(shape: Sequence[int], stored: int | None = None) -> int:
    width = shape[1] if stored is None else stored / max(shape[0], 1)
    return max(1, int(BLOCK_VALUES / max(width, 4)))


def from_array(array: Any, axis: int = 0) -> Matrix:
    """Rows along `axis` of anything that slices like NumPy, with its other axes flattened."""
    if sp.issparse(array):
        rows = sp.csr_array(array.T if axis else array)
        matrix = from_compressed(rows.data, rows.indices, rows.indptr, rows.shape)
        return replace(matrix, flipped=lambda: from_array(array, 1 - axis))
    n = array.shape[axis]
    shape = (n, int(np.prod([d for i, d in enumerate(array.shape) if i != axis])))
    step = rows_in_block(shape)

    def blocks() -> Iterator[Block]:
        for start in range(0, n, step):
            part = np.asarray(array[(slice(None),) * axis + (slice(start, min(start + step, n)),)])
            yield np.moveaxis(part, axis, 0).reshape(-1, shape[1])

    in_memory = isinstance(array, np.ndarray) and array.ndim == 2
    flipped = (lambda: from_array(array, 1 - axis)) if in_memory else None
    return Matrix(shape, np.dtype(array.dtype), blocks, flipped=flipped)


def from_compressed(data: Any, indices: Any, indptr: Any, shape: Sequence[int]) -> Matrix:
    """CSR arrays that stay on disk. Read CSC arrays as the CSR of the transpose."""
    n, width = map(int, shape)
    bounds = np.asarray(indptr[:], dtype=np.int64)
    if (
        len(bounds) != n + 1
        or bounds[0]
        or bounds[-1] > data.shape[0]
        or (np.diff(bounds) < 0).any()
    ):
        raise ValueError(f"a sparse matrix's index does not fit its shape, {n:,} × {width:,}")

    def blocks() -> Iterator[Block]:
        start = 0
        while start < n:
            stop = int(np.searchsorted(bounds, bounds[start] + BLOCK_VALUES, "right")) - 1
            stop = max(stop, start + 1)
            span = slice(int(bounds[start]), int(bounds[stop]))
            starts = (bounds[start : stop + 1] - bounds[start]).astype(np.int32)
            block = sp.csr_array((data[span], indices[span], starts), shape=(stop - start, width))
            block.check_format()  # SciPy's kernels trust the indices, and crash on bad ones
            block.sum_duplicates()
            yield block
            start = stop

    return Matrix((n, width), np.dtype(data.dtype), blocks, int(bounds[-1]))


def from_group(arrays: Any, layout: str, shape: Sequence[int], scratch: Scratch) -> Matrix:
    """The `data`, `indices` and `indptr` of a CSR or CSC matrix."""
    parts = arrays["data"], arrays["indices"], arrays["indptr"]
    if "csc" in layout:
        return transposed(from_compressed(*parts, shape[::-1]), scratch)
    return from_compressed(*parts, shape)


def from_entries(
    entries: Callable[[], Iterable[tuple[Array, Array, Array]]],
    shape: tuple[int, int],
    dtype: np.dtype,
    stored: int,
    scratch: Scratch,
) -> Matrix:
    """Runs of (rows, columns, values) in any order, sorted into row blocks through the disk."""
    step = rows_in_block(shape, stored)

    def blocks() -> Iterator[Block]:
        with Scratch(scratch.folder) as own:
            spill = own.spill()
            for rows, columns, values in entries():
                for group, chosen in _groups(rows, step):
                    spill.add(group, rows[chosen] - group * step, columns[chosen], values[chosen])
            for group, start in enumerate(range(0, shape[0], step)):
                size = (min(step, shape[0] - start), shape[1])
                if parts := [np.concatenate(part) for part in zip(*spill.get(group), strict=True)]:
                    yield sp.csr_array((parts[2], (parts[0], parts[1])), size, dtype)
                else:
                    yield sp.csr_array(size, dtype=dtype)

    def flipped() -> Matrix:
        def swapped() -> Iterator[tuple[Array, Array, Array]]:
            return ((columns, rows, values) for rows, columns, values in entries())

        return from_entries(swapped, shape[::-1], dtype, stored, scratch)

    return Matrix(shape, dtype, blocks, stored, flipped)


def _groups(rows: Array, step: int) -> Iterator[tuple[int, Array]]:
    """For each run of `step` rows, the positions in `rows` that fall in it. -1 falls in none."""
    groups = rows // step
    if len(groups) and groups.max() < 2**15:
        groups = groups.astype(np.int16)  # NumPy sorts these by radix
    order = np.argsort(groups, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        if len(chosen) and groups[chosen[0]] >= 0:
            yield int(groups[chosen[0]]), chosen


def _entries(matrix: Matrix) -> Iterator[tuple[Array, Array, Array]]:
    for start, block in matrix.numbered():
        entries = sp.coo_array(block)
        yield entries.row + start, entries.col, entries.data


def transposed(matrix: Matrix, scratch: Scratch) -> Matrix:
    if matrix.flipped:
        return matrix.flipped()
    if matrix.stored is not None:
        same = from_entries(
            lambda: _entries(matrix), matrix.shape, matrix.dtype, matrix.stored, scratch
        )
        return replace(transposed(same, scratch), flipped=lambda: matrix)
    shape = matrix.shape[::-1]
    step = rows_in_block(shape)
    starts = range(0, shape[0], step)

    def blocks() -> Iterator[Block]:
        with Scratch(scratch.folder) as own:
            spill = own.spill()
            for block in matrix.blocks():
                for start in starts:
                    spill.add(start, np.ascontiguousarray(block[:, start : start + step]))
            for start in starts:
                yield np.concatenate([part for (part,) in spill.get(start)], dtype=matrix.dtype).T

    return Matrix(shape, matrix.dtype, blocks, flipped=lambda: matrix)


def taken(matrix: Matrix, rows: Array, scratch: Scratch) -> Matrix:
    """The given rows in the given order, each at most once. -1 gives a missing sample."""
    if np.array_equal(rows, np.arange(matrix.shape[0])):
        return matrix
    shape = (len(rows), matrix.shape[1])
    absent = np.flatnonzero(rows < 0)
    dtype = np.result_type(matrix.dtype, np.float32) if len(absent) else matrix.dtype
    targets = np.full(matrix.shape[0], -1, np.int32)
    targets[rows[rows >= 0]] = np.flatnonzero(rows >= 0)

    def entries() -> Iterator[tuple[Array, Array, Array]]:
        for old, columns, values in _entries(matrix):
            yield targets[old], columns, values
        yield absent, np.zeros_like(absent), np.full(len(absent), np.nan, dtype)

    def blocks() -> Iterator[Block]:
        step = rows_in_block(shape)
        with Scratch(scratch.folder) as own:
            spill = own.spill()
            for start, block in matrix.numbered():
                new = targets[start : start + block.shape[0]]
                for group, chosen in _groups(new, step):
                    spill.add(group, new[chosen] - group * step, block[chosen])
            for group, start in enumerate(range(0, shape[0], step)):
                size = (min(step, shape[0] - start), shape[1])
                block = np.full(size, np.nan if len(absent) else 0, dtype)
                for places, part in spill.get(group):
                    block[places] = part
                yield block

    if matrix.stored is not None:
        return from_entries(entries, shape, dtype, matrix.stored + len(absent), scratch)
    return Matrix(shape, dtype, blocks)


def with_columns(matrix: Matrix, columns: Array) -> Matrix:
    if np.array_equal(columns, np.arange(matrix.shape[1])):
        return matrix

    def choose(block: Any) -> Block:
        chosen = block[:, columns]
        if matrix.sparse and 0 not in columns:  # where a missing sample has its one NaN
            absent = (np.diff(block.indptr) == 1) & np.isnan(block[:, [0]].sum(axis=1))
            if len(rows := np.flatnonzero(absent)):
                chosen += sp.csr_array((np.full(len(rows), np.nan), (rows, 0 * rows)), chosen.shape)
        return chosen

    def blocks() -> Iterator[Block]:
        return map(choose, matrix.blocks())

    return Matrix((matrix.shape[0], len(columns)), matrix.dtype, blocks, matrix.stored)


def with_gaps(matrix: Matrix, codes: list[float]) -> Matrix:
    """Values such as -999 as missing."""
    dtype = np.result_type(matrix.dtype, np.float32)

    def blocks() -> Iterator[Block]:
        for block in matrix.blocks():
            block = block.astype(dtype)
            values: Any = block.data if matrix.sparse else block
            values[np.isin(values, np.array(codes, dtype))] = np.nan
            yield block

    return Matrix(matrix.shape, dtype, blocks, matrix.stored)


def stacked(parts: Sequence[Matrix]) -> Matrix:
    dtype = np.result_type(*(part.dtype for part in parts))
    stored = sum(part.stored or 0 for part in parts) if any(p.sparse for p in parts) else None

    def blocks() -> Iterator[Block]:
        for part in parts:
            for block in part.blocks():
                yield block if stored is None else sp.csr_array(block)

    return Matrix((sum(part.shape[0] for part in parts), parts[0].shape[1]), dtype, blocks, stored)

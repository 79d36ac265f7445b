"""Writing views and columns block by block, when their length is not known beforehand."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import zarr

from mvmc_dask.arrays import Array, Block
from mvmc_dask.errors import InputError
from mvmc_dask.store.contract import check_name
from mvmc_dask.store.locations import Location, absolute_url, remove_files
from mvmc_dask.store.sparse import ENTRIES_PER_MARK, SPARSE_GROUP, canonical_csr
from mvmc_dask.store.writing import (
    as_text,
    chunk_rows,
    create_array,
    encode,
    mark_coordinates,
    open_for_writing,
)

_OPEN_ENDED = 2**40


class _GrowingArray:
    """Holds at most one chunk in memory. The first block sets the type, unless it is given."""

    def __init__(
        self, url: str, name: str, dims: Sequence[str], dtype: Any = None, rows: int | None = None
    ) -> None:
        self.url, self.name, self.dims, self.dtype, self.rows = url, name, dims, dtype, rows
        self.length = 0
        self.buffer: Array | None = None
        self.array: zarr.Array | None = None
        self.attrs: dict[str, str] = {}

    def append(self, block: Array) -> None:
        block, self.attrs = encode(block)
        if self.buffer is None:
            dtype = block.dtype if self.dtype is None else self.dtype
            rows = self.rows or chunk_rows(block.shape[1:], dtype)
            self.buffer = np.empty((rows, *block.shape[1:]), dtype)
        if self.dtype is None and not np.can_cast(block.dtype, self.buffer.dtype):
            raise InputError(
                f"{self.name!r} turns from {self.buffer.dtype} to {block.dtype} after row "
                f"{self.length:,}. Give all of its parts one type."
            )
        while len(block):
            filled = self.length % len(self.buffer)
            part, block = np.split(block, [len(self.buffer) - filled])
            self.buffer[filled : filled + len(part)] = part
            self.length += len(part)
            if self.length % len(self.buffer) == 0:
                if self.array is None:
                    self.array = self._create(_OPEN_ENDED, self.buffer)
                self.array[self.length - len(self.buffer) : self.length] = self.buffer

    def close(self) -> None:
        buffer = np.empty(0, self.dtype or object) if self.buffer is None else self.buffer
        if self.array is None:
            buffer = buffer[: self.length]
            rest = buffer
        else:
            # Zarr's `resize` would visit every chunk of the open-ended shape.
            remove_files(self.url, [f"{self.name}/zarr.json"])
            rest = buffer[: self.length % len(buffer)]
        array = self._create(self.length, buffer)
        if len(rest):
            array[self.length - len(rest) :] = rest

    def _create(self, length: int, chunk: Array) -> zarr.Array:
        shape = (length, *chunk.shape[1:])
        return create_array(
            self.url, self.name, shape, chunk.shape, chunk.dtype, self.dims, self.attrs
        )


class ColumnWriter(_GrowingArray):
    """The sample ids (named "sample") or one annotation: `append` values, then `close`."""

    def __init__(self, url: Location, name: str, dtype: Any = None) -> None:
        if name != "sample":
            check_name(name, "annotation")
        super().__init__(absolute_url(url), name, ["sample"], dtype)

    def append(self, block: Any) -> None:
        super().append(as_text(block) if self.name == "sample" else np.asarray(block))

    def close(self) -> None:
        super().close()
        if self.name != "sample":
            mark_coordinates(self.url, [self.name])


class ViewWriter:
    """One view of a staging group: `append` blocks of rows, then `close`.

    The first block decides whether the view is dense or sparse, and its type unless `dtype` does.
    """

    def __init__(self, url: Location, name: str, dtype: Any = None) -> None:
        check_name(name, "view")
        self.url, self.name, self.dtype = absolute_url(url), name, dtype
        self.n_rows = 0
        self.n_features = 0
        self.sparse = False
        self._parts: dict[str, _GrowingArray] = {}
        self._marks: list[int] = []

    def append(self, block: Block) -> None:
        if not self._parts:
            self._begin(block)
        if block.shape[1] != self.n_features:
            raise InputError(
                f"View {self.name!r} has {self.n_features:,} features up to row {self.n_rows:,} "
                f"and {block.shape[1]:,} after it. Give all of its parts the same features."
            )
        if self.sparse:
            self._append_sparse(canonical_csr(block))
        else:
            self._parts["dense"].append(block.toarray() if sp.issparse(block) else block)  # type: ignore[union-attr]
        self.n_rows += block.shape[0]

    def _begin(self, block: Block) -> None:
        self.n_features, self.sparse = block.shape[1], sp.issparse(block)
        if not self.sparse:
            dims = ["sample", f"{self.name}_feature"]
            self._parts["dense"] = _GrowingArray(self.url, self.name, dims, self.dtype)
            return
        index_type = np.int32 if self.n_features < 2**31 else np.int64
        for part, dim, dtype, rows in [
            ("data", "entry", self.dtype, 2**20),
            ("indices", "entry", index_type, 2**20),
            ("indptr", "row_edge", np.int64, None),
        ]:
            name = f"{SPARSE_GROUP}/{self.name}/{part}"
            self._parts[part] = _GrowingArray(self.url, name, [dim], dtype, rows)
        self._parts["indptr"].append(np.zeros(1, np.int64))

    def _append_sparse(self, block: sp.csr_array) -> None:
        edges = block.indptr.astype(np.int64) + self._parts["data"].length
        crossings = np.flatnonzero(np.diff(edges // ENTRIES_PER_MARK))
        self._marks += (self.n_rows + 1 + crossings).tolist()
        self._parts["data"].append(block.data[: block.nnz])
        self._parts["indices"].append(block.indices[: block.nnz])
        self._parts["indptr"].append(edges[1:])

    def close(self, feature_names: Any = None) -> None:
        if self.n_rows == 0 or self.n_features == 0:
            raise InputError(f"View {self.name!r} is empty. Check its source, or leave it out.")
        for part in self._parts.values():
            part.close()
        root: Any = open_for_writing(self.url)
        if self.sparse:
            root[f"{SPARSE_GROUP}/{self.name}"].attrs.update(
                {
                    "encoding-type": "csr_matrix",
                    "encoding-version": "0.1.0",
                    "shape": [self.n_rows, self.n_features],
                    "row_marks": self._marks,
                }
            )
        root.attrs["mvmc_views"] = [*root.attrs.get("mvmc_views", []), self.name]
        if feature_names is not None:
            names, dim = as_text(feature_names), f"{self.name}_feature"
            if len(names) != self.n_features:
                raise InputError(
                    f"View {self.name!r} has {self.n_features:,} features and {len(names):,} "
                    "feature names. Give one name for each."
                )
            create_array(self.url, dim, names.shape, names.shape, object, [dim])[:] = names

"""`.npy` and `.npz`, dense or SciPy sparse, read a block at a time and never unpickled."""

import math
import zipfile
from typing import IO, Any

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.readers.contents import Contents, Part
from mvmc_dask.readers.files import File
from mvmc_dask.readers.matrix import BLOCK_VALUES, Reversed, Scratch, from_entries, from_group
from mvmc_dask.readers.names import matches
from mvmc_dask.readers.options import ReadOptions
from mvmc_dask.readers.variables import sort_variables


class _Stored:
    """An array in .npy format, as it lies on disk. A memory map would grow to the file's size."""

    def __init__(self, stream: IO[bytes], name: str, file: File) -> None:
        read_header = np.lib.format.read_array_header_2_0
        if np.lib.format.read_magic(stream) == (1, 0):
            read_header = np.lib.format.read_array_header_1_0
        shape, self.fortran, self.dtype = read_header(stream)
        if self.dtype.hasobject:
            raise InputError(
                f"{file}: {name} holds pickled Python objects, which could run code if loaded. "
                "Save it again as numbers or text (astype(float), astype(str)), or leave it out "
                "with --exclude"
            )
        file.check_shape(name, shape)
        self.shape = shape[::-1] if self.fortran else shape
        self._stream, self._offset = stream, stream.tell()

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        start, stop, _ = (key[0] if key else slice(None)).indices(len(self))
        if len(key) > 1 and stop - start > (step := max(1, BLOCK_VALUES // self._width)):
            spans = [slice(i, min(i + step, stop)) for i in range(start, stop, step)]
            return np.concatenate([self[(span, *key[1:])].copy() for span in spans])
        rows = np.empty((stop - start, *self.shape[1:]), self.dtype)
        self._stream.seek(self._offset + start * self._width * self.dtype.itemsize)
        if self._stream.readinto(rows.reshape(-1).view(np.uint8)) < rows.nbytes:  # type: ignore[attr-defined]
            raise EOFError("it ends before its declared shape is filled")
        return rows[(slice(None), *key[1:])]

    @property
    def _width(self) -> int:
        return max(1, math.prod(self.shape[1:]))

    def upright(self) -> Any:
        return Reversed(self) if self.fortran else self


def read(file: File, options: ReadOptions, scratch: Scratch) -> Contents:
    stream = scratch.enter_context(file.open())
    is_archive = stream.read(2) == b"PK"
    stream.seek(0)
    if not is_archive:
        array = _Stored(stream, "the array", file).upright()
        return sort_variables({file.stem: array}, file, options, scratch)
    archive = scratch.enter_context(zipfile.ZipFile(stream))
    arrays = {
        name: _Stored(scratch.enter_context(archive.open(member)), name, file)
        for member in archive.namelist()
        if member.endswith(".npy") and not matches(name := member[:-4], options.exclude)
    }
    if {"format", "shape", "data"} <= set(arrays):
        return _sparse(arrays, file, scratch)
    return sort_variables({k: a.upright() for k, a in arrays.items()}, file, options, scratch)


def _sparse(arrays: dict[str, _Stored], file: File, scratch: Scratch) -> Contents:
    layout = arrays["format"][:].astype(str)[0]
    (n, width), data = arrays["shape"][:].tolist(), arrays["data"]
    file.check_shape("the matrix", (n, width), len(data))
    if layout in ("csr", "csc"):
        matrix = from_group(arrays, layout, (n, width), scratch)
    elif layout == "coo":
        spans = [slice(i, i + BLOCK_VALUES) for i in range(0, len(data), BLOCK_VALUES)]
        rows, places = (
            (arrays["row"], arrays["col"]) if "row" in arrays else arrays["coords"].upright()[:]
        )
        matrix = from_entries(
            lambda: ((rows[span], places[span], data[span]) for span in spans),
            (n, width),
            data.dtype,
            len(data),
            scratch,
        )
    else:
        raise InputError(f"{file}: the sparse layout {layout} is not read; save matrix.tocsr()")
    return Contents([Part(file.stem, str(file), matrix, settled=False)])

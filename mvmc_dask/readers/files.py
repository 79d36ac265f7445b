"""A local or remote file, and the checks that every reader makes on one."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

from fsspec import AbstractFileSystem
from fsspec.utils import infer_compression

from mvmc_dask.errors import InputError, missing_extra
from mvmc_dask.readers.options import ReadOptions

MAX_FEATURES = 100_000_000
MAX_LENGTH = 2**31 - 1
# Deflate packs at most about 1,000 bytes into one, so no honest file comes near this.
MAX_VALUES_PER_BYTE = 10_000
_ALWAYS_PLAUSIBLE = 20_000_000
_PACKING = re.compile(r"\.(gz|bz2|xz|zip|zst)$", re.IGNORECASE)


@dataclass(frozen=True)
class File:
    fs: AbstractFileSystem
    path: str
    shown: str  # what messages call it

    def __str__(self) -> str:
        return self.shown

    def __truediv__(self, name: str) -> File:
        return File(self.fs, f"{self.path}/{name}", f"{self.shown.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        """The base name, less a compression suffix and a URL's query."""
        return _PACKING.sub("", self._base)

    @property
    def _base(self) -> str:
        path = self.path.partition("?")[0] if self._is_web else self.path
        return path.rstrip("/").rpartition("/")[2]

    @property
    def _is_web(self) -> bool:
        return "http" in self.fs.protocol

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name

    @property
    def suffix(self) -> str:
        return self.name[len(self.stem) + 1 :].lower()

    @property
    def parent(self) -> File:
        path = self.path.rpartition("/")[0]
        return File(self.fs, path, self.shown.rpartition("/")[0] or path)

    @property
    def is_folder(self) -> bool:
        # Over HTTP, fsspec calls anything that answers a folder.
        return self.suffix == "zarr" if self._is_web else self.fs.isdir(self.path)

    @property
    def is_plain(self) -> bool:
        """Whether libraries can open `path` themselves."""
        return "file" in self.fs.protocol and not _PACKING.search(self.path)

    def members(self) -> list[File]:
        """The file itself, or all the files below a folder."""
        if not self.is_folder:
            return [self]
        paths = sorted(self.fs.find(self.path), key=natural_order)
        return [self / path[len(self.path) :].lstrip("/") for path in paths]

    @property
    def url(self) -> str:
        return self.fs.unstrip_protocol(self.path)

    def open(self, seekable: bool = True) -> IO[bytes]:
        if self.is_plain:
            return Path(self.path).open("rb")
        packing = infer_compression(self._base)
        if packing == "zip" and len(self._zipped()) > 1:  # fsspec would read only the first
            raise InputError(
                f"{self} holds several files. Unpack it, or name one as zip://A::{self}"
            )
        # Many web servers cannot send a part of a file, and any can send it from the start.
        whole = {"block_size": 0} if self._is_web and not seekable and packing != "zip" else {}
        return self.fs.open(self.path, "rb", compression=packing, **whole)

    def _zipped(self) -> list[str]:
        with self.fs.open(self.path, "rb") as stream:
            return [name for name in ZipFile(stream).namelist() if "__MACOSX" not in name]

    def check_shape(self, name: str, shape: Sequence[int], values: int | None = None) -> None:
        """Refuse a declared shape that the file cannot hold, before anything is allocated.

        `values` is the number of stored values, if the array is sparse.
        """
        shape = [int(length) for length in shape]
        declared = math.prod(shape) if values is None else max(int(values), *shape)
        described = f"{self}: {name} declares the shape {' × '.join(f'{n:,}' for n in shape)}"
        if any(not 0 <= length <= MAX_LENGTH for length in shape):
            raise InputError(f"{described}; the limit is {MAX_LENGTH:,} on each side")
        if declared > _ALWAYS_PLAUSIBLE:
            size = self.fs.du(self.path) if self.is_folder else self.fs.size(self.path)
            if size is not None and declared > size * MAX_VALUES_PER_BYTE:
                raise InputError(
                    f"{described} and {declared:,} values, which its {size:,} bytes cannot hold. "
                    "It is damaged or was never filled; write or download it again"
                )


def check_chunks(array: Any, file: File, options: ReadOptions) -> None:
    """Once copied into a store, an absent chunk could no longer be told from real values."""
    if options.allow_empty_chunks or not array.chunks:
        return
    expected = math.prod(-(-n // step) for n, step in zip(array.shape, array.chunks, strict=True))
    present = array.id.get_num_chunks() if hasattr(array, "id") else array.nchunks_initialized
    if present < expected:
        raise InputError(
            f"{file}: {array.name.strip('/') or 'the array'} lacks {expected - present:,} of its "
            f"{expected:,} chunks. If they were lost, copy it again. If they held only the fill "
            "value, which Zarr leaves out, give --allow-empty-chunks"
        )


def natural_order(path: str) -> list[Any]:
    """A sort key that puts part-10 after part-9."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"(\d+)", path))]


def require(module: str, extra: str, file: File) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        what = f"{file}: reading this format"
        raise missing_extra(what, module.partition(".")[0], extra) from error

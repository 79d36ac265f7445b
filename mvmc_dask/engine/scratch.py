"""A fit's work folder, which every worker sees.

Rows pass from one stage to the next through files, which cuts Dask's lineage: a lost worker costs
one task, and graphs do not grow. The files are raw arrays, because tasks read short runs of rows
from many of them, and because a lost file must be an error, where Zarr would read zeros.
"""

import os
import tempfile
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from fsspec.core import url_to_fs

from mvmc_dask import records
from mvmc_dask.arrays import Array
from mvmc_dask.errors import BusyError, InputError
from mvmc_dask.store import absolute_url, acquire_lock, is_local

PREFIX = "mvmc-scratch-"
CHECKPOINTS = "checkpoints"


class Scratch:
    """Removed once neither the model nor any lazy array refers to it, unless `keep` was called."""

    def __init__(self, url: str, lock: Any = None) -> None:
        self.url, self.resumable = url, lock is not None
        self.fs, self.root = url_to_fs(url)
        self._release = weakref.finalize(self, _in_process, os.getpid(), lock and lock.release)
        self._removal: weakref.finalize | None = None

    @staticmethod
    def create(work_dir: str | None, key: str | None) -> Scratch:
        """With a `work_dir` and a `key`, the folder that an earlier run may have left.

        If a living fit or model is using that folder, this one gets its own.
        """
        parent, lock = absolute_url(work_dir or tempfile.gettempdir()), None
        if work_dir is not None and key is not None:
            with suppress(BusyError):
                lock = acquire_lock(f"{parent}/{PREFIX}{key}/folder")
        url = f"{parent}/{PREFIX}{key if lock else uuid.uuid4().hex}"
        try:
            if is_local(url):
                # The system's temporary folder is open to all users, and these are the user's data.
                Path(url).mkdir(0o777 if work_dir else 0o700, parents=True, exist_ok=True)
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(
                f"The work folder cannot be made in {parent} ({error.strerror}). Choose another "
                "work_dir."
            ) from error
        return Scratch(url, lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, (self.url,)  # a worker's copy never removes the folder

    def remove_when_unused(self) -> None:
        if self._removal is None:
            remove = partial(Scratch(self.url).remove, "")
            self._removal = weakref.finalize(self, _in_process, os.getpid(), remove)

    def keep(self) -> None:
        """Leave the folder to a later run of the same fit."""
        if self._removal:
            self._removal.detach()
        self._release()

    def discard(self) -> None:
        self.remove("")
        self.keep()

    def remove(self, name: str) -> None:
        self.fs.invalidate_cache()
        with suppress(FileNotFoundError):
            self.fs.rm(f"{self.root}/{name}".rstrip("/"), recursive=True)

    def write(self, name: str, data: bytes | memoryview) -> None:
        """All or nothing, since a retried task may write while another reads."""
        path = f"{self.root}/{name}"
        if is_local(self.url):
            draft = Path(f"{path}.{uuid.uuid4().hex}")
            draft.write_bytes(data)
            draft.replace(path)
        else:
            self.fs.pipe_file(path, bytes(data))

    def read_ranges(self, names: list[str], starts: list[int], ends: list[int]) -> list[Any]:
        """The bytes of each range, or the error that reading it gave."""
        paths = [f"{self.root}/{name}" for name in names]
        if is_local(self.url):
            return list(map(_read_range, paths, starts, ends, strict=True))
        return self.fs.cat_ranges(paths, starts, ends, on_error="return")

    def bytes_used(self) -> int:
        return int(self.fs.du(self.root)) if self.resumable and is_local(self.url) else 0

    def make_folder(self, name: str) -> None:
        """Tasks never call this, so one that outlives its fit cannot bring the folder back."""
        if is_local(self.url):
            Path(self.root, name).mkdir(exist_ok=True)

    def save(self, name: str, record: object) -> None:
        """Write a checkpoint, if a later run could find it."""
        if self.resumable:
            self.make_folder(CHECKPOINTS)
            self.write(f"{CHECKPOINTS}/{name}.npz", records.dumps(record))

    def load[T](self, name: str, kind: type[T]) -> T | None:
        """A checkpoint, or None if there is none that can be read."""
        try:
            return records.loads(kind, self.fs.cat_file(f"{self.root}/{CHECKPOINTS}/{name}.npz"))
        except FileNotFoundError, BadZipFile, EOFError:
            return None

    def table(self, name: str, dtype: Any, *row_shape: int) -> Table:
        return Table(self, name, np.dtype(dtype), row_shape)


def _read_range(path: str, start: int, end: int) -> bytes | OSError:
    try:
        # A buffer would read 128 kB for a few rows.
        with Path(path).open("rb", buffering=0) as file:
            file.seek(start)
            return file.read(end - start)
    except OSError as error:
        return error


def _in_process(pid: int, action: Callable[[], None] | None) -> None:
    if action is not None and os.getpid() == pid:  # not in a forked child
        with suppress(OSError):
            action()


def clear_work_dir(work_dir: str) -> None:
    """Remove what any fits left in a folder that is ours alone, and the folder if that is all."""
    fs, folder = url_to_fs(work_dir)
    fs.invalidate_cache()
    with suppress(OSError):
        for path in fs.ls(folder, detail=False):
            if path.rpartition("/")[2].startswith(PREFIX):
                fs.rm(path, recursive=True)
        if is_local(work_dir):
            Path(folder).rmdir()


@dataclass(frozen=True)
class Table:
    """An array with one file for each piece of its rows."""

    scratch: Scratch
    name: str
    dtype: np.dtype
    row_shape: tuple[int, ...]

    def create(self) -> None:
        self.scratch.make_folder(self.name)

    def remove(self) -> None:
        self.scratch.remove(self.name)

    def empty(self, n_rows: int) -> Array:
        return np.empty((n_rows, *self.row_shape), self.dtype)

    def write(self, piece: int, rows: Array) -> None:
        cells = np.ascontiguousarray(rows, self.dtype).reshape(-1)
        if cells.size:
            self.scratch.write(f"{self.name}/{piece}", cells.view(np.uint8).data)

    def read(self, piece: int, n_rows: int) -> Array:
        """A whole piece, read-only."""
        return self._read([piece], [0], [n_rows])

    def take(self, pieces: Array, positions: Array) -> Array:
        """The rows at `positions` of `pieces`, with one read for each unbroken run."""
        order = np.argsort(pieces, kind="stable")
        pieces, positions = pieces[order], positions[order]
        breaks = (np.diff(pieces, prepend=-1) != 0) | (np.diff(positions, prepend=-2) != 1)
        firsts = np.flatnonzero(breaks)
        lengths = np.diff(firsts, append=len(order))
        rows = self.empty(len(order))
        rows[order] = self._read(pieces[firsts], positions[firsts], lengths)
        return rows

    def _read(self, pieces: Any, starts: Any, lengths: Any) -> Array:
        size = self.dtype.itemsize * prod(self.row_shape)
        shape = (int(sum(lengths)), *self.row_shape)
        if not prod(shape):
            return np.empty(shape, self.dtype)
        parts = self.scratch.read_ranges(
            [f"{self.name}/{piece}" for piece in pieces],
            [int(start) * size for start in starts],
            [int(start + length) * size for start, length in zip(starts, lengths, strict=True)],
        )
        for piece, part, length in zip(pieces, parts, lengths, strict=True):
            if isinstance(part, Exception) and not isinstance(part, FileNotFoundError):
                raise part
            if isinstance(part, Exception) or len(part) != length * size:
                self.scratch.remove(CHECKPOINTS)  # so that the next run starts afresh
                raise OSError(
                    f"The work file {self.scratch.root}/{self.name}/{piece} is missing or cut "
                    "short. Keep other programs out of the work folder, and run the fit again."
                )
        return np.frombuffer(b"".join(parts), self.dtype).reshape(shape)

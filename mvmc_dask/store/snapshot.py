"""Reading the files of one version of a group: never another version's, never a gap as zeros."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.store.history import History
from mvmc_dask.store.locations import is_local, list_files, list_names, read_bytes, redact
from mvmc_dask.store.seal import read_seal

_METADATA = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")


@dataclass
class Snapshot:
    """A group as it was when opened. Small, so that tasks can carry it."""

    url: str
    place: str  # where that version was last seen
    version: str | None  # None for a group that we did not publish
    omitted: set[str] = field(default_factory=set)  # chunks that may read as the fill value

    def read(self, key: str, start: int | None = None, stop: int | None = None) -> bytes | None:
        if key.rpartition("/")[2] in _METADATA:  # the opener checks the version once for these
            return read_bytes(f"{self.place}/{key}")
        content = self._pinned(lambda place: read_bytes(f"{place}/{key}", start, stop))
        if content is None and key not in self.omitted:
            raise self.damaged(f"its chunk {key} is missing")
        return content

    def read_into(self, key: str, start: int, out: Array) -> None:
        """Fill a contiguous array with the bytes of an uncompressed chunk, from `start` on."""
        target = out.reshape(-1).view(np.uint8)

        def fill(place: str) -> int:
            if not is_local(place):
                content = read_bytes(f"{place}/{key}", start, start + target.size) or b""
                target[: len(content)] = np.frombuffer(content, np.uint8)
                return len(content)
            try:
                with Path(place, key).open("rb") as file:
                    file.seek(start)
                    return file.readinto(target.data)
            except FileNotFoundError:
                return 0

        if self._pinned(fill) != target.size:
            raise self.damaged(f"its chunk {key} is missing or cut short")

    def _pinned[T](self, read: Callable[[str], T]) -> T:
        """Read, then confirm that the place still holds our version; follow it if it moved."""
        while True:
            place = self.place
            content = read(place)
            if self.version is None or ((seal := read_seal(place)) and seal.id == self.version):
                return content
            moved = History(self.url).find(self.version)
            if moved is None:
                raise InputError(
                    f"{redact(self.url)} was replaced, moved or deleted after it was opened, or "
                    "this machine cannot see it. Open it again."
                )
            self.place = moved

    def damaged(self, cause: str) -> InputError:
        return InputError(
            f"{redact(self.url)} is incomplete or damaged: {cause}. Copy or write it again."
        )


class SnapshotStore(Store):
    """A snapshot as a read-only Zarr store."""

    supports_writes = False
    supports_deletes = False
    supports_listing = True

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(read_only=True)
        self.snapshot = snapshot

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SnapshotStore) and other.snapshot == self.snapshot

    def __repr__(self) -> str:
        return redact(self.snapshot.url)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        span: tuple[int, ...] = ()
        if isinstance(byte_range, RangeByteRequest):
            span = (byte_range.start, byte_range.end)
        elif isinstance(byte_range, OffsetByteRequest):
            span = (byte_range.offset,)
        elif byte_range is not None:
            span = (-byte_range.suffix,)
        content = await asyncio.to_thread(self.snapshot.read, key, *span)
        return None if content is None else prototype.buffer.from_bytes(content)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, span) for key, span in key_ranges]

    async def exists(self, key: str) -> bool:
        return bool(await asyncio.to_thread(list_files, f"{self.snapshot.place}/{key}"))

    async def set(self, key: str, value: Any) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        folder = f"{self.snapshot.place}/{prefix}".rstrip("/")
        for name in await asyncio.to_thread(list_names, folder):
            yield name

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for name in await asyncio.to_thread(list_files, self.snapshot.place):
            if name.startswith(prefix):
                yield name

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

"""Opening a Zarr group, after checking that all of it is there."""

import hashlib
import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import xarray as xr
import zarr

from mvmc_dask.errors import InputError
from mvmc_dask.store.history import History, is_staging
from mvmc_dask.store.locations import Location, absolute_url, list_files, redact
from mvmc_dask.store.reading import is_raw, lazy_variable
from mvmc_dask.store.seal import FORMAT_VERSION, NOUNS, SEAL_GROUP, Kind, read_seal
from mvmc_dask.store.snapshot import Snapshot, SnapshotStore


class StoredGroup:
    """The metadata and the file listing of the group that `url` names and `place` holds."""

    def __init__(self, url: str, place: str) -> None:
        self.shown = redact(url)
        self.seal = read_seal(place)
        self.snapshot = Snapshot(url, place, self.seal.id if self.seal else None)
        self.files = list_files(place)
        if not self.files:
            raise InputError(f"{self.shown} does not exist or is empty. Check the path.")
        if not self.seal and not self.files.keys() & {"zarr.json", ".zgroup"}:
            raise InputError(
                f"{self.shown} is not a Zarr group. Make a store of data files with `mvmc ingest`."
            )
        try:
            self.root = zarr.open_group(SnapshotStore(self.snapshot), mode="r")
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Object at")  # files that are not Zarr's
                self.members = dict(self.root.members(max_depth=None))
        except zarr.errors.ContainsArrayError as error:
            raise InputError(
                f"{self.shown} is one Zarr array, not a group. Give it to `mvmc ingest` first."
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise self.snapshot.damaged(f"its metadata cannot be read ({error})") from error
        self.arrays = {k: v for k, v in self.members.items() if isinstance(v, zarr.Array)}
        self.attrs: dict[str, Any] = dict(self.root.attrs)
        if self.seal is None and SEAL_GROUP in self.members:
            raise self.snapshot.damaged(f"{SEAL_GROUP}/zarr.json is missing or cannot be read")
        version = self.attrs.get("mvmc_format_version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.shown} has format version {version}, and this mvmc_dask reads version "
                f"{FORMAT_VERSION}. Upgrade mvmc_dask."
            )

    @cached_property
    def token(self) -> str:
        """Changes with the content, so that Dask never answers from an earlier version."""
        state = (self.snapshot.url, self.snapshot.version, sorted(self.files.items()))
        return hashlib.sha256(repr(state).encode()).hexdigest()[:24]

    def absent_chunks(self, name: str) -> Iterator[tuple[str, str]]:
        """The key of each chunk that an array lacks, and the rows that it would hold."""
        array = self.arrays[name]
        unit = array.shards or array.chunks
        size = math.prod(unit) * array.dtype.itemsize if is_raw(array) else None
        grid = [math.ceil(n / max(step, 1)) for n, step in zip(array.shape, unit, strict=True)]
        for index in itertools.product(*map(range, grid)):
            key = f"{name}/{array.metadata.encode_chunk_key(index)}"
            if key not in self.files:
                spans = zip(index, unit, array.shape, strict=True)
                yield key, ", ".join(f"{i * s}:{min(i * s + s, n)}" for i, s, n in spans)
            elif self.files[key]["size"] == 0 or size not in (None, self.files[key]["size"]):
                raise self.snapshot.damaged(f"its chunk {key} has the wrong size")

    def require_whole(self) -> None:
        if self.seal:
            for name in self.seal.files + [f"{array}/zarr.json" for array in self.seal.arrays]:
                if name not in self.files:
                    raise self.snapshot.damaged(f"its file {name} is missing")
        for name in self.arrays:
            for key, span in self.absent_chunks(name):
                raise self.snapshot.damaged(f"the chunk {key}, with {name}[{span}], is missing")

    def require_kind(self, kind: Kind) -> None:
        if self.seal is None:
            raise InputError(
                f"{self.shown} is not a complete {NOUNS[kind]} of mvmc. Check the path, or write "
                "it again."
            )
        if self.seal.kind != kind:
            raise InputError(
                f"{self.shown} is a {NOUNS.get(self.seal.kind, self.seal.kind)}, and a "
                f"{NOUNS[kind]} is needed here. Check the order of the paths."
            )

    def decoded(self) -> xr.Dataset:
        """The group as xarray decodes it, with nothing read and no Dask arrays yet."""
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Object at")
                dataset = xr.open_dataset(
                    SnapshotStore(self.snapshot),
                    engine="zarr",
                    cache=False,
                    create_default_indexes=False,
                    consolidated=self.root.metadata.consolidated_metadata is not None,
                    zarr_format=self.root.metadata.zarr_format,
                )
        except InputError:
            raise
        except (KeyError, ValueError) as error:
            raise InputError(
                f"xarray cannot read {self.shown}: {error}. Its arrays need named dimensions of "
                "matching lengths; `mvmc ingest` makes a store from other Zarr arrays."
            ) from error
        # xarray's own list of coordinates cannot hold names with spaces.
        listed = dataset.attrs.get("mvmc_coordinates", [])
        dataset.attrs = {k: v for k, v in dataset.attrs.items() if not k.startswith("mvmc_")}
        return dataset.set_coords([name for name in listed if name in dataset.variables])

    def dataset(self) -> xr.Dataset:
        decoded = self.decoded()
        lazy = {
            name: lazy_variable(self.snapshot, self.arrays[str(name)], variable, self.token)
            for name, variable in decoded.variables.items()
        }
        coords = xr.Coordinates({name: lazy[name] for name in decoded.coords}, indexes={})
        dataset = xr.Dataset(
            {name: lazy[name] for name in decoded.data_vars}, coords, decoded.attrs
        )
        dataset.encoding.update(source=self.snapshot.url, version=self.snapshot.version)
        return dataset


def read_current[T](path: Location, read: Callable[[StoredGroup], T]) -> T:
    """Apply `read` to the current version of a group, again if it was replaced meanwhile."""
    url = absolute_url(path)
    if is_staging(url):
        raise InputError(f"{redact(url)} was left by an unfinished run. Run that job again.")
    history = History(url)
    while True:
        before = history.state()
        try:
            opened = read(StoredGroup(url, before[0]))
        except InputError, KeyError, FileNotFoundError:
            if history.state() == before:
                raise
        else:
            if history.state() == before:
                return opened


def open_group(path: Location, kind: Kind) -> xr.Dataset:
    """A published group as a lazy Dataset without indexes, tied to the version it has now."""

    def read(group: StoredGroup) -> xr.Dataset:
        group.require_kind(kind)
        group.require_whole()
        return group.dataset()

    return read_current(path, read)


def stored_kind(path: Location) -> str | None:
    """The `Kind` of a group that mvmc published, otherwise None."""
    seal = read_seal(History(absolute_url(path)).current_url())
    return seal.kind if seal else None

"""Replacing a store or a result whole, and going back to an earlier one."""

import json
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import cast

import zarr

from mvmc_dask.errors import InputError
from mvmc_dask.progress import log
from mvmc_dask.store.groups import StoredGroup
from mvmc_dask.store.history import History, copy_group, new_version_id
from mvmc_dask.store.locations import (
    Location,
    absolute_url,
    copy_access,
    filesystem,
    is_local,
    list_files,
    read_bytes,
    redact,
    remove_files,
)
from mvmc_dask.store.locks import confirm_lock, locked
from mvmc_dask.store.seal import (
    FORMAT_VERSION,
    NOUNS,
    SEAL_FILE,
    Kind,
    Seal,
    is_litter,
    read_seal,
    split_files,
)
from mvmc_dask.store.views import views_of_group

DEFAULT_KEEP = {"views": 0, "result": 3, "matrix": 0}


def check_target(path: Location, kind: Kind) -> None:
    """Refuse a path that holds anything other than an earlier output of the same kind."""
    url, shown = absolute_url(path), redact(path)
    if is_local(url) and os.path.ismount(url):
        raise InputError(f"{shown} is a mount point. Choose a folder inside it.")
    if not is_local(url) and "/" not in filesystem(url)[1].strip("/"):
        raise InputError(f"{shown} is a whole bucket. Choose a folder inside it.")
    check_parents(path)
    history = History(url)
    if is_local(url) and Path(history.folder).is_file():
        raise InputError(
            f"{history.folder} is a file, and the versions of {shown} need a folder of that name. "
            "Move it, or choose another path."
        )
    while True:  # another run may be swapping versions just now
        current, seal = state = history.state()
        foreign = [name for name in split_files(current, seal)[1] if not is_litter(name)]
        if history.state() == state:
            break
    if seal and seal.kind != kind:
        raise InputError(
            f"{shown} holds a {NOUNS.get(seal.kind, seal.kind)}, which a {NOUNS[kind]} must not "
            "replace. Choose another path."
        )
    if foreign == [""]:
        raise InputError(
            f"{shown} is a file, and a {NOUNS[kind]} is a folder. Choose another path."
        )
    if foreign:
        more = f" and {len(foreign) - 3} more" if len(foreign) > 3 else ""
        raise InputError(
            f"{shown} holds files that mvmc did not write ({', '.join(foreign[:3])}{more}), so it "
            "will not be replaced. Move them, or choose another path."
        )
    if is_local(url) and Path(url).is_dir() and Path().samefile(url):
        raise InputError(
            f"{shown} is the current folder, and a {NOUNS[kind]} replaces its folder whole. "
            "Choose a folder inside it."
        )


def check_parents(path: Location) -> None:
    """Refuse a local output inside a store or a result, or in a folder that we cannot write."""
    url, shown = absolute_url(path), redact(path)
    above = Path(url).parents if is_local(url) else []
    folders = [folder for folder in above if os.access(folder, os.F_OK)]
    if folders and not (folders[0].is_dir() and os.access(folders[0], os.W_OK | os.X_OK)):
        raise InputError(
            f"{shown} cannot be written, as {folders[0]} is not a folder that you may write in. "
            "Choose another path."
        )
    for folder in folders:
        if os.access(folder / SEAL_FILE, os.F_OK):
            raise InputError(
                f"{shown} lies inside {folder}, which is replaced whole. Put it beside that."
            )


@contextmanager
def publishing(path: Location, kind: Kind, keep: int | None = None) -> Iterator[str]:
    """Yield the URL of an empty group, which replaces `path` whole if the block succeeds.

    `keep` earlier versions stay beside the path: by default 3 of a result, and none of a store.
    """
    keep = DEFAULT_KEEP[kind] if keep is None else keep
    if keep < 0:
        raise InputError(f"keep is {keep}. Give the number of earlier versions to keep, 0 or more.")
    url = absolute_url(path)
    history, version = History(url), new_version_id()
    staging = history.staging_url(version)
    check_target(path, kind)
    with locked(url):
        try:
            zarr.create_group(staging, zarr_format=3)
            copy_access(url, staging)
            yield staging
            confirm_lock(url)
            _seal(staging, kind, version)
            confirm_lock(url)
            history.commit(version, keep_old=keep > 0)
        except BaseException:
            _tidy_after_failure(history)
            raise
        history.tidy(keep)


def _tidy_after_failure(history: History) -> None:
    try:
        confirm_lock(history.url)  # otherwise the files there are another run's
        history.tidy()
    except Exception as error:  # the first error is the one to report
        log.warning("The next run will clear %s: %s", redact(history.folder), type(error).__name__)


def _seal(url: str, kind: Kind, version: str) -> None:
    """Check that a staging group is whole, and record what it holds."""
    files = set(list_files(url))
    torn = [name for name in files if re.search(r"\.[0-9a-f]{32}\.partial$", name)]
    remove_files(url, torn)  # Zarr's temporary files, left by a worker that died
    files = (files - set(torn)) | {SEAL_FILE}
    nodes = [name.removesuffix("/zarr.json") for name in files if name.endswith("/zarr.json")]
    arrays = sorted(
        node
        for node in nodes
        if "shape" in json.loads(read_bytes(f"{url}/{node}/zarr.json") or "{}")
    )
    in_arrays = Seal(kind, version, arrays, [])
    Seal(kind, version, arrays, sorted(name for name in files if not in_arrays.owns(name))).write(
        url
    )
    root = zarr.open_group(url, mode="r+", use_consolidated=False)
    root.attrs.update({"mvmc_format": kind, "mvmc_format_version": FORMAT_VERSION})
    with warnings.catch_warnings():
        # Without consolidated metadata xarray warns every reader; with it Zarr warns the writer.
        warnings.filterwarnings("ignore", "Consolidated metadata|Object at")
        zarr.consolidate_metadata(url)
    group = StoredGroup(url, url)
    group.require_whole()
    if kind == "views":
        views_of_group(group, block_bytes=2**60)  # refuses, for one, views of different lengths


@dataclass(frozen=True)
class Version:
    id: str
    url: str  # opens like any store or result
    current: bool

    @property
    def written(self) -> datetime:
        return datetime.fromisoformat(self.id.partition("-")[0])


def list_versions(path: Location) -> list[Version]:
    """The current version of a store or result, then the kept ones, newest first."""
    history = History(absolute_url(path))
    seal = read_seal(history.current_url())
    versions = [Version(seal.id, history.url, True)] if seal else []
    return versions + [
        Version(name, f"{history.folder}/{name}", False)
        for name in history.kept()
        if not seal or name != seal.id
    ]


def restore(path: Location, version: str | None = None) -> Version:
    """Publish a copy of a kept version, by default the newest. No version is dropped."""
    with locked(path):
        kept = [entry for entry in list_versions(path) if not entry.current]
        chosen = next((entry for entry in kept if version in (None, entry.id)), None)
        if chosen is None:
            raise InputError(
                f"{redact(path)} has no earlier version{f' {version}' if version else ''}. "
                f"Kept versions: {', '.join(entry.id for entry in kept) or 'none'}."
            )
        group = StoredGroup(chosen.url, chosen.url)
        group.require_whole()
        assert group.seal is not None
        names = [name for name in split_files(chosen.url, group.seal)[0] if name != SEAL_FILE]
        with publishing(path, cast(Kind, group.seal.kind), keep=len(kept) + 1) as staging:
            copy_group(chosen.url, staging, names)
        return chosen

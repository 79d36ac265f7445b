"""The folder beside a published group, and the steps that swap a new version in.

    PATH/                       the current version
    PATH.versions/ID/           an earlier one
    PATH.versions/ID.new/       one that is being written
    PATH.versions/mvmc-pending  names the finished ID.new that is taking PATH's place

Writing that file is the moment of publication: readers follow it, and every later step can be
repeated, so the next run finishes a swap that was cut short.
"""

import ctypes
import json
import os
import re
import shutil
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from mvmc_dask.progress import log
from mvmc_dask.store.locations import (
    filesystem,
    is_local,
    list_files,
    list_names,
    read_bytes,
    redact,
    remove_files,
    write_bytes,
)
from mvmc_dask.store.seal import ROOT_FILE, SEAL_FILE, Seal, read_seal, split_files

_ID = r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{6}"
_MARKERS = [ROOT_FILE, SEAL_FILE]  # written last and removed first, so no half group opens


def new_version_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{uuid.uuid4().hex[:6]}"


def is_staging(url: str) -> bool:
    return re.search(rf"\.versions/{_ID}\.new$", url) is not None


class History:
    """The versions of one path. Hold its lock for anything that writes."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.folder = f"{url}.versions"

    def staging_url(self, version: str) -> str:
        return f"{self.folder}/{version}.new"

    def current_url(self) -> str:
        """Where the latest published version can be read whole."""
        pending = self._pending()
        if pending and _holds(self.staging_url(pending["id"]), pending["id"]):
            return self.staging_url(pending["id"])
        return self.url

    def state(self) -> tuple[str, Seal | None]:
        """That place and its seal. If two calls agree, nothing was swapped between them."""
        place = self.current_url()
        return place, read_seal(place)

    def find(self, version: str) -> str | None:
        """Where a version lies now, if it still exists."""
        if _holds(self.url, version):
            return self.url
        places = [f"{self.folder}/{name}" for name in self._entries(rf"{_ID}(\.new)?")]
        # The path comes again, since a swap may have moved the version there meanwhile.
        return next((url for url in [*places, self.url] if _holds(url, version)), None)

    def kept(self) -> list[str]:
        """The earlier versions, newest first."""
        names = self._entries(_ID)
        return [name for name in reversed(names) if _holds(f"{self.folder}/{name}", name)]

    def commit(self, version: str, keep_old: bool) -> None:
        """Publish a sealed staging group."""
        old = read_seal(self.url)
        if old and is_local(self.url):
            _flush(self.staging_url(version))  # lest a power cut take both versions
        record = {
            "id": version,
            "keep": old.id if old and keep_old else None,
            "replaces": [] if is_local(self.url) else split_files(self.url, old)[0],
        }
        write_bytes(f"{self.folder}/mvmc-pending", json.dumps(record).encode())
        self._finish_swap()

    def tidy(self, keep: int | None = None) -> None:
        """Finish an interrupted swap, clear leftovers, and drop all but `keep` earlier versions."""
        self._finish_swap()
        kept = self.kept()
        for name in self._entries(rf"{_ID}\.(new|old)"):
            _remove_tree(f"{self.folder}/{name}")
        for name in [] if keep is None else kept[keep:]:
            self._drop(name)
        remove_files(self.folder, ["mvmc-pending.partial"])
        if is_local(self.url):
            with suppress(OSError):  # only if it is empty
                Path(self.folder).rmdir()
        else:
            for name in set(self._entries(_ID)) - set(kept):
                _remove_tree(f"{self.folder}/{name}")

    def _entries(self, pattern: str) -> list[str]:
        return [name for name in list_names(self.folder) if re.fullmatch(pattern, name)]

    def _pending(self) -> dict | None:
        try:
            content = read_bytes(f"{self.folder}/mvmc-pending")
        except PermissionError:  # a reader may be granted the path alone
            return None
        return json.loads(content) if content else None

    def _finish_swap(self) -> None:
        pending = self._pending()
        if pending is None:
            return
        if is_local(self.url):
            self._swap_folders(pending["id"])
        else:
            self._swap_objects(pending["id"], pending["keep"], pending["replaces"])
        remove_files(self.folder, ["mvmc-pending"])

    def _swap_folders(self, version: str) -> None:
        path, staging = Path(self.url), Path(self.staging_url(version))
        if _holds(str(staging), version) and not _exchange(staging, path):
            self._retire(path, version)
            staging.rename(path)
        else:
            self._retire(staging, version)

    def _retire(self, folder: Path, successor: str) -> None:
        """Move what was at the path among the earlier versions, with anything added to it."""
        if seal := read_seal(str(folder)):
            target = Path(self.folder, seal.id)
            if target.exists():  # it was copied back by hand
                target = Path(self.folder, f"{seal.id}.before-{successor}")
            folder.rename(target)
        elif list_files(str(folder), follow_links=False):
            folder.rename(Path(self.folder, f"found-before-{successor}"))
        elif folder.exists():
            shutil.rmtree(folder)  # empty folders only

    def _swap_objects(self, version: str, keep: str | None, replaces: list[str]) -> None:
        staging = self.staging_url(version)
        if not _holds(staging, version):
            return
        if keep and _holds(self.url, keep):
            present = list_files(self.url)
            copy_group(self.url, f"{self.folder}/{keep}", [n for n in replaces if n in present])
        remove_files(self.url, _MARKERS[::-1])
        _remove_objects(self.url, replaces)
        copy_group(staging, self.url, list(list_files(staging)))

    def _drop(self, version: str) -> None:
        url = f"{self.folder}/{version}"
        _, foreign = split_files(url, read_seal(url))
        if foreign or (is_local(url) and Path(url).is_symlink()):
            log.warning("%s is kept, as it holds files that mvmc did not write", redact(url))
        elif is_local(url):
            _remove_tree(str(Path(url).rename(f"{url}.old")))
        else:
            remove_files(url, [SEAL_FILE])  # from here on it counts as a leftover
            _remove_tree(url)


def _holds(url: str, version: str) -> bool:
    seal = read_seal(url)
    return seal is not None and seal.id == version


def copy_group(source: str, target: str, names: list[str]) -> None:
    """Copy the named files within one file system."""
    (fs, source_path), (_, target_path) = filesystem(source), filesystem(target)

    def copy(name: str) -> None:
        fs.cp_file(f"{source_path}/{name}", f"{target_path}/{name}")

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(copy, set(names) - set(_MARKERS)))
    for name in _MARKERS:
        if name in names:
            copy(name)


def _remove_objects(url: str, names: list[str]) -> None:
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda name: remove_files(url, [name]), names))


def _remove_tree(url: str) -> None:
    """Remove a folder that is wholly ours."""
    if is_local(url) and Path(url).is_symlink():
        return
    remove_files(url, _MARKERS[::-1])
    if is_local(url):
        shutil.rmtree(url, ignore_errors=True)  # a cancelled task may still be writing there
    else:
        _remove_objects(url, list(list_files(url)))


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can: the path is then never absent."""
    if sys.platform != "linux":
        return False
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    at_cwd, exchange = -100, 2
    return rename is not None and rename(at_cwd, bytes(first), at_cwd, bytes(second), exchange) == 0


def _flush(url: str) -> None:
    for name in list_files(url):
        with Path(url, name).open("rb+") as file:
            os.fsync(file)

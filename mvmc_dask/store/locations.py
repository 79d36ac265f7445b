"""Paths and URLs, handled alike through fsspec."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec

from mvmc_dask.errors import InputError, missing_extra

type Location = str | os.PathLike[str]


def absolute_url(path: Location) -> str:
    """A URL as given, or a local path made absolute with its links resolved."""
    text = os.fspath(path).removeprefix("file://")
    if not text:
        raise InputError("The path is empty. Give a folder or a URL.")
    try:
        return str(Path(text).expanduser().resolve()) if is_local(text) else text.rstrip("/")
    except RuntimeError as error:  # a loop of links, or the home of an unknown user
        raise InputError(f"{text} leads nowhere ({error}). Check the path.") from None


def is_local(url: str) -> bool:
    return "://" not in url


def redact(path: Location) -> str:
    """A path or URL that is safe to show: without a user, a password or a signed query."""
    text = os.fspath(path)
    return text if is_local(text) else re.sub(r"(?<=://)([^/]*:[^?]*|[^/]*)@|\?.*", "", text)


def filesystem(url: str) -> tuple[Any, str]:
    """The file system that holds an absolute URL, and the path within it."""
    if is_local(url):
        return fsspec.filesystem("file", auto_mkdir=True), url
    try:
        fs, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        if isinstance(error, ImportError) and url.startswith("s3://"):
            raise missing_extra("An s3:// URL", "s3fs", "s3") from error
        raise InputError(f"{redact(url)} cannot be opened: {error}") from error
    fs.invalidate_cache()  # other processes write here too
    return fs, path


def read_bytes(url: str, start: int | None = None, stop: int | None = None) -> bytes | None:
    """The content of a file, or None if there is no such file."""
    fs, path = filesystem(url)
    try:
        return fs.cat_file(path, start=start, end=stop)
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:
        return None


def write_bytes(url: str, content: bytes) -> None:
    """Write a small file, which readers see whole or not at all."""
    fs, path = filesystem(url)
    if is_local(url):
        fs.pipe_file(f"{path}.partial", content)
        Path(f"{path}.partial").replace(path)
    else:
        fs.pipe_file(path, content)


def copy_access(old: str, new: str) -> None:
    """Give a replacement the group and the mode of a local file or folder, which may be private."""
    if not is_local(old) or not Path(old).exists():
        return
    status = Path(old).stat()
    with suppress(OSError, AttributeError):  # we may be no member of the group, or on Windows
        os.chown(new, -1, status.st_gid)
    with suppress(OSError):  # some file systems have no modes
        own_rights = stat.S_IRWXU if Path(new).is_dir() else stat.S_IRUSR
        Path(new).chmod(stat.S_IMODE(status.st_mode) | own_rights)


def remove_files(url: str, names: list[str]) -> None:
    """Delete those of the named files under `url` that exist."""
    fs, path = filesystem(url)
    for name in names:
        try:
            fs.rm_file(f"{path}/{name}")
        except FileNotFoundError, NotADirectoryError:
            continue


def list_names(url: str) -> list[str]:
    """The files and folders directly under `url`; none if it does not exist."""
    fs, path = filesystem(url)
    try:
        found = [entry.rstrip("/") for entry in fs.ls(path, detail=False)]
    except FileNotFoundError, NotADirectoryError:
        return []
    return sorted(entry.rpartition("/")[2] for entry in found if entry != path)


def list_files(url: str, *, follow_links: bool = True) -> dict[str, dict[str, Any]]:
    """fsspec's details of each file under `url`, by relative name ("" if `url` is a file)."""
    if is_local(url):
        if Path(url).is_dir():
            return dict(_walk(url, "", follow_links, frozenset()))
        return {"": _details(Path(url).stat(), False)} if Path(url).exists() else {}
    fs, path = filesystem(url)
    try:
        found = fs.find(path, detail=True)
    except FileNotFoundError:  # no such bucket
        return {}
    return {
        name.removeprefix(path).lstrip("/"): details
        for name, details in found.items()
        if not name.endswith("/")  # the empty objects by which some tools mark folders
    }


def _walk(
    folder: str, prefix: str, follow_links: bool, above: frozenset[int]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Unlike fsspec's `find`, this can enter linked folders."""
    try:
        inode = Path(folder).stat().st_ino
        entries = [] if inode in above else list(os.scandir(folder))
    except FileNotFoundError:
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=follow_links):
            yield from _walk(entry.path, f"{prefix}{entry.name}/", follow_links, above | {inode})
            continue
        try:
            status = entry.stat(follow_symlinks=follow_links)
        except FileNotFoundError:  # a broken link, or a file deleted just now
            continue
        yield prefix + entry.name, _details(status, entry.is_symlink())


def _details(status: os.stat_result, is_link: bool) -> dict[str, Any]:
    return {"size": status.st_size, "mtime": status.st_mtime_ns, "islink": is_link}

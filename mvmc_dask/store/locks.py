"""One run at a time on an output. A run that dies leaves no lock that blocks the next."""

import errno
import json
import os
import random
import socket
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from mvmc_dask.errors import BusyError, InputError
from mvmc_dask.store.history import History
from mvmc_dask.store.locations import (
    Location,
    absolute_url,
    filesystem,
    is_local,
    list_names,
    read_bytes,
    redact,
    remove_files,
)

LEASE_SECONDS = 120.0


def _busy(url: str, holder: bytes) -> BusyError:
    who = ""
    with suppress(ValueError, KeyError):  # the holder may not have written its name yet
        who = " (process {pid} on {host})".format(**json.loads(holder))
    return BusyError(
        f"Another run{who} is writing {redact(url)}. Wait for it to end, or choose another output."
    )


def _this_process() -> dict[str, str | int]:
    # Containers can share a host name and still not see each other's processes.
    namespace = Path("/proc/self/ns/pid")
    space = f"{psutil.boot_time():.0f} {namespace.readlink() if namespace.is_symlink() else ''}"
    return {"host": socket.gethostname(), "space": space, "pid": os.getpid()}


def _lock_url(url: str, suffix: str) -> str:
    parent, _, name = url.rpartition("/")
    return f"{parent}/.{name}.mvmc-{suffix}"


class _FileLock:
    """A lock that the kernel drops when its process ends."""

    def __init__(self, url: str) -> None:
        import fcntl

        self.path = Path(_lock_url(url, "lock"))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        while True:
            self.file = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            try:
                fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                holder = os.read(self.file, 1000)
                os.close(self.file)
                if isinstance(error, BlockingIOError):
                    raise _busy(url, holder) from None
                self.path.unlink(missing_ok=True)
                raise
            if self.is_held():
                break
            os.close(self.file)  # its last holder removed this file meanwhile
        with suppress(OSError):  # the name is a courtesy, and the disk may be full
            os.ftruncate(self.file, 0)
            os.write(self.file, json.dumps(_this_process()).encode())

    def is_held(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.file), self.path.stat())
        except FileNotFoundError:
            return False

    def release(self) -> None:
        if self.is_held():
            self.path.unlink()
        os.close(self.file)


class _Lease:
    """A lock for stores that have none: write a claim, then look for the claims of others.

    Of two rivals at least one sees the other. A claim is renewed while its process lives, and
    is aged by the store's clock, so the clocks of the machines need not agree.
    """

    def __init__(self, url: str) -> None:
        self.folder = _lock_url(url, "leases")
        self.name = uuid.uuid4().hex
        self.fs, self.path = filesystem(self.folder)
        for _ in range(3):
            self._claim()
            rival = self._living_rival()
            if rival is None:
                break
            remove_files(self.folder, [self.name])
            time.sleep(random.SystemRandom().uniform(0.02, 0.3))  # both may have stepped back
        else:
            raise _busy(url, rival or b"")
        self.released = threading.Event()
        self.renewer = threading.Thread(target=self._renew, daemon=True)
        self.renewer.start()

    def _claim(self) -> None:
        self.fs.pipe_file(f"{self.path}/{self.name}", json.dumps(_this_process()).encode())

    def _living_rival(self) -> bytes | None:
        now = self.fs.modified(f"{self.path}/{self.name}")
        for name in set(list_names(self.folder)) - {self.name}:
            try:
                age = (now - self.fs.modified(f"{self.path}/{name}")).total_seconds()
            except FileNotFoundError:
                continue
            claim = read_bytes(f"{self.folder}/{name}")
            if claim is not None and age < LEASE_SECONDS and not _died_here(claim):
                return claim
            remove_files(self.folder, [name])
        return None

    def _renew(self) -> None:
        while not self.released.wait(LEASE_SECONDS / 8):
            with suppress(Exception):  # a failed renewal is tried again on the next beat
                if not self.is_held():
                    return
                self._claim()

    def is_held(self) -> bool:
        return read_bytes(f"{self.folder}/{self.name}") is not None

    def release(self) -> None:
        self.released.set()
        self.renewer.join()
        remove_files(self.folder, [self.name])


def _died_here(claim: bytes) -> bool:
    try:
        holder = json.loads(claim)
    except ValueError:
        return False
    if {**holder, "pid": os.getpid()} != _this_process():
        return False
    try:
        return psutil.Process(holder["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def acquire_lock(url: str) -> _FileLock | _Lease:
    """Take the lock of `url` until its `release()`, or raise BusyError."""
    if not is_local(url) or sys.platform == "win32":
        try:
            return _Lease(url)
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(
                f"Nothing can be written beside {redact(url)}: {error}. Check that the bucket "
                "exists and that your credentials may write there."
            ) from error
    try:
        return _FileLock(url)
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            return _Lease(url)  # some cluster file systems are mounted without locks
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            raise InputError(
                f"Nothing can be written beside {url}: {error.strerror}. Choose another output."
            ) from error
        raise


_held: dict[tuple[str, int], _FileLock | _Lease] = {}


@contextmanager
def locked(path: Location) -> Iterator[None]:
    """Keep other runs off `path`, or raise BusyError. The thread that holds it may enter again."""
    url = absolute_url(path)
    key = (url, threading.get_ident())
    if key in _held:
        yield
        return
    _held[key] = acquire_lock(url)
    try:
        History(url).tidy()  # here, since a rerun may find nothing new to publish
        yield
    finally:
        _held.pop(key).release()


def confirm_lock(url: str) -> None:
    """Stop a run that stalled for so long that another took its lock."""
    if not _held[url, threading.get_ident()].is_held():
        raise BusyError(
            f"This run lost its lock on {redact(url)}, so it published nothing. Run it again."
        )

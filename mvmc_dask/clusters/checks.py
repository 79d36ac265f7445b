"""What must hold of the workers before any work starts, and how much memory they have."""

import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import psutil
from dask.system import CPU_COUNT

from mvmc_dask.errors import ClusterError, InputError
from mvmc_dask.store.history import History
from mvmc_dask.store.locations import (
    Location,
    absolute_url,
    filesystem,
    is_local,
    read_bytes,
    redact,
    remove_files,
)
from mvmc_dask.store.seal import read_seal

if TYPE_CHECKING:
    from distributed import Client

# How many parts of each version must agree. Tasks carry pickled objects of all of these.
_MUST_MATCH = {
    **dict.fromkeys(["mvmc_dask", "dask", "distributed"], 9),
    **dict.fromkeys(["python", "numpy", "scipy", "scikit-learn", "xarray", "zarr"], 2),
}
_matching: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()


def worker_memory(client: Client | None) -> int:
    """The bytes that one task may count on: the least memory for a thread on any worker."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else []
    shares = [w["memory_limit"] // w["nthreads"] for w in workers if w["memory_limit"]]
    return int(min(shares, default=0)) or _own_memory() // CPU_COUNT


def _own_memory() -> int:
    total = psutil.virtual_memory().total
    if any(Path("/sys/fs/cgroup").glob("memory*")):
        from distributed.system import MEMORY_LIMIT  # knows the limits of containers and jobs

        return MEMORY_LIMIT
    return total


def check_workers(
    client: Client | None,
    readable: Iterable[Location] = (),
    writable: Iterable[Location] = (),
    timeout: float = 60,
) -> None:
    """Raise ClusterError unless all workers have our versions and see these places as we do."""
    if client is None:
        return
    if not client.nthreads():
        try:
            client.wait_for_workers(1, timeout=timeout)
        except TimeoutError as error:
            raise ClusterError(
                f"The cluster had no worker for {timeout:g} s. Start some, or scale it up."
            ) from error
    _check_versions(client, timeout)
    for url in map(absolute_url, readable):
        expected = _appearance(url)
        for worker, seen in _ask(client, timeout, _appearance, url).items():
            if seen != expected:
                raise _unreachable(worker, "read", url, seen)
    for url in map(absolute_url, writable):
        _check_writable(client, url, timeout)


def _ask(client: Client, timeout: float, question: Callable[..., Any], *args: Any) -> dict:
    """Each worker's answer or error. A worker that leaves meanwhile is not asked to account."""

    async def ask() -> dict:
        return await client.run(question, *args, on_error="return")

    try:
        answers = client.sync(ask, callback_timeout=timeout)
    except TimeoutError as error:
        raise ClusterError(
            f"A worker did not answer within {timeout:g} s. Check the workers' logs."
        ) from error
    from distributed.comm import CommClosedError

    return {who: said for who, said in answers.items() if not isinstance(said, CommClosedError)}


def _check_versions(client: Client, timeout: float) -> None:
    names = list(_MUST_MATCH)

    def versions() -> dict[str, str]:  # local, so that it reaches workers that lack this package
        import platform
        from importlib import import_module, metadata

        found = {"python": platform.python_version()}
        for name in set(names) - {"python"}:
            try:
                ours = name == "mvmc_dask"
                found[name] = import_module(name).__version__ if ours else metadata.version(name)
            except ImportError:
                found[name] = "none"
        return found

    checked = _matching.setdefault(client, set())
    if client.nthreads().keys() <= checked:
        return
    here = versions()
    answers = _ask(client, timeout, versions)
    try:
        scheduler = client.run_on_scheduler(versions)  # it unpickles every graph
    except ValueError:  # some schedulers are set to run no functions
        scheduler = here
    everyone = {f"The worker {worker}": answer for worker, answer in answers.items()}
    for who, there in {**everyone, "The scheduler": scheduler}.items():
        if isinstance(there, BaseException):
            raise ClusterError(
                f"{who} cannot run our code ({there!r}). Give it the environment of this machine."
            )
        differences = [
            f"{name} {there[name]} (here {here[name]})"
            for name, parts in _MUST_MATCH.items()
            if there[name].split(".")[:parts] != here[name].split(".")[:parts]
        ]
        if differences:
            raise ClusterError(
                f"{who} has {', '.join(differences)}. Install the same versions on the scheduler, "
                "the workers and this machine."
            )
    checked.update(answers)


def _appearance(url: str) -> Any:
    """Enough to tell a place from one of the same name on another machine's disk."""
    place = History(url).current_url()
    fs, path = filesystem(place)
    if seal := read_seal(place):
        return seal.id
    return read_bytes(f"{place}/zarr.json") or fs.exists(path)


def _answer_probe(folder: str, name: str) -> bool:
    """Find the client's file, and show that a file can be written beside it."""
    if read_bytes(f"{folder}/{name}") is None:
        return False
    fs, path = filesystem(folder)
    reply = f"{name}-{uuid.uuid4().hex}"
    fs.pipe_file(f"{path}/{reply}", b"?")
    remove_files(folder, [reply])
    return True


def _check_writable(client: Client, url: str, timeout: float) -> None:
    folder, name = url, f".mvmc-probe-{uuid.uuid4().hex}"
    while read_seal(folder) or (is_local(folder) and not Path(folder).is_dir()):
        folder = folder.rpartition("/")[0] or "/"  # make no folder, and put nothing in an output
    fs, path = filesystem(folder)
    try:
        fs.pipe_file(f"{path}/{name}", b"?")
    except PermissionError as error:
        raise InputError(f"{redact(folder)} cannot be written. Choose another place.") from error
    try:
        for worker, answer in _ask(client, timeout, _answer_probe, folder, name).items():
            if answer is not True:
                raise _unreachable(worker, "write to", url, answer)
    finally:
        remove_files(folder, [name])


def _unreachable(worker: str, verb: str, url: str, answer: Any) -> ClusterError:
    cause = f" ({type(answer).__name__})" if isinstance(answer, BaseException) else ""
    return ClusterError(
        f"The worker {worker} cannot {verb} {redact(url)} as this machine does{cause}. Use a file "
        "system that all machines mount at the same path, or an object store that all may access."
    )

"""How a command ends: one exit code for each thing that a scheduler may want to do next."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from mvmc_dask.errors import BusyError, ClusterError, InputError
from mvmc_dask.jobs import RejectedError
from mvmc_dask.progress import log

_STORAGE_CLIENTS = ("aiobotocore", "aiohttp", "azure", "botocore", "gcsfs", "google")


class Exit(IntEnum):
    SUCCESS = 0
    FAULT = 1
    BAD_INPUT = 2
    CLUSTER = 3
    REJECTED = 4
    BUSY = 5
    STORAGE = 6
    INTERRUPTED = 128 + signal.SIGINT
    CLOSED_PIPE = 141
    TERMINATED = 128 + signal.SIGTERM


class Terminated(KeyboardInterrupt):
    """SIGTERM. Libraries already let a KeyboardInterrupt through, and clean up after it."""


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into an exception, so that locks, staged outputs and workers are released."""

    def stop(*_: object) -> None:
        raise Terminated

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def exit_code_of(error: BaseException) -> Exit:
    """Log why the command ends. Only a fault of the program itself gets a traceback."""
    if isinstance(error, BrokenPipeError):  # `mvmc ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.CLOSED_PIPE
    code, message = _explain(error)
    traceback = error if code is Exit.FAULT or log.isEnabledFor(logging.DEBUG) else None
    log.error("%s", message, exc_info=traceback, extra={"event": "exit", "exit_code": int(code)})
    return code


def _explain(error: BaseException) -> tuple[Exit, str]:
    match error:
        case Terminated():
            return Exit.TERMINATED, "stopped by SIGTERM; run the same command to continue"
        case KeyboardInterrupt():
            return Exit.INTERRUPTED, "interrupted; run the same command to continue"
        case InputError():
            return Exit.BAD_INPUT, str(error)
        case ClusterError():
            return Exit.CLUSTER, str(error)
        case RejectedError():
            return Exit.REJECTED, str(error)
        case BusyError():
            return Exit.BUSY, str(error)
        case MemoryError():
            return Exit.CLUSTER, f"out of memory ({error}); use more, or fewer threads at once"
    # An object store that is down, or wants credentials, does not raise an OSError.
    if isinstance(error, OSError) or type(error).__module__.startswith(_STORAGE_CLIENTS):
        return Exit.STORAGE, f"could not read or write: {error}"
    return Exit.FAULT, f"unexpected {type(error).__name__}: {error}"

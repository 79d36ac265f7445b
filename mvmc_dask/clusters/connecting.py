"""Connecting to the cluster that the settings ask for, without ever waiting for ever."""

import asyncio
import json
import logging
import ssl
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mvmc_dask.clusters.checks import check_workers
from mvmc_dask.clusters.settings import ClusterSettings
from mvmc_dask.errors import ClusterError, InputError
from mvmc_dask.progress import log
from mvmc_dask.store import redact
from mvmc_dask.tasks import current_client

if TYPE_CHECKING:
    from distributed import Client


def check_cluster(settings: ClusterSettings) -> None:
    """Raise now what `connect` would raise later, as far as that shows without starting workers."""
    if settings.remote:
        with connect(settings):
            return
    if settings.workers:
        from mvmc_dask.clusters.starting import check_local, check_slurm

        (check_slurm if settings.slurm else check_local)(settings)


@contextmanager
def connect(settings: ClusterSettings) -> Iterator[Client | None]:
    """Make the cluster current, and yield its client; None stands for threads.

    What this starts, it stops. A running scheduler or a caller's own client is left running.
    """
    if not (settings.remote or settings.workers):
        yield current_client()
        return

    from distributed import Client

    from mvmc_dask.clusters.starting import local_cluster, slurm_cluster

    patience = settings.slurm_wait if settings.slurm else settings.timeout
    with ExitStack() as stack:
        stack.enter_context(_quiet_dask())
        if settings.remote:
            client = stack.enter_context(_join(settings))
            _wait_for_workers(client, settings.workers or 1, patience)
        else:
            start = slurm_cluster if settings.slurm else local_cluster
            try:
                cluster = stack.enter_context(start(settings))
            except RuntimeError as error:
                raise ClusterError(f"The workers did not start: {error}") from error
            client = stack.enter_context(Client(cluster))
            _wait_for_workers(client, 1, patience)
        if settings.remote or settings.slurm:
            check_workers(client, timeout=settings.timeout)
        with _watched(client, patience):
            yield client


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Dask narrates the life of each worker. Leave the user its errors, unless debugging."""
    logger = logging.getLogger("distributed")
    level = logger.level
    if not log.isEnabledFor(logging.DEBUG):
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _join(settings: ClusterSettings) -> Client:
    from distributed import Client
    from distributed.utils import LoopRunner

    address = settings.scheduler or _address_in(str(settings.scheduler_file), settings.timeout)
    security = _security(settings)
    try:
        with ExitStack() as stack:
            runner = LoopRunner()  # the caller's thread may have an event loop of its own
            runner.start()
            stack.callback(runner.stop)
            runner.run_sync(_greet, address, security, settings.timeout)
        return Client(address, security=security, timeout=settings.timeout)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The scheduler address {redact(address)} cannot be used: {error}. Write it like "
            "tcp://host:8786, or like tls://host:8786 with tls_ca_file and tls_cert."
        ) from error
    except (OSError, RuntimeError) as error:
        cause = error.__cause__ or error
        raise ClusterError(
            f"The scheduler at {redact(address)} did not answer within {settings.timeout:g} s, or "
            f"refused us ({str(cause) or type(cause).__name__}). Check that it runs, its address "
            "and the TLS settings, or raise `timeout`."
        ) from error


async def _greet(address: str, security: Any, timeout: float) -> None:
    """A Client waits for ever on a port that accepts the connection and then says nothing."""
    from distributed import rpc

    arguments = security.get_connection_args("client")
    async with rpc(address, connection_args=arguments, timeout=timeout) as scheduler:
        await asyncio.wait_for(scheduler.identity(), timeout + 0.5)


def _address_in(scheduler_file: str, timeout: float) -> str:
    """Dask itself would wait for this file for ever."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(OSError, ValueError, KeyError, TypeError):  # it may be half written
            return json.loads(Path(scheduler_file).read_bytes())["address"]
        time.sleep(0.1)
    raise ClusterError(
        f"No scheduler wrote its address to {scheduler_file} within {timeout:g} s. Start one with "
        "`dask scheduler --scheduler-file`, or raise `timeout`."
    )


def _security(settings: ClusterSettings) -> Any:
    from distributed import Security

    if not settings.tls_cert:
        return Security()  # Dask's own configuration may still ask for TLS
    files = {
        "tls_ca_file": settings.tls_ca_file,
        "tls_client_cert": settings.tls_cert,
        "tls_client_key": settings.tls_key,
    }
    security = Security(require_encryption=True, **files)
    try:
        security.get_connection_args("client")
    except (OSError, ssl.SSLError) as error:
        raise InputError(
            f"The TLS files {', '.join(filter(None, files.values()))} cannot be loaded: {error}. "
            "Each must exist and be in PEM format, and the key must be the certificate's."
        ) from error
    return security


def _count_workers(client: Client, timeout: float) -> int:
    scheduler: Any = client.scheduler
    return len(client.sync(scheduler.ncores_running, callback_timeout=timeout))


def _wait_for_workers(client: Client, count: int, timeout: float) -> None:
    deadline, present = time.monotonic() + timeout, 0
    with suppress(OSError, AttributeError):  # the scheduler may go meanwhile
        while (present := _count_workers(client, timeout)) < count and time.monotonic() < deadline:
            time.sleep(0.1)
    if present < count:
        raise ClusterError(
            f"{present} of {count} workers came within {timeout:g} s. Check that they were started "
            "and can reach the scheduler, or raise `timeout` (for SLURM, `slurm_wait`)."
        )


@contextmanager
def _watched(client: Client, patience: float) -> Iterator[None]:
    """End the work if the cluster stays without workers, and name Dask's failures as such."""
    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    done, gave_up = threading.Event(), threading.Event()

    def watch() -> None:
        last_seen = time.monotonic()
        while not done.wait(min(patience / 4, 5)):
            with suppress(Exception):  # a scheduler that does not answer counts as no workers
                if _count_workers(client, patience):
                    last_seen = time.monotonic()
            if time.monotonic() - last_seen > patience and not done.is_set():
                gave_up.set()
                with suppress(Exception):
                    client.close(timeout=2)  # this wakes the caller, by cancelling its tasks
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(
            f"Every worker that ran the task {error.task} died, most likely for lack of memory. "
            "Give the workers more, and see their logs."
        ) from error
    except Exception as error:
        if gave_up.is_set():
            raise ClusterError(
                f"The cluster had no working worker, or did not answer, for {patience:g} s. Check "
                "it, then run the same command again."
            ) from error
        if isinstance(error, CancelledError | CommClosedError | ClosedClientError):
            raise ClusterError(
                f"The connection to the cluster was lost ({error}). Check the scheduler, then run "
                "the same command again."
            ) from error
        raise
    finally:
        done.set()

"""Clusters that live as long as one run: processes on this machine, or SLURM jobs."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import psutil
from distributed import LocalCluster, Security

from mvmc_dask.clusters.settings import ClusterSettings
from mvmc_dask.errors import InputError, missing_extra

# Dask has glibc return freed memory at once, and our kernels then spend half their time on page
# faults. These limits keep the memory of a few blocks in hand.
MALLOC_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}
_PRIVATE_HTTP = "127.0.0.1:0"  # Dask serves HTTP even with no dashboard, by default to everyone
_MOST_WORKERS_A_CORE = 16


def check_local(settings: ClusterSettings) -> None:
    most = _MOST_WORKERS_A_CORE * (os.cpu_count() or 1)
    if (settings.workers or 1) > most:
        raise InputError(
            f"{settings.workers} workers are too many for this machine's {os.cpu_count()} cores. "
            f"Ask for at most {most}; one for each core is best."
        )


@contextmanager
def local_cluster(settings: ClusterSettings) -> Iterator[LocalCluster]:
    check_local(settings)
    key = "distributed.nanny.pre-spawn-environ"
    environment = {**dask.config.get(key), **MALLOC_SETTINGS}
    with (
        _restoring_environment([*environment, "PYTHONHASHSEED", "__DASK_PARENT_PID"]),
        dask.config.set({key: environment}),
        LocalCluster(
            n_workers=settings.workers,
            threads_per_worker=settings.threads_per_worker,
            memory_limit=settings.memory_limit or "auto",
            processes=True,
            host="127.0.0.1",
            dashboard_address=_PRIVATE_HTTP,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def _restoring_environment(names: list[str]) -> Iterator[None]:
    """A nanny sets its worker's variables in our own process, and leaves them there."""
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def slurm_options(settings: ClusterSettings) -> dict[str, Any]:
    """What dask-jobqueue needs to write a worker's job script."""
    return {
        "job_name": "mvmc-worker",
        "queue": settings.slurm_queue,
        "account": settings.slurm_account,
        "walltime": settings.slurm_walltime,
        "interface": settings.slurm_interface,
        "cores": settings.threads_per_worker,
        "processes": 1,  # Dask replaces a lost job only if it held a single worker
        "memory": settings.memory_limit,
        "job_extra_directives": settings.slurm_directives,
        "job_script_prologue": [
            *(f"export {name}={value}" for name, value in MALLOC_SETTINGS.items()),
            *settings.slurm_prologue,
        ],
        "worker_extra_args": ["--no-dashboard", "--dashboard-address", _PRIVATE_HTTP],
    }


def _new_keys(folder: Path) -> Security:
    """One certificate for all roles, in files that last exactly as long as the folder."""
    fresh = Security.temporary()
    cert, key = folder / "cert.pem", folder / "key.pem"
    cert.write_text(fresh.tls_worker_cert)
    key.write_text(fresh.tls_worker_key)
    files = {
        f"tls_{role}_{part}": str(path)
        for role in ("client", "scheduler", "worker")
        for part, path in [("cert", cert), ("key", key)]
    }
    return Security(require_encryption=True, tls_ca_file=str(cert), **files)


def check_slurm(settings: ClusterSettings) -> None:
    try:
        import cryptography  # noqa: F401
        import dask_jobqueue  # noqa: F401
    except ImportError as error:
        raise missing_extra("slurm = true", error.name, "slurm") from error
    if shutil.which("sbatch") is None:
        raise InputError("slurm = true, but there is no `sbatch` here. Run on a node that has it.")
    if settings.slurm_interface not in (interfaces := sorted(psutil.net_if_addrs())):
        raise InputError(
            f"slurm_interface is {settings.slurm_interface!r}, and this machine has "
            f"{', '.join(interfaces)}. Name the one that reaches the compute nodes."
        )


@contextmanager
def slurm_cluster(settings: ClusterSettings) -> Iterator[Any]:
    """The nodes are shared with other users, so all traffic is under TLS with keys of this run."""
    check_slurm(settings)
    from dask_jobqueue import SLURMCluster

    with (
        # SLURM starts the workers in this folder, so they can read their keys from it.
        tempfile.TemporaryDirectory(prefix=".mvmc-keys-", dir=Path.cwd()) as keys,
        SLURMCluster(
            security=_new_keys(Path(keys)),
            scheduler_options={"dashboard": False, "dashboard_address": _PRIVATE_HTTP},
            **slurm_options(settings),
        ) as cluster,
    ):
        cluster.scale(settings.workers)
        # A fixed `scale` would not replace the workers whose walltime ends.
        cluster.adapt(minimum=settings.workers, maximum=settings.workers)
        yield cluster

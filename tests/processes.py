"""Real `dask scheduler` and `dask worker` processes, with every listener on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.05)
    return value


def kill_group(process):
    """SIGKILL a process that was started in a session of its own, and its children."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def listening_hosts(*pids):
    """The addresses that these processes and their children listen on."""
    parents = [psutil.Process(pid) for pid in pids]
    hosts = set()
    for process in parents + [child for p in parents for child in p.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            hosts |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    return hosts


def write_certificate(folder):
    """A new self-signed certificate, as the TLS keys of ClusterSettings."""
    from distributed import Security

    security = Security.temporary()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cert.pem").write_text(security.tls_client_cert)
    (folder / "key.pem").write_text(security.tls_client_key)
    cert, key = str(folder / "cert.pem"), str(folder / "key.pem")
    return {"tls_ca_file": cert, "tls_cert": cert, "tls_key": key}


class DaskProcesses:
    """`with DaskProcesses(tmp_path, workers=2) as cluster:` then use `cluster.settings`.

    The workers have no nanny, so one that is killed stays dead. Logs go to the folder.
    """

    def __init__(self, folder, workers=1, tls=False):
        self.folder, self.initial_workers = folder / "dask", workers
        self.folder.mkdir()
        self.scheduler_file = self.folder / "scheduler.json"
        self.tls = write_certificate(self.folder) if tls else {}
        self.processes, self.workers = [], []

    def __enter__(self):
        try:
            protocol = "tls" if self.tls else "tcp"
            self.scheduler = self._start("scheduler", "--port", "0", "--protocol", protocol)
            for _ in range(self.initial_workers):
                self.add_worker()
            self.address = wait_until(self._written_address)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            kill_group(process)

    @property
    def settings(self):
        """The keys of a [cluster] table that joins this cluster once its workers are there."""
        workers = {"workers": len(self.workers)} if self.workers else {}
        return {"scheduler": self.address, **workers, **self.tls}

    def add_worker(self, memory_limit="2GB", env=None):
        options = ["--no-nanny", "--nthreads", "1", "--memory-limit", memory_limit]
        options += ["--local-directory", self.folder, "--protocol", "tls" if self.tls else "tcp"]
        self.workers.append(self._start("worker", *options, env=env))
        return self.workers[-1]

    def kill_worker(self, index=-1):
        kill_group(self.workers.pop(index))

    def _written_address(self):
        assert self.scheduler.poll() is None, (self.folder / "scheduler-0.log").read_text()
        with suppress(OSError, ValueError):
            return json.loads(self.scheduler_file.read_text())["address"]

    def _start(self, role, *options, env=None):
        tls = [f"--{key.replace('_', '-')}={value}" for key, value in self.tls.items()]
        command = [sys.executable, "-m", "dask", role, *LOOPBACK, *tls, *options]
        with (self.folder / f"{role}-{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                [*command, "--scheduler-file", self.scheduler_file],
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env={**os.environ, "OMP_NUM_THREADS": "1", **(env or {})},
                start_new_session=True,
            )
        self.processes.append(process)
        return process

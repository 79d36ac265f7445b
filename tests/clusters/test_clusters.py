import os
import socket
import threading

import dask
import numpy as np
import pytest
from pydantic import ValidationError

from mvmc_dask.clusters import ClusterSettings, check_workers, connect, worker_memory
from mvmc_dask.clusters.starting import slurm_options
from mvmc_dask.errors import ClusterError, InputError
from mvmc_dask.store import open_views, write_store
from tests.processes import DaskProcesses, kill_group, listening_hosts, write_certificate

SLURM = {"slurm": True, "workers": 2, "memory_limit": "2GB", "slurm_interface": "lo"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"scheduler": "a:1", "scheduler_file": "f"}, "exclude each other"),
        ({"memory_limit": "1GB"}, "needs workers"),
        ({"workers": 1, "memory_limit": "2"}, "like 2GB"),
        ({"workers": 1, "memory_limit": "plenty"}, "like 2GB"),
        ({"scheduler": "a:1", "memory_limit": "1GB"}, "running scheduler"),
        ({"slurm_queue": "batch"}, "needs slurm = true"),
        ({"slurm": True, "workers": 2, "memory_limit": "1GB"}, "needs slurm_interface"),
        ({"scheduler": "tls://a:1", "tls_cert": "c"}, "tls_ca_file"),
        ({"scheduler": "tcp://a:1", "tls_cert": "c", "tls_ca_file": "a"}, "tls://"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(table, message):
    with pytest.raises(ValidationError, match=message):
        ClusterSettings(**table)


def test_the_default_is_threads():
    with connect(ClusterSettings()) as client:
        assert client is None
    assert 2**20 < worker_memory(None) <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def test_a_local_cluster_is_private_and_leaves_no_trace():
    import distributed  # noqa: F401  (some libraries set variables when they are imported)

    before = dict(os.environ)
    with connect(ClusterSettings(workers=1, memory_limit="1GB")) as client:
        assert dask.delayed(os.getpid)().compute() != os.getpid()
        assert dask.delayed(os.getenv)("MALLOC_TRIM_THRESHOLD_").compute() == str(2**27)
        assert listening_hosts(os.getpid()) == {"127.0.0.1"}
        assert worker_memory(client) == 10**9
        with connect(ClusterSettings()) as inner:
            assert inner is client
        assert client.status == "running"
    assert dict(os.environ) == before
    assert dask.delayed(os.getpid)().compute() == os.getpid()


def test_a_silent_scheduler_ends_in_an_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = ClusterSettings(scheduler=f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.3)
        with pytest.raises(ClusterError, match="did not answer"), connect(settings):
            pass
    settings = ClusterSettings(scheduler_file=str(tmp_path / "none.json"), timeout=0.2)
    with pytest.raises(ClusterError, match=r"none\.json"), connect(settings):
        pass


def test_a_malformed_address_is_bad_input():
    settings = ClusterSettings(scheduler="tcp://127.0.0.1:port", timeout=0.3)
    with pytest.raises(InputError, match="tcp://host:8786"), connect(settings):
        pass


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with DaskProcesses(tmp_path_factory.mktemp("tls"), tls=True) as cluster:
        yield cluster


def test_a_store_is_written_and_read_over_tls(secured, tmp_path):
    values = np.arange(600.0).reshape(200, 3)
    with connect(
        ClusterSettings(scheduler_file=str(secured.scheduler_file), **secured.tls)
    ) as client:
        assert client.scheduler.address.startswith("tls://")
        write_store({"a": values}, tmp_path / "store")
        check_workers(client, [tmp_path / "store"], [tmp_path / "work/a", tmp_path / "store"])
        np.testing.assert_array_equal(open_views(tmp_path / "store")["a"], values)
        assert listening_hosts(secured.scheduler.pid, secured.workers[0].pid) == {"127.0.0.1"}
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_other_certificates_are_refused(secured, tmp_path):
    settings = ClusterSettings(scheduler=secured.address, timeout=1, **write_certificate(tmp_path))
    with pytest.raises(ClusterError, match="TLS settings"), connect(settings):
        pass
    (tmp_path / "key.pem").unlink()
    with pytest.raises(InputError, match=r"key\.pem"), connect(settings):
        pass


def test_another_version_on_the_workers_is_refused(secured, monkeypatch):
    monkeypatch.setattr("mvmc_dask.__version__", "99.0")
    settings = ClusterSettings(**secured.settings)
    with pytest.raises(ClusterError, match=r"worker .* mvmc_dask .*here 99\.0"), connect(settings):
        pass


def test_a_worker_with_a_disk_of_its_own_is_noticed(secured, tmp_path):
    def see_elsewhere(folder):
        """Make one folder look empty to this worker."""
        from fsspec.implementations.local import LocalFileSystem

        strip = LocalFileSystem._strip_protocol
        LocalFileSystem._strip_protocol = staticmethod(
            lambda path: strip(path).replace(folder, f"{folder}-elsewhere")
        )

    write_store({"a": np.eye(3)}, tmp_path / "store")
    with connect(ClusterSettings(**secured.settings)) as client:
        client.run(see_elsewhere, str(tmp_path))
        with pytest.raises(ClusterError, match=r"cannot read .*store"):
            check_workers(client, readable=[tmp_path / "store"])
        with pytest.raises(ClusterError, match=r"cannot write to .*work"):
            check_workers(client, writable=[tmp_path / "work"])


def test_losing_the_workers_or_the_scheduler_ends_in_an_error(tmp_path):
    with DaskProcesses(tmp_path) as cluster:
        with connect(ClusterSettings(**cluster.settings)):
            pass  # the worker is there from now on
        impatient = ClusterSettings(scheduler=cluster.address, timeout=1.5)
        with pytest.raises(ClusterError, match="no working worker"), connect(impatient):
            cluster.kill_worker()
            dask.delayed(abs)(-1).compute()
        with pytest.raises(ClusterError, match="0 of 1 workers came"), connect(impatient):
            pass
        cluster.add_worker()
        patient = impatient.model_copy(update={"timeout": 60})
        with connect(patient):
            pass
        with pytest.raises(ClusterError), connect(impatient):
            threading.Timer(0.2, kill_group, [cluster.scheduler]).start()
            dask.delayed(lambda: threading.Event().wait(60))().compute()


def test_the_slurm_job_script():
    slurm = pytest.importorskip("dask_jobqueue.slurm")
    settings = ClusterSettings(**SLURM, slurm_queue="night", slurm_prologue=["module load x"])
    script = slurm.SLURMJob("tls://127.0.0.1:1", name="w", **slurm_options(settings)).job_script()
    for line in ["-p night", "-t 01:00:00", "module load x", "--dashboard-address 127.0.0.1:0"]:
        assert line in script


def test_slurm_without_sbatch_is_bad_input(monkeypatch, tmp_path):
    pytest.importorskip("dask_jobqueue")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="sbatch"), connect(ClusterSettings(**SLURM)):
        pass

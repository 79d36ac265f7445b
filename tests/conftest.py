import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run side by side, and BLAS threads under them would only compete.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which is not part of the project."""
    folder = os.environ.get("MVMC_DATA")
    if not folder:
        pytest.skip("MVMC_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="module")
def client():
    """A real two-process cluster on loopback. Use it inside `with client.as_current():`."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as connection,
    ):
        yield connection

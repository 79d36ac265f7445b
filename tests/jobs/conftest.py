import pytest

from tests.jobs.nightly import Nightly


@pytest.fixture
def nightly(tmp_path):
    return Nightly(tmp_path / "job")

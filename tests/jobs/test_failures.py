"""A job that is killed, starved or raced leaves its last result whole, and then recovers."""

import resource
import signal

import numpy as np
import pytest

from mvmc_dask import InputError, open_result
from mvmc_dask.cli import main
from mvmc_dask.store import fingerprint, list_versions
from tests.jobs.nightly import Nightly, OnMessage, exit_code, in_process, signalled_at

SECOND_NIGHT = slice(100, 600)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    twin = Nightly(tmp_path_factory.mktemp("twin"))
    twin.run()
    twin.deliver(SECOND_NIGHT)
    return twin.run().result


@pytest.fixture
def second_night(nightly):
    nightly.run()
    nightly.deliver(SECOND_NIGHT)
    return nightly


def assert_recovers(nightly, undisturbed):
    assert nightly.command() == 0
    np.testing.assert_array_equal(nightly.table, undisturbed.labels)
    np.testing.assert_array_equal(open_result(nightly.result).objective, undisturbed.objective)
    assert nightly.leftovers == []


def test_the_client_is_killed_in_each_stage(second_night, undisturbed):
    old, argv = second_night.labels, ["run", str(second_night.file)]
    # Each run is killed in the stage after the last one's. A "resumed" message also shows that
    # the checkpoint was used.
    before_publishing = [
        "write the store: started",
        "write the store: done",
        "basis: done",
        "basis: resumed",
        "start: done",
        "graph: done",
        "sweep 2:",
        "sweeps: resumed after sweep 2",
        "renumber: done",
        "evaluate: done",
        "publish: started",
    ]
    for moment in [*before_publishing, "publish: done", "export: done"]:
        killed = in_process(signalled_at, moment, signal.SIGKILL, argv)
        assert exit_code(killed) == -signal.SIGKILL, moment
        expected = old if moment in before_publishing else undisturbed.labels
        np.testing.assert_array_equal(second_night.labels, expected)
    assert_recovers(second_night, undisturbed)
    assert len(list_versions(second_night.result)) == 2


def test_sigterm_stops_cleanly_and_keeps_the_checkpoints(second_night, undisturbed, capsys):
    argv = ["run", str(second_night.file)]
    assert exit_code(in_process(signalled_at, "sweep 2:", signal.SIGTERM, argv)) == 143
    assert not [name for name in second_night.leftovers if "-lock" in name or ".new" in name]
    assert_recovers(second_night, undisturbed)
    assert "resumed after sweep 2" in capsys.readouterr().err


def with_no_room_from(moment, argv):
    def fill_the_disk():  # writes past this size fail in the kernel, as they do on a full disk
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    with OnMessage(moment, fill_the_disk):
        raise SystemExit(main([*argv, "--log-json"]))


def test_a_full_disk(second_night, undisturbed):
    old, table = second_night.labels, second_night.table
    for moment in ["write the store: started", "graph: started", "sweep 2:", "publish: started"]:
        assert (
            exit_code(in_process(with_no_room_from, moment, ["run", str(second_night.file)])) == 6
        )
        np.testing.assert_array_equal(second_night.labels, old)
    argv = ["run", str(second_night.file)]
    assert exit_code(in_process(with_no_room_from, "export: started", argv)) == 6
    assert second_night.table.equals(table)
    assert_recovers(second_night, undisturbed)


def test_a_deleted_chunk_of_the_store_is_refused_or_ingested_again(nightly, capsys):
    first = nightly.run().result.labels
    (nightly.folder / "views.zarr/left/c/0/0").unlink()
    assert nightly.command("--set", "sources=[]") == 2
    assert "left/c/0/0" in capsys.readouterr().err
    assert "ingest" not in nightly.run().manifest.skipped
    np.testing.assert_array_equal(nightly.labels, first)


def test_a_deleted_chunk_of_the_result_is_refused_and_fitted_again(second_night, undisturbed):
    second_night.run()
    (second_night.result / "labels/c/0/0").unlink()
    with pytest.raises(InputError, match="labels/c/0/0"):
        open_result(second_night.result)
    assert_recovers(second_night, undisturbed)  # numbered after the kept result


def test_a_deleted_checkpoint_does_not_block_the_job_for_ever(second_night, undisturbed):
    def stop():
        raise KeyboardInterrupt

    with OnMessage("sweep 2:", stop):
        assert second_night.command() == 130
    (lost,) = second_night.folder.glob("result.zarr.work/*/embedding/0")
    lost.unlink()
    second_night.command()
    assert_recovers(second_night, undisturbed)


def run_command(argv):
    raise SystemExit(main(argv))


def test_two_runs_at_once(second_night, undisturbed):
    codes, argv = [], ["run", str(second_night.file), "--set", "model.clusters=2"]
    with OnMessage("sweep 1:", lambda: codes.append(exit_code(in_process(run_command, argv)))):
        assert_recovers(second_night, undisturbed)
    assert codes == [5]


@pytest.mark.parametrize(
    ("moment", "changed"), [("write the store: done", "left.csv"), ("sweep 1:", "views.zarr/x")]
)
def test_input_that_changes_meanwhile_publishes_nothing(second_night, moment, changed):
    before = fingerprint(second_night.result)
    with OnMessage(moment, (second_night.folder / changed).touch):
        assert second_night.command() == 5
    assert fingerprint(second_night.result) == before

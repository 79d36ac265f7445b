import itertools
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from mvmc_dask.errors import BusyError, InputError
from mvmc_dask.store import (
    check_target,
    create_array,
    filesystem,
    fingerprint,
    history,
    list_versions,
    locked,
    locks,
    open_group,
    open_views,
    publishing,
    redact,
    restore,
    write_store,
)
from mvmc_dask.store.locations import list_files, list_names
from tests.processes import kill_group
from tests.s3 import s3, s3_server  # noqa: F401


@pytest.fixture(params=["disk", "disk without exchange", "objects"])
def folder(request, tmp_path, monkeypatch):
    """Objects are held in memory here, which is quick; the `s3` tests use a server."""
    if request.param == "disk without exchange":
        monkeypatch.setattr(history, "_exchange", lambda *_: False)
    return f"memory://bucket/{tmp_path.name}" if request.param == "objects" else str(tmp_path)


def publish(path, value, keep=2):
    with publishing(path, "result", keep=keep) as url:
        create_array(url, "labels", (4,), (2,), "i4", ["sample"])[:] = value


def value_of(path):
    (value,) = set(open_group(path, "result")["labels"].values)
    return value


def test_versions_are_kept_listed_and_restored(folder):
    path = f"{folder}/result"
    for value in range(5):
        publish(path, value)
    versions = list_versions(path)
    assert [value_of(version.url) for version in versions] == [4, 3, 2]
    assert [version.current for version in versions] == [True, False, False]
    assert versions[0].written > versions[1].written
    restore(path, versions[2].id)
    assert [value_of(version.url) for version in list_versions(path)] == [2, 4, 3, 2]
    with pytest.raises(InputError, match=versions[1].id):
        restore(path, "yesterday")
    publish(path, 9, keep=0)
    assert {name.partition("/")[0] for name in list_files(folder)} == {"result"}


def test_a_failure_or_an_unwritten_chunk_changes_nothing(folder):
    path = f"{folder}/result"
    publish(path, 1)
    before = fingerprint(folder)
    with pytest.raises(OSError, match="full"), publishing(path, "result") as url:
        create_array(url, "labels", (4,), (2,), "i4", ["sample"])[:] = 7
        with pytest.raises(InputError, match="unfinished"):
            open_views(url)
        raise OSError("full")
    with pytest.raises(InputError, match=r"labels\[2:4\]"), publishing(path, "result") as url:
        create_array(url, "labels", (4,), (2,), "i4", ["sample"])[:2] = 7
    assert fingerprint(folder) == before


class Killed(BaseException):
    pass


@pytest.mark.parametrize("earlier", [0, 2])
def test_a_kill_at_each_step_leaves_one_whole_version(folder, earlier, monkeypatch):
    """From the n-th change on, nothing more reaches the storage, not even the clean-up."""
    fs = type(filesystem(folder)[0])
    changes = [(fs, "cp_file"), (history, "remove_files"), (history, "write_bytes")]
    changes += [(Path, "rename"), (history, "_exchange"), (shutil, "rmtree")]
    outcomes = set()
    for survived in itertools.count():
        path, steps = f"{folder}/{survived}/result", itertools.count()

        def mortal(change, steps=steps, survived=survived):
            def changed(*args, **kwargs):
                if next(steps) >= survived:
                    raise Killed
                return change(*args, **kwargs)

            return changed

        for _ in range(earlier):
            publish(path, 1, keep=1)
        try:
            with monkeypatch.context() as patch:
                for owner, name in changes:
                    patch.setattr(owner, name, mortal(getattr(owner, name)))
                publish(path, 2, keep=1)
            break
        except Killed:
            pass
        seen = value_of(path) if list_versions(path) else None
        outcomes.add(seen)
        with locked(path):  # a rerun that has nothing to publish still completes the swap
            assert not seen or set(xr.open_zarr(path)["labels"].values) == {seen}
        publish(path, 3, keep=1)
        versions = list_versions(path)
        assert [value_of(version.url) for version in versions] == ([3, seen] if seen else [3])
        assert len(list_files(f"{folder}/{survived}")) == len(versions) * len(list_files(path))
    assert outcomes == {1 if earlier else None, 2}


def test_a_lazy_reader_keeps_its_version_or_is_told(folder):
    path = f"{folder}/result"
    publish(path, 1)
    first, again = open_group(path, "result"), open_group(path, "result")
    publish(path, 2)
    assert first["labels"].values.tolist() == [1] * 4
    assert open_group(path, "result")["labels"].data.name != first["labels"].data.name
    publish(path, 3, keep=0)
    with pytest.raises(InputError, match="replaced"):
        again["labels"].compute()


def test_readers_beside_a_writer_never_see_a_mix(folder):
    path, seen = f"{folder}/result", []
    publish(path, 0)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [publish(path, value, keep=20) for value in range(1, 12)])
        while not writing.done():
            seen.append(value_of(path))
        writing.result()
    assert seen and seen == sorted(seen)


def test_what_we_did_not_write_is_not_replaced(tmp_path):
    (tmp_path / "file").write_text("mine")
    xr.Dataset({"a": ("sample", [1])}).to_zarr(tmp_path / "plain", consolidated=False)
    write_store({"a": np.eye(3)}, tmp_path / "store")
    xr.open_zarr(tmp_path / "store").to_zarr(tmp_path / "own copy", consolidated=False)
    publish(tmp_path / "noted", 1)
    (tmp_path / "noted/labels/c/notes.txt").write_text("mine")
    publish(tmp_path / "linked", 1)
    (tmp_path / "linked/labels/c/7").symlink_to(tmp_path / "plain")
    before = fingerprint(tmp_path)
    for name, kind, cause in [
        ("file", "result", "is a file"),
        ("file/below", "result", "not a folder"),
        ("plain", "views", "did not write"),
        ("own copy", "views", "did not write"),
        ("store", "result", "holds a view store"),
        ("noted", "result", "notes.txt"),
        ("linked", "result", "labels/c/7"),
        ("noted/inner", "result", "lies inside"),
    ]:
        with pytest.raises(InputError, match=cause), publishing(tmp_path / name, kind):
            pass
    assert fingerprint(tmp_path) == before


def test_files_dropped_in_meanwhile_survive(folder):
    path = f"{folder}/result"
    fs, inner = filesystem(path)
    publish(path, 1)
    with publishing(path, "result", keep=0) as url:
        create_array(url, "labels", (4,), (2,), "i4", ["sample"])[:] = 2
        fs.pipe_file(f"{inner}/notes.txt", b"mine")
        fs.pipe_file(f"{inner}.versions/list.txt", b"mine")
    assert value_of(path) == 2
    assert {"notes.txt", "list.txt"} <= {name.rpartition("/")[2] for name in list_files(folder)}


def test_links_empty_folders_and_copies(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    publish(tmp_path / "link", 1)
    (tmp_path / "real/.DS_Store").write_text("")
    publish(tmp_path / "link", 2)
    assert (tmp_path / "link").is_symlink()
    shutil.copytree(tmp_path / "real", tmp_path / "copy")
    (tmp_path / "real").rename(tmp_path / "moved")
    assert value_of(tmp_path / "copy") == value_of(tmp_path / "moved") == 2
    publish(tmp_path / "copy", 3)
    assert [value_of(version.url) for version in list_versions(tmp_path / "copy")] == [3, 2]


def test_a_second_thread_is_kept_off(folder):
    path = f"{folder}/result"
    with locked(path), ThreadPoolExecutor(1) as pool:
        publish(path, 1)
        with pytest.raises(BusyError, match="Another run"):
            pool.submit(publish, path, 2).result()
    assert value_of(path) == 1


@pytest.mark.parametrize("where", ["tmp_path", "s3"])
def test_a_killed_run_neither_blocks_nor_litters(where, request):
    folder = request.getfixturevalue(where)
    path = f"{folder}/result"
    script = (
        "import sys; from mvmc_dask.store import publishing\n"
        "with publishing(sys.argv[1], 'result'): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as run:
        run.stdout.readline()
        with pytest.raises(BusyError, match=f"process {run.pid}"):
            publish(path, 1)
        kill_group(run)
    publish(path, 1)
    assert list_names(str(folder)) == ["result"]


def test_a_run_that_stalls_past_its_lease_publishes_nothing(tmp_path, monkeypatch):
    path = f"memory://bucket/{tmp_path.name}/result"
    with pytest.raises(BusyError, match="lost its lock"), publishing(path, "result") as url:
        create_array(url, "labels", (4,), (2,), "i4", ["sample"])[:] = 1
        monkeypatch.setattr(locks, "LEASE_SECONDS", 1e-6)
        rival = threading.Thread(target=publish, args=(path, 2))
        rival.start()
        rival.join()
    assert value_of(path) == 2


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_publishing_on_s3(s3):  # noqa: F811
    path = f"{s3}/runs/result"
    publish(path, 1)
    first, mark = open_group(path, "result"), fingerprint(path)
    publish(path, 2)
    assert fingerprint(path) != mark
    assert xr.open_zarr(path)["labels"].values.tolist() == [2] * 4
    assert first["labels"].values.tolist() == [1] * 4
    restore(path)
    assert value_of(path) == 1
    filesystem(path)[0].rm_file(f"{path}/labels/c/1")
    with pytest.raises(InputError, match="labels/c/1"):
        open_group(path, "result")
    for target, cause in [(s3, "whole bucket"), (f"{s3}/runs", "did not write")]:
        with pytest.raises(InputError, match=cause):
            check_target(target, "result")
    with pytest.raises(InputError, match="bucket"):
        publish(f"{s3}-absent/result", 1)


def test_credentials_are_not_shown():
    assert redact("s3://key:se/cr@et@bucket/a?signature=x") == "s3://bucket/a"
    assert redact("s3://bucket/run@2") == "s3://bucket/run@2"
    assert redact("data/what?@.zarr") == "data/what?@.zarr"


def test_a_private_result_stays_private(tmp_path):
    publish(tmp_path / "result", 1)
    (tmp_path / "result").chmod(0o700)
    publish(tmp_path / "result", 2)
    assert (tmp_path / "result").stat().st_mode & 0o777 == 0o700


def test_paths_that_cannot_be_published_to_are_refused_early(tmp_path, monkeypatch):
    (tmp_path / "taken.versions").touch()
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    for path, why in [(".", "current folder"), ("../taken", "is a file"), ("~no-one/a", "nowhere")]:
        with pytest.raises(InputError, match=why):
            check_target(path, "result")


def test_data_of_equal_sizes_and_times_is_told_apart(tmp_path):
    def unpacked(path):
        for file in [path, *path.rglob("*")]:
            os.utime(file, (0, 0))
        return fingerprint(path)

    marks = set()
    for value in (1, 2):
        publish(tmp_path / "result", value)
        (tmp_path / f"{value}.csv").write_text(str(value))
        marks |= {unpacked(tmp_path / "result"), unpacked(tmp_path / f"{value}.csv")}
    assert len(marks) == 4

from pathlib import Path

import numpy as np
import pytest

from mvmc_dask import InputError
from mvmc_dask.exports.files import OutputFile
from mvmc_dask.store import write_store


def write(path, text, made_from=""):
    with OutputFile(path).writing(made_from) as draft:
        draft.write_text(text)


@pytest.mark.parametrize("place", ["{}/new/a.csv", "memory:/{}/a.csv"])
def test_our_own_file_is_replaced(tmp_path, place):
    path = place.format(tmp_path)
    assert OutputFile(path).made_from() is None
    write(path, "one", "first")
    write(path, "two", "second")
    assert OutputFile(path).made_from() == "second"


def test_a_file_of_the_user_or_one_they_edited_is_refused(tmp_path):
    theirs, edited = tmp_path / "theirs.csv", tmp_path / "edited.csv"
    write(edited, "ours")
    (tmp_path / "link.csv").symlink_to(theirs)
    for path in (theirs, edited):
        path.write_text("mine")
    for name, why in [
        ("theirs", "did not write"),
        ("link", "did not write"),
        ("edited", "changed"),
    ]:
        with pytest.raises(InputError, match=why):
            write(tmp_path / f"{name}.csv", "new")
    assert theirs.read_text() == edited.read_text() == "mine"
    with pytest.raises(InputError, match="not a file"):
        write(tmp_path, "new")


def test_a_file_that_appears_during_the_writing_is_kept(tmp_path):
    path = tmp_path / "a.csv"
    with pytest.raises(InputError), OutputFile(path).writing() as draft:
        draft.write_text("ours")
        path.write_text("mine")
    assert path.read_text() == "mine"


def test_a_failed_write_changes_nothing(tmp_path):
    write(tmp_path / "a.csv", "old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt), OutputFile(tmp_path / "a.csv").writing() as draft:
        draft.write_text("ha")
        raise KeyboardInterrupt
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_stop_between_receipt_and_file_leaves_the_old_file_ours(tmp_path, monkeypatch):
    path, rename = tmp_path / "a.csv", Path.replace
    write(path, "old", "first")
    monkeypatch.setattr(Path, "replace", lambda self, to: to == str(path) or rename(self, to))
    write(path, "new", "second")
    assert (path.read_text(), OutputFile(path).made_from()) == ("old", "first")


def test_a_private_file_stays_private(tmp_path):
    write(tmp_path / "a.csv", "old")
    (tmp_path / "a.csv").chmod(0o600)
    write(tmp_path / "a.csv", "new")
    assert (tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600


def test_a_place_under_a_file_or_deep_in_a_store_is_refused(tmp_path):
    write_store({"view": np.eye(4)}, tmp_path / "store")
    (tmp_path / "file").touch()
    for folder, why in [("file", "not a folder"), ("store/view", "lies inside")]:
        with pytest.raises(InputError, match=why):
            OutputFile(tmp_path / folder / "a.csv").check()

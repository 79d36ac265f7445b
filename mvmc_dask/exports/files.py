"""Single output files, written whole or not at all, and never over somebody else's.

A hidden receipt beside each file holds the checksum of what we wrote and what it was made from.
A file with no receipt, or one edited since, is the user's.
"""

import glob
import hashlib
import json
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mvmc_dask.errors import InputError
from mvmc_dask.store import (
    absolute_url,
    check_parents,
    copy_access,
    filesystem,
    is_local,
    redact,
    stored_kind,
)

_RECEIPT_VERSION = 1


class OutputFile:
    """A local path or an fsspec URL that we mean to write."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = redact(path)
        self._url = absolute_url(path)  # so that we write through a link, not over it
        self._fs, self._path = filesystem(self._url)
        self._local = is_local(self._url)
        self._folder, self._base = posixpath.split(self._path)
        self._receipt = posixpath.join(self._folder, f".{self._base}.mvmc")
        self._draft_prefix = f".{self._base}.mvmc-draft-"

    def check(self) -> None:
        """Refuse a path that holds anything but our own untouched output."""
        self._ours()
        check_parents(self._url)
        if not self._local and stored_kind(posixpath.dirname(self._url)):
            raise InputError(f"{self.name} lies inside a store or a result. Put it beside that.")

    def made_from(self) -> str | None:
        """What `writing` was told about the present file; None if there is none."""
        return next(iter(self._ours().values()), None)

    @contextmanager
    def writing(self, made_from: str = "") -> Iterator[Path]:
        """Give a local path to write. On a clean exit its content replaces the file."""
        self.check()
        with self._draft() as draft:
            yield draft
            with draft.open("r+b") as file:
                checksum = hashlib.file_digest(file, "sha256").hexdigest()
                os.fsync(file.fileno())
            copy_access(self._url, str(draft))
            # The receipt goes first and covers both contents, so a kill in between disowns neither.
            receipt = {"version": _RECEIPT_VERSION, "files": self._ours() | {checksum: made_from}}
            receipt_draft = draft.with_name(f"{draft.name}.receipt")
            receipt_draft.write_text(json.dumps(receipt), encoding="utf-8")
            self._place(receipt_draft, self._receipt)
            self._place(draft, self._path)

    def remove_drafts(self) -> None:
        """Clear what killed runs left. Only for a caller who knows that no other run is writing."""
        if self._local:
            for folder in Path(self._folder).glob(f"{glob.escape(self._draft_prefix)}*"):
                shutil.rmtree(folder)

    def _ours(self) -> dict[str, str]:
        """The receipt's entry for the present file."""
        self._fs.invalidate_cache()
        if not self._fs.exists(self._path):
            return {}
        if not self._fs.isfile(self._path):
            raise InputError(f"{self.name} is not a file. Give the name of a file to write.")
        try:
            written = json.loads(self._fs.cat_file(self._receipt))["files"]
        except FileNotFoundError, ValueError, KeyError:
            raise InputError(
                f"{self.name} exists and mvmc did not write it. Move it, or choose another name."
            ) from None
        with self._fs.open(self._path, "rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if checksum not in written:
            raise InputError(
                f"{self.name} was changed after mvmc wrote it. Move it, or choose another name."
            )
        return {checksum: written[checksum]}

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        # Only a rename within one file system is atomic; an upload is so by itself.
        if self._local:
            Path(self._folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=self._draft_prefix, dir=self._folder if self._local else None
        ) as folder:
            yield Path(folder, self._base)

    def _place(self, draft: Path, target: str) -> None:
        if self._local:
            draft.replace(target)
        else:
            self._fs.put_file(str(draft), target)

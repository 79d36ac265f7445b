"""Telling whether a file or a tree has changed, without reading its data."""

import hashlib

from mvmc_dask.errors import InputError
from mvmc_dask.store.locations import Location, absolute_url, list_files, redact
from mvmc_dask.store.seal import SEAL_FILE, read_seal

_CHANGE_MARKS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")


def fingerprint(path: Location) -> str:
    """A digest of the place, and of the names, sizes and times (or ETags) of its files.

    Archives and images can give all files one time, so the place and a store's version count too.
    """
    url = absolute_url(path)
    files = list_files(url)
    if not files:
        raise InputError(f"{redact(path)} does not exist or is empty. Check the path.")
    seal = read_seal(url) if SEAL_FILE in files else None
    listing = [
        (name, details["size"], next((details[key] for key in _CHANGE_MARKS if key in details), 0))
        for name, details in sorted(files.items())
    ]
    return hashlib.sha256(repr((redact(url), seal and seal.id, listing)).encode()).hexdigest()[:32]

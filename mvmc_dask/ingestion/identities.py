"""Comparing long lists of ids through their hashes, at a few dozen bytes for each sample."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.readers.contents import TEXT

_RUN = 2**16  # ids that are Python strings at one time
_ADDED = re.compile(r"^x(?=\d)|(?<=\d)\.0$")
_BETWEEN_DIGITS = re.compile(r"(?<=\d)[\W_]+(?=\d)")
_PUNCTUATION = re.compile(r"[^\w\0]+|_")


def loose(name: str) -> str:
    """An id less its case and punctuation, R's X before a digit, and the .0 of a float.

    A mark between digits still counts, or 1-11 would be 11-1.
    """
    name = _ADDED.sub("", unicodedata.normalize("NFKC", name).casefold())
    return _PUNCTUATION.sub("", _BETWEEN_DIGITS.sub("\0", name))


def respelled(ids: Array, spelling: Callable[[str], str]) -> Array:
    return np.concatenate(
        [np.array([*map(spelling, ids[i : i + _RUN].tolist())], TEXT) for i in _starts(ids)]
    )


def _starts(ids: Array) -> range:
    return range(0, len(ids), _RUN)


def _hashes(ids: Array) -> Array:
    hashes = np.empty(len(ids), np.int64)
    for i in _starts(ids):
        hashes[i : i + _RUN] = [*map(hash, ids[i : i + _RUN].tolist())]
    return hashes


def repeated(ids: Array) -> Array:
    """The ids that occur more than once."""
    ordered = _hashes(ids)
    ordered.sort()
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(twice):
        return ids[:0]
    values, counts = np.unique(ids[np.isin(_hashes(ids), twice)], return_counts=True)
    return values[counts > 1]


def positions(wanted: Array, ids: Array) -> Array:
    """Where each of `wanted` stands in `ids`, or -1."""
    if wanted is ids or np.array_equal(wanted, ids):
        return np.arange(len(ids), dtype=np.int32)
    hashes = _hashes(ids)
    order = np.argsort(hashes).astype(np.int32)
    hashes.sort()
    found = np.empty(len(wanted), np.int32)
    for i in _starts(wanted):
        some = wanted[i : i + _RUN]
        places = order[np.searchsorted(hashes, _hashes(some)).clip(max=len(ids) - 1)]
        found[i : i + _RUN] = np.where(ids[places] == some, places, -1)
    return found

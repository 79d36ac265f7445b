"""The discrete choices in scaling a view: what users may set, and what the data suggest."""

from typing import Any

import numpy as np

from mvmc_dask.arrays import Array, Block
from mvmc_dask.basis.rows import dense, slabs, zeros_per_row
from mvmc_dask.errors import InputError

SCALINGS = ("auto", "balanced", "standard", "centre", "log", "tfidf")
SWITCHES = ("clip", "log", "zero_rows_missing")
SPARSE_SHARE = 0.9
HEAVY_SKEW = 2.0
PROBE_VALUES = 2**19

Choice = dict[str, Any]


def check_scaling(scaling: str | Choice | None) -> Choice:
    """The choices that `scaling` pins. The rest are left to the data."""
    pinned = dict(scaling) if isinstance(scaling, dict) else {"method": scaling}
    method = pinned.pop("method", None)
    if method is not None and (not isinstance(method, str) or method not in SCALINGS):
        raise InputError(f"Unknown scaling {method!r}. Use one of: {', '.join(SCALINGS)}.")
    for key, value in pinned.items():
        if key not in SWITCHES or not isinstance(value, bool):
            raise InputError(
                f"Unknown scaling option {key}={value!r}. Beside 'method', a scaling takes "
                f"true or false for: {', '.join(SWITCHES)}."
            )
    if method == "log":
        return {"method": "balanced", "log": True} | pinned
    return pinned if method in (None, "auto") else {"method": method} | pinned


def choose(sample: Block, pinned: Choice) -> Choice:
    """Complete `pinned` from rows that all have the view."""
    n_rows, n_features = sample.shape
    zeros = zeros_per_row(sample)
    empty = zeros == n_features
    zero_share = zeros.sum() / max(n_rows * n_features, 1)
    non_negative, whole = _value_kinds(sample)
    sparse_counts = (
        non_negative and zeros[~empty].sum() > SPARSE_SHARE * n_features * (~empty).sum()
    )
    method = pinned.get("method", "tfidf" if sparse_counts else "balanced")
    automatic = "method" not in pinned
    counts = non_negative and whole
    if method == "tfidf":
        log = counts
    else:
        log = automatic and counts and _median_skewness(_probe(sample)) > HEAVY_SKEW
    # Zeros are a placeholder only where they do not occur as measurements.
    stray_zero_share = zeros[~empty].sum() / max((~empty).sum() * n_features, 1)
    placeholder = 0 < zero_share < 1 and n_features > 1 and empty.any() and stray_zero_share < 1e-3
    choice = {
        "method": method,
        "clip": method != "tfidf",
        "log": bool(log),
        "zero_rows_missing": bool(placeholder and not whole) or method == "tfidf",
    } | pinned
    if not non_negative and (choice["log"] or method == "tfidf"):
        raise InputError(
            "The scalings 'log' and 'tfidf' need values of 0 or more, and this view has negative "
            "ones. Use 'balanced'."
        )
    return choice


def _value_kinds(sample: Block) -> tuple[bool, bool]:
    """Whether all values are non-negative, and whether all are whole numbers too."""
    whole = True
    for rows in slabs(sample):
        values = sample[rows] if isinstance(sample, np.ndarray) else sample[rows].data
        if (values < 0).any():
            return False, False
        if whole and values.dtype.kind == "f":
            whole = not (values > np.floor(values)).any()
    return True, whole


def _probe(sample: Block) -> Array:
    """A dense, evenly spread part of the sample."""
    rows = sample[:: -(-sample.shape[0] // 1024)]
    return dense(rows[:, :: -(-rows.shape[0] * rows.shape[1] // PROBE_VALUES)])


def _median_skewness(rows: Array) -> float:
    counts = np.maximum((~np.isnan(rows)).sum(axis=0), 1)
    centred = np.nan_to_num(rows - np.nansum(rows, axis=0) / counts)
    centred /= np.abs(centred).max() or 1
    squares = centred**2
    variance = squares.sum(axis=0) / counts
    varying = variance > 1e-100
    third = (squares * centred).sum(axis=0) / counts
    return float(np.median(third[varying] / variance[varying] ** 1.5)) if varying.any() else 0.0

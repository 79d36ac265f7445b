"""The few shapes of task graph that a fit needs."""

import sys
import uuid
from collections.abc import Callable, Iterable
from functools import reduce
from operator import add
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from mvmc_dask.arrays import Array

FAN_IN = 8


def current_client() -> Any:
    """The Dask client in use, or None on threads."""
    distributed = sys.modules.get("distributed")  # slow to import, and then there is no client
    try:
        return distributed.Client.current() if distributed else None
    except ValueError:
        return None


def shared(value: Any, name: str = "shared") -> Delayed:
    """One node of the graph, so that a worker gets `value` once, however many tasks use it."""
    return dask.delayed(_unwrap)(_Opaque(value), dask_key_name=f"{name}-{uuid.uuid4().hex}")


class _Opaque:
    """Keeps Dask from searching a value for collections, and from rebuilding its dataclasses."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unwrap(wrapped: _Opaque) -> Any:
    return wrapped.value


def blocks_of(array: da.Array) -> list[tuple[int, Delayed]]:
    """Each block of rows, with the number of its first row."""
    firsts = np.cumsum((0, *array.chunks[0][:-1])).tolist()
    return list(zip(firsts, array.to_delayed().ravel(), strict=True))


def tree_sum(parts: Iterable[Delayed]) -> Delayed:
    """Add in a fixed order, so that the sum does not depend on which task ends first."""
    level = list(parts)
    while len(level) > 1:
        level = [
            dask.delayed(_add_up)(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)
        ]
    return level[0]


def _add_up(*parts: Any) -> Any:
    return reduce(add, parts)


def sum_over_blocks(work: Callable[[Any, int], Any], common: Any, n_blocks: int) -> Any:
    """Run `work(common, block)` as one task for each block, and add up what they return."""
    node = shared(common)
    return tree_sum(dask.delayed(work)(node, block) for block in range(n_blocks)).compute()


def locate_in_chunks(chunks: Iterable[int], rows: Array) -> tuple[Array, Array]:
    """The chunk of each row, and its position there."""
    edges = np.cumsum([0, *chunks])
    pieces = np.searchsorted(edges, rows, side="right") - 1
    return pieces, rows - edges[pieces]

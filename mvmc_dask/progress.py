"""Stages of long work, announced through `logging` for the command to display."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("mvmc_dask")


@contextmanager
def stage(name: str, timings: dict[str, float] | None = None) -> Iterator[None]:
    """Log the start and the end of a stage, and add its seconds to `timings`."""
    log.info("%s: started", name, extra={"stage": name, "event": "start"})
    began = time.perf_counter()
    yield
    seconds = time.perf_counter() - began
    if timings is not None:
        timings[name] = timings.get(name, 0.0) + seconds
    log.info(
        "%s: done in %.1f s",
        name,
        seconds,
        extra={"stage": name, "event": "end", "seconds": seconds},
    )

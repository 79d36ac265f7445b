"""From the files that users have to a store of views. See docs/ingest.md."""

from typing import Any

from mvmc_dask.ingestion.options import IngestOptions, Source

__all__ = ["IngestOptions", "Source", "ingest", "source_paths"]


def __getattr__(name: str) -> Any:
    # Imported on first use, since `mvmc --help` reads the options and nothing else.
    if name in ("ingest", "source_paths"):
        from mvmc_dask.ingestion import run

        return getattr(run, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Several different clusterings of the same samples from several views, on Dask."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `mvmc --help` does not wait for Dask and scikit-learn.
_HOMES = {
    "MVMC": "estimators",
    "MVMCC": "estimators",
    "InputError": "errors",
    "evaluate": "metrics",
    "ingest": "ingestion",
    "open_result": "result",
    "open_views": "store",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]

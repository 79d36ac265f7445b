"""The Dataset of views, Zarr in and out, and publishing whole outputs. See docs/formats.md."""

from mvmc_dask.store.appending import ColumnWriter, ViewWriter
from mvmc_dask.store.blocks import from_row_blocks, is_sparse, stack_rows, take_rows
from mvmc_dask.store.contract import annotations, check_name, feature_names, sample_ids
from mvmc_dask.store.fingerprints import fingerprint
from mvmc_dask.store.groups import open_group, stored_kind
from mvmc_dask.store.locations import (
    Location,
    absolute_url,
    copy_access,
    filesystem,
    is_local,
    redact,
)
from mvmc_dask.store.locks import acquire_lock, locked
from mvmc_dask.store.publish import (
    Version,
    check_parents,
    check_target,
    list_versions,
    publishing,
    restore,
)
from mvmc_dask.store.stores import describe_store, write_store, write_views
from mvmc_dask.store.views import open_views
from mvmc_dask.store.writing import as_text, create_array, open_for_writing, write_dataset

__all__ = [
    "ColumnWriter",
    "Location",
    "Version",
    "ViewWriter",
    "absolute_url",
    "acquire_lock",
    "annotations",
    "as_text",
    "check_name",
    "check_parents",
    "check_target",
    "copy_access",
    "create_array",
    "describe_store",
    "feature_names",
    "filesystem",
    "fingerprint",
    "from_row_blocks",
    "is_local",
    "is_sparse",
    "list_versions",
    "locked",
    "open_for_writing",
    "open_group",
    "open_views",
    "publishing",
    "redact",
    "restore",
    "sample_ids",
    "stack_rows",
    "stored_kind",
    "take_rows",
    "write_dataset",
    "write_store",
    "write_views",
]

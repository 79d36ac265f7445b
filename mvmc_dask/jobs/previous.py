"""What a job takes over from its last result."""

from typing import Any

from mvmc_dask.errors import InputError
from mvmc_dask.jobs.job import Job
from mvmc_dask.jobs.manifest import Manifest
from mvmc_dask.progress import log
from mvmc_dask.result import Result, open_result
from mvmc_dask.store import list_versions


def last_result(path: str) -> tuple[Result | None, bool]:
    """The newest version that is whole, and whether that is the published one."""
    versions = list_versions(path)
    if not any(version.current for version in versions):  # deleting a result starts afresh
        return None, False
    for version in versions:
        try:
            return open_result(version.url), version.current
        except InputError as error:
            log.warning("%s This run goes on without it.", error)
    return None, False


def features_of(result: Result) -> dict[str, list[str]]:
    return {
        view: [str(column) for column in range(names)] if isinstance(names, int) else names
        for view, names in result.features.items()
    }


def carried_scaling(job: Job, previous: Result, views: list[str]) -> dict[str, Any]:
    """The last result's choices, except for the views whose setting the user has edited."""
    last = Manifest.of(previous)
    asked = _by_view(job.model.scaling, views)
    asked_before = _by_view(last.job["model"].get("scaling") if last else None, views)
    return {
        view: previous.scaling.get(view, asked[view])
        if asked[view] == asked_before[view]
        else asked[view]
        for view in views
    } | {view: choice for view, choice in asked.items() if view not in views}


def _by_view(scaling: Any, views: list[str]) -> dict[str, Any]:
    if isinstance(scaling, dict):
        return dict.fromkeys(views) | scaling
    return dict.fromkeys(views, scaling)

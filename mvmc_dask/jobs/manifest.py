"""The account of a run: what went in, what came out, and by which keys a rerun skips stages."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from mvmc_dask import __version__
from mvmc_dask.engine.inputs import digest
from mvmc_dask.jobs.job import Job
from mvmc_dask.jobs.secrets import without_secrets
from mvmc_dask.result import Result

_LIBRARIES = ("dask", "distributed", "numpy", "scikit-learn", "scipy", "xarray", "zarr")


def stage_key(*inputs: Any) -> str:
    """Equal only for the same inputs and settings, under the same version of this package."""
    return digest(__version__, *inputs)


def _versions() -> dict[str, str]:
    ours = {"mvmc_dask": __version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in _LIBRARIES}


class Manifest(BaseModel):
    """A result holds the manifest of the run that published it."""

    format_version: Literal[1] = 1
    status: Literal["published", "unchanged", "rejected", "failed"] = "unchanged"
    error: str | None = None
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str] = Field(default_factory=_versions)
    job: dict[str, Any]
    inputs: dict[str, str] = {}  # the fingerprint of each source and of the store
    keys: dict[str, str] = {}
    skipped: list[str] = []
    timings: dict[str, float] = {}
    n_samples: int | None = None
    settings: dict[str, Any] = {}  # of the fit, with the defaults filled in
    scaling: dict[str, Any] = {}
    notes: list[str] = []
    movement: dict[str, Any] | None = None

    @classmethod
    def start(cls, job: Job) -> Self:
        shell_lines = {"cluster": {"slurm_prologue", "slurm_directives"}}  # these may export keys
        return cls(job=job.model_dump(mode="json", exclude_unset=True, exclude=shell_lines))

    @classmethod
    def of(cls, result: Result | None) -> Self | None:
        """None for a result that was saved from Python rather than by a job."""
        stored = result.attrs.get("manifest") if result else None
        return cls.model_validate(stored) if stored else None

    def to_dict(self) -> dict[str, Any]:
        return without_secrets(self.model_dump(mode="json"))

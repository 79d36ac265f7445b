"""The [cluster] table of a job file."""

from typing import Annotated, Self

from dask.utils import parse_bytes
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

_LEAST_MEMORY = 256 * 10**6  # a worker takes most of this before it has any data


def _enough_memory(size: str) -> str:
    try:
        enough = parse_bytes(size) >= _LEAST_MEMORY
    except ValueError:
        enough = False
    if not enough:
        raise ValueError(f"{size!r} is not a size of 256MB or more; write it like 2GB")
    return size


class ClusterSettings(BaseModel):
    """With nothing set, the work runs on the current Dask client, or else on threads."""

    model_config = ConfigDict(extra="forbid")

    workers: int | None = Field(
        None,
        ge=1,
        le=100_000,
        examples=[4],
        description="worker processes to start here or on SLURM; with a scheduler, to wait for",
    )
    threads_per_worker: int = Field(1, ge=1, le=1024, description="of each worker started")
    memory_limit: Annotated[str, AfterValidator(_enough_memory)] | None = Field(
        None, examples=["2GB"], description="of each worker started"
    )
    scheduler: str | None = Field(
        None,
        min_length=1,
        examples=["tls://scheduler:8786"],
        description="the address of a running Dask scheduler",
    )
    scheduler_file: str | None = Field(
        None, examples=["scheduler.json"], description="or the file that such a scheduler wrote"
    )
    timeout: float = Field(
        60, gt=0, allow_inf_nan=False, description="seconds to wait for a scheduler or for workers"
    )
    tls_ca_file: str | None = Field(
        None,
        examples=["ca.pem"],
        description="the authority that signed the cluster's certificates",
    )
    tls_cert: str | None = Field(None, examples=["client.pem"], description="our certificate")
    tls_key: str | None = Field(
        None, examples=["client.key"], description="its key, unless the certificate's file holds it"
    )
    slurm: bool = Field(False, description="submit each worker as a SLURM job")
    slurm_interface: str | None = Field(
        None, examples=["ib0"], description="the network interface that joins the nodes"
    )
    slurm_queue: str | None = Field(None, examples=["batch"], description="the partition")
    slurm_account: str | None = Field(None, examples=["lab"], description="the account to charge")
    slurm_walltime: str = Field(
        "01:00:00",
        pattern=r"^(\d+-)?\d+(:\d+){0,2}$",
        description="of each worker; one that runs out is replaced",
    )
    slurm_wait: float = Field(
        3600, gt=0, allow_inf_nan=False, description="seconds to wait in the queue for a worker"
    )
    slurm_directives: list[str] = Field(
        [], examples=[["--qos=night"]], description="further #SBATCH options"
    )
    slurm_prologue: list[str] = Field(
        [], examples=[["module load python"]], description="shell lines to run before each worker"
    )

    @property
    def remote(self) -> bool:
        return bool(self.scheduler or self.scheduler_file)

    @model_validator(mode="after")
    def _one_kind_of_cluster(self) -> Self:
        changed = {
            k for k, field in type(self).model_fields.items() if getattr(self, k) != field.default
        }
        if len(kinds := sorted(changed & {"scheduler", "scheduler_file", "slurm"})) > 1:
            raise ValueError(f"{' and '.join(kinds)} exclude each other; keep one")
        if not self.slurm and (keys := sorted(key for key in changed if key.startswith("slurm_"))):
            raise ValueError(f"{keys[0]} needs slurm = true")
        if self.slurm and (
            keys := sorted({"workers", "memory_limit", "slurm_interface"} - changed)
        ):
            raise ValueError(f"slurm = true needs {' and '.join(keys)}")
        sizes = sorted(changed & {"memory_limit", "threads_per_worker"})
        if sizes and self.remote:
            raise ValueError(
                f"{sizes[0]} cannot change the workers of a running scheduler; drop it"
            )
        if sizes and not self.workers:
            raise ValueError(f"{sizes[0]} needs workers, the number of processes to start")
        if changed & {"tls_ca_file", "tls_cert", "tls_key"}:
            if not (self.tls_ca_file and self.tls_cert and self.remote):
                raise ValueError("TLS needs tls_ca_file, tls_cert, and scheduler or scheduler_file")
            if (self.scheduler or "").startswith("tcp://"):
                raise ValueError("with TLS the scheduler's address must start with tls://")
        return self

"""Whether a job's store still stands for its sources."""

import json

from mvmc_dask.errors import InputError
from mvmc_dask.ingestion import source_paths
from mvmc_dask.jobs.job import Job
from mvmc_dask.jobs.manifest import stage_key
from mvmc_dask.store import absolute_url, filesystem, fingerprint


class Sources:
    """A hidden receipt beside the store ties the sources and options to the store they gave."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.fingerprints = {
            str(path): fingerprint(path) for path in source_paths(job.sources, job.ingest)
        }
        options = job.model_dump(include={"sources", "ingest"}, exclude_unset=True)
        self.key = stage_key(self.fingerprints, options)
        folder, _, name = absolute_url(job.store).rpartition("/")
        self._fs, self._receipt = filesystem(f"{folder}/.{name}.mvmc-sources")

    def are_ingested(self) -> bool:
        try:
            return self._fs.cat_file(self._receipt) == self._statement()
        except (FileNotFoundError, InputError):  # no receipt, or no store
            return False

    def mark_ingested(self) -> None:
        self._fs.pipe_file(self._receipt, self._statement())

    def _statement(self) -> bytes:
        return json.dumps({"sources": self.key, "store": fingerprint(self.job.store)}).encode()

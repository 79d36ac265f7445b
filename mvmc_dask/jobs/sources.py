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

    def ingested_store(self) -> str | None:
        """The store's fingerprint, if it is what these sources gave."""
        try:
            receipt, store = self._fs.cat_file(self._receipt), fingerprint(self.job.store)
        except FileNotFoundError, NotADirectoryError, InputError:  # no receipt, or no store
            return None
        return store if receipt == self._statement(store) else None

    def mark_ingested(self) -> str:
        store = fingerprint(self.job.store)
        self._fs.pipe_file(self._receipt, self._statement(store))
        return store

    def _statement(self, store: str) -> bytes:
        return json.dumps({"sources": self.key, "store": store}).encode()

"""Ingest, fit, evaluate, publish, export and report, from one job description.

    from mvmc_dask.pipeline import load_job, run_job

    outcome = run_job(load_job("job.toml"))

A stage whose inputs and settings are unchanged is skipped, and a stopped job resumes.
"""

import json
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvmc_dask.clusters import check_cluster, connect
from mvmc_dask.engine.inputs import digest
from mvmc_dask.engine.scratch import clear_work_dir
from mvmc_dask.errors import BusyError
from mvmc_dask.exports.files import OutputFile
from mvmc_dask.exports.labels import check_table_path, export_feature_labels, export_labels
from mvmc_dask.ingestion import ingest
from mvmc_dask.jobs import RejectedError, guards
from mvmc_dask.jobs.job import Job
from mvmc_dask.jobs.loading import load_job
from mvmc_dask.jobs.manifest import Manifest, stage_key
from mvmc_dask.jobs.numbering import renumbered
from mvmc_dask.jobs.previous import carried_scaling, features_of, last_result
from mvmc_dask.jobs.sources import Sources
from mvmc_dask.metrics import Evaluation, evaluate
from mvmc_dask.progress import log, stage
from mvmc_dask.result import Result, open_result
from mvmc_dask.store import (
    absolute_url,
    annotations,
    check_target,
    feature_names,
    fingerprint,
    is_local,
    list_versions,
    locked,
    open_views,
    publishing,
)

__all__ = ["Job", "Outcome", "load_job", "plan_job", "run_job"]


@dataclass(frozen=True)
class Outcome:
    result: Result  # as published
    evaluation: Evaluation | None
    manifest: Manifest  # of this run


def run_job(job: Job, *, accept_changes: bool = False) -> Outcome:
    """Bring a job's outputs up to date.

    It runs on the job's cluster; if that names none, on the current Dask client, or on threads.
    `accept_changes` lifts the guards of `job.recurring` for this run, and fits with new scalings.
    """
    job.check_places()
    with locked(job.outputs.result):
        _check_outputs(job)
        for path in job.outputs.files:
            OutputFile(path).remove_drafts()
        run = _Run(job, accept_changes)
        try:
            with run.cleanup:
                outcome = run.all_stages()
        except BaseException as error:
            with suppress(Exception):  # the first error is the one to report
                run.fail(error)
            raise
        clear_work_dir(work_dir_of(job))
        run.write_manifest()
        return outcome


def plan_job(job: Job) -> str:
    """Check a job, and say what it would read and need. Writes no store and no output."""
    job.check_places()
    _check_outputs(job)
    if job.sources and not Sources(job).ingested_store():
        check_cluster(job.cluster)
        summary = ingest(job.store, job.sources, job.ingest, dry_run=True)
        return f"{summary.to_text()}\n\nThe fit can be planned once the store is written."
    with connect(job.cluster):
        plan = job.model.estimator(work_dir=work_dir_of(job)).plan(job.store, given=job.model.given)
    plan.refuse_if_too_large()
    return plan.to_text()


def work_dir_of(job: Job) -> str:
    """A folder for this result alone, so that the result's lock covers it too."""
    result = absolute_url(job.outputs.result)
    if job.work_dir is None:
        return f"{result}.work"
    return f"{absolute_url(job.work_dir)}/{result.rpartition('/')[2]}-{digest(result)[:8]}"


def _check_outputs(job: Job) -> None:
    check_target(job.outputs.result, "result")
    for path in job.outputs.files:
        if path in job.outputs.tables:
            check_table_path(path)
        else:
            OutputFile(path).check()


class _Run:
    def __init__(self, job: Job, accept_changes: bool) -> None:
        self.job, self.accept_changes = job, accept_changes
        self.manifest = Manifest.start(job)
        self.evaluation: Evaluation | None = None
        self.cleanup = ExitStack()
        self._connected = False

    def all_stages(self) -> Outcome:
        job, manifest = self.job, self.manifest
        store = self._ingest() if job.sources else fingerprint(job.store)
        manifest.keys["store"] = manifest.inputs[job.store] = store
        carried = job.recurring.model_dump(include={"stable_numbers", "carry_scaling"})
        manifest.keys["fit"] = stage_key(store, job.model.model_dump(), carried)
        manifest.keys["evaluate"] = stage_key(manifest.keys["fit"], job.evaluation.model_dump())

        previous, is_published = last_result(job.outputs.result)
        last = Manifest.of(previous)
        same = {name for name, key in manifest.keys.items() if last and last.keys.get(name) == key}
        if previous and last and is_published and "fit" in same and not self.accept_changes:
            self._skip("fit")
            result, manifest.movement = previous, last.movement
        else:
            result = self._fit(previous, same_rows="store" in same)
        manifest.n_samples = result.dataset.sizes["sample"]
        manifest.settings, manifest.scaling = result.settings, result.scaling
        manifest.notes = result.notes

        unchanged = result is previous and "evaluate" in same
        if job.evaluation.enabled:
            self.evaluation = self._evaluate(result, unchanged)
            guards.check_thresholds(job.thresholds, self.evaluation)
        if not unchanged:
            result = self._publish(result)
        self._export(result)
        return Outcome(result, self.evaluation, manifest)

    def _ingest(self) -> str:
        """Return the fingerprint of the store that our sources gave; another job may replace it."""
        job, sources = self.job, Sources(self.job)
        self.manifest.inputs |= sources.fingerprints
        if store := sources.ingested_store():
            self._skip("ingest")
            return store
        check_cluster(job.cluster)
        with locked(job.store):
            with stage("ingest", self.manifest.timings):
                summary = ingest(job.store, job.sources, job.ingest)
            log.info("%s", summary.to_text())
            if Sources(job).key != sources.key:
                raise BusyError("A source changed while it was read. Run again when it is whole.")
            return sources.mark_ingested()

    def _fit(self, previous: Result | None, same_rows: bool) -> Result:
        job, rules = self.job, self.job.recurring
        views = open_views(job.store, block_bytes=2**60)  # only for its names and sizes
        names, n_samples = [str(name) for name in views.data_vars], views.sizes["sample"]
        guards.check_known_names(job.thresholds, annotations(views))
        for path in job.outputs.labels:
            check_table_path(path, n_samples)
        options: dict[str, Any] = {"work_dir": work_dir_of(job)}
        if previous and not self.accept_changes:
            features = {name: feature_names(views, name).tolist() for name in names}
            last_n = previous.dataset.sizes["sample"]
            guards.check_data(rules, n_samples, features, last_n, features_of(previous))
            if rules.carry_scaling and not (job.model.preset or previous.settings["preset"]):
                options["scaling"] = carried_scaling(job, previous, names)

        self._connect()
        model = job.model.estimator(**options)
        result = model.fit(job.store, given=job.model.given, reuse=previous).result_
        result.keep_scratch()
        self.manifest.timings |= result.timings
        if previous and rules.stable_numbers:
            with stage("renumber", self.manifest.timings):
                result, self.manifest.movement = renumbered(
                    result, previous, job.store, same_rows=same_rows, kinds=job.model.kinds(names)
                )
            if not self.accept_changes:
                guards.check_movement(rules, self.manifest.movement)
        return result

    def _evaluate(self, result: Result, unchanged: bool) -> Evaluation:
        guards.check_known_names(self.job.thresholds, annotations(result.dataset))
        if unchanged:
            self._skip("evaluate")
            return Evaluation.from_dict(result.attrs["evaluation"])
        self._connect()
        with stage("evaluate", self.manifest.timings):
            return evaluate(result, support=self.job.evaluation.support, seed=self.job.model.seed)

    def _publish(self, result: Result) -> Result:
        job = self.job
        self._connect()
        result.attrs = {"manifest": self.manifest.to_dict() | {"status": "published"}}
        if self.evaluation:
            result.attrs["evaluation"] = self.evaluation.to_dict()
        with (
            stage("publish", self.manifest.timings),
            publishing(job.outputs.result, "result", keep=job.outputs.keep) as staging,
        ):
            result.write(staging)
            if fingerprint(job.store) != self.manifest.keys["store"]:
                raise BusyError(f"{job.store} changed during the fit. Run again when it is whole.")
        self.manifest.status = "published"
        return open_result(job.outputs.result)

    def _export(self, result: Result) -> None:
        outputs = self.job.outputs
        key = stage_key(list_versions(outputs.result)[0].id)
        stale = [path for path in outputs.tables if OutputFile(path).made_from() != key]
        if stale:
            with stage("export", self.manifest.timings):
                for path in stale:
                    write = export_labels if path in outputs.labels else export_feature_labels
                    write(result, path, made_from=key)
        elif outputs.tables:
            self._skip("export")
        if outputs.report and OutputFile(outputs.report).made_from() == key:
            self._skip("report")
        elif outputs.report:
            from mvmc_dask.report import write_report  # Matplotlib is slow to import

            self._connect()
            with stage("report", self.manifest.timings):
                write_report(result, outputs.report, self.job.store, made_from=key)

    def _connect(self) -> None:
        """Only a stage with work to do asks for the cluster."""
        if not self._connected:
            self.cleanup.enter_context(connect(self.job.cluster))
            self._connected = True

    def _skip(self, name: str) -> None:
        self.manifest.skipped.append(name)
        log.info("%s: unchanged, skipped", name, extra={"stage": name, "event": "skip"})

    def fail(self, error: BaseException) -> None:
        rejected = isinstance(error, RejectedError)
        self.manifest.status = "rejected" if rejected else "failed"
        self.manifest.error = str(error) or type(error).__name__
        if rejected:  # or each rejected night would leave its checkpoints behind
            clear_work_dir(work_dir_of(self.job))
        elif is_local(folder := work_dir_of(self.job)):
            with suppress(OSError):  # only if there is nothing to resume from
                Path(folder).rmdir()
        self.write_manifest()

    def write_manifest(self) -> None:
        if path := self.job.outputs.manifest:
            account = self.manifest.to_dict()
            account["evaluation"] = self.evaluation.to_dict() if self.evaluation else None
            with OutputFile(path).writing() as draft:
                draft.write_text(json.dumps(account, indent=2) + "\n", encoding="utf-8")

"""One fit, from checked inputs to a Result."""

from dataclasses import asdict

from threadpoolctl import threadpool_limits

from mvmc_dask import __version__
from mvmc_dask.clusters import check_workers
from mvmc_dask.engine.groundwork import Given, Stages
from mvmc_dask.engine.inputs import Inputs, digest
from mvmc_dask.engine.planning import Plan, plan
from mvmc_dask.engine.printed import solve_printed
from mvmc_dask.engine.scratch import Scratch
from mvmc_dask.engine.solving import solve
from mvmc_dask.progress import log, stage
from mvmc_dask.result import Model, Result, result_dataset
from mvmc_dask.store import redact
from mvmc_dask.tasks import current_client


def fit(inputs: Inputs, earlier: Result | None = None) -> Result:
    """Fit, or resume a fit. `earlier` lends its basis and graph if they still apply."""
    given = Given.of(inputs)
    key = None
    if inputs.work_dir is not None and inputs.store_fingerprint is not None:
        key = digest(
            __version__, inputs.store_fingerprint, given.checksums, asdict(inputs.settings)
        )
    scratch = Scratch.create(inputs.work_dir, key)
    if not scratch.resumable:
        scratch.remove_when_unused()
    try:
        plan(inputs, given.width, scratch.bytes_used()).refuse_if_too_large()
        if client := current_client():
            readable = [inputs.source] if inputs.source else []
            check_workers(client, readable=readable, writable=[scratch.url])
        # Dask's threads are the parallelism. BLAS threads under them would only compete.
        with threadpool_limits(1):
            result = _fit(Stages(inputs, given, scratch, {}), earlier)
    except BaseException as error:
        if isinstance(error, ValueError) or not scratch.resumable:
            scratch.discard()  # bad input leaves nothing to resume
        scratch.keep()
        raise
    scratch.remove_when_unused()
    return result


def plan_fit(inputs: Inputs) -> Plan:
    return plan(inputs, Given.of(inputs).width)


def _fit(stages: Stages, earlier: Result | None) -> Result:
    inputs = stages.inputs
    groundwork = stages.lay(earlier)
    blocks = stages.blocks(groundwork)
    with stage("sweeps", stages.timings):
        solved = (solve_printed if inputs.settings.preset else solve)(inputs, groundwork, blocks)
    solution, tables = solved.solution, solved.tables | blocks.graph
    if not solution.settled and not inputs.settings.preset:
        log.warning("J was still falling after %d sweeps; raise max_iter", len(solution.objective))
    arrays = {name: blocks.in_input_order(table) for name, table in tables.items()}
    source = inputs.source and redact(inputs.source)
    model = Model(inputs.settings, groundwork, solution, source, stages.timings, solved.residual)
    return Result(result_dataset(arrays, model, inputs.dataset), model, scratch=stages.scratch)

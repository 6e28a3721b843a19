"""Run the job from this process, in the home's instance, so that the run shows in the UI like any other."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dagster as dg
from dagster._core.definitions.reconstruct import ReconstructableRepository

from fingerprint_dag.pipeline.distributed.environment import require_team, team_folder, uses_workers
from fingerprint_dag.pipeline.instance import fail_dead_runs, open_instance
from fingerprint_dag.pipeline.job import ALL_PARTITIONS, JOB_NAME
from fingerprint_dag.pipeline.repository import build_definitions
from fingerprint_dag.pipeline.resource import ERROR_KIND, RESOURCE, settings_resource, standing_settings
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import HOME_VARIABLE, Home

INTERRUPTS = (KeyboardInterrupt.__name__, dg.DagsterExecutionInterruptedError.__name__)


@dataclass(frozen=True)
class StepFailure:
    step: str | None  # the asset's name
    message: str
    kind: str | None  # the class of an error meant for users


def execute(run: Run, overrides: Mapping[str, Any], assets: Sequence[str]) -> list[StepFailure]:
    """Materialize these assets, and return what went wrong. Needs the home's lock.

    Ctrl-C is raised again once Dagster has noted it.
    """
    standing_settings(run.home, overrides)
    os.environ[HOME_VARIABLE] = str(run.home.root)
    start = partial(_on_workers, run.home) if uses_workers() else partial(_in_process, run)
    result = start(
        run_config={
            "resources": {RESOURCE: {"config": dict(overrides)}},
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        },
        asset_selection=[dg.AssetKey(name) for name in assets],
        tags=ALL_PARTITIONS,
        raise_on_error=False,
    )
    if any(map(_is_interrupt, result.all_events)):
        raise KeyboardInterrupt
    failures = [_failure(event, result.run_id) for event in result.get_step_failure_events()]
    if not result.success and not failures:
        failures = [StepFailure(None, _run_failure(result.get_run_failure_event()), None)]
    return failures


def _in_process(run: Run, **request: Any) -> dg.ExecuteInProcessResult:
    job = build_definitions(settings_resource(lambda _context: run)).resolve_job_def(JOB_NAME)
    with open_instance(run.home) as instance:
        fail_dead_runs(instance, run.home)
        return job.execute_in_process(instance=instance, **request)


def _on_workers(home: Home, **request: Any) -> dg.JobExecutionResult:
    require_team()
    from fingerprint_dag.pipeline.distributed.broker import celery_app, check_redis
    from fingerprint_dag.pipeline.distributed.instance import open_team_instance

    with celery_app(Settings()) as app:
        check_redis(app)
    # Workers import from the working directory that is named here, so it must be one that they have too.
    code = ReconstructableRepository.for_module("fingerprint_dag.definitions", "defs", str(team_folder(home)))
    with open_team_instance(home) as instance:
        fail_dead_runs(instance, home)
        return dg.execute_job(code.get_reconstructable_job(JOB_NAME), instance, **request)


def _is_interrupt(event: dg.DagsterEvent) -> bool:
    error = getattr(event.event_specific_data, "error", None)
    return error is not None and error.cls_name in INTERRUPTS


def _run_failure(event: dg.DagsterEvent) -> str:
    error = event.job_failure_data.error
    return f"{event.message} {error.message if error else ''}".strip()


def _failure(event: dg.DagsterEvent, run_id: str) -> StepFailure:
    data, step = event.step_failure_data, str(event.step_key).partition(".")[0]
    if data.user_failure_data and ERROR_KIND in data.user_failure_data.metadata:
        return StepFailure(
            step,
            data.user_failure_data.description or "",
            str(data.user_failure_data.metadata[ERROR_KIND].value),
        )
    error = data.error and (data.error.cause or data.error)
    cause = error.message.strip() if error else "no reason given"
    return StepFailure(step, f"{step} failed: {cause}\nDagster's run {run_id[:8]} has the details.", None)

"""The runs of the command line. They start in this process, and show in the UI like any other."""

import errno
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import dagster as dg

from fingerprint_dag.engine.run import Run
from fingerprint_dag.errors import FingerprintError, UsageError, describe, unless_database_fails
from fingerprint_dag.pipeline.distributed.environment import require_team, uses_workers
from fingerprint_dag.pipeline.event_log import event_log_kept_open
from fingerprint_dag.pipeline.instance import (
    ALL_PARTITIONS,
    COMMAND_LINE_TAG,
    FINAL_TAG,
    JOB_NAME,
    fail_dead_runs,
    open_instance,
)
from fingerprint_dag.pipeline.repository import local_definitions
from fingerprint_dag.pipeline.session import ERROR_KIND, KEPT_OUT, RESOURCE, standing_settings
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import HOME_VARIABLE, Home

INTERRUPTS = (KeyboardInterrupt.__name__, dg.DagsterExecutionInterruptedError.__name__)


@dataclass(frozen=True)
class StepFailure:
    step: str | None  # the asset's name
    message: str
    kind: str | None  # the class of an error meant for users


class RunFailedError(FingerprintError):
    def __init__(self, failures: Sequence[StepFailure]) -> None:
        super().__init__("\n".join(dict.fromkeys(failure.message for failure in failures)))
        self.failures = failures


def execute(run: Run, overrides: Mapping[str, Any], assets: Sequence[str] | None) -> None:
    """Materialize these assets, or all, in the home's Dagster instance. Needs the home's lock."""
    standing_settings(run.home, overrides)
    os.environ[HOME_VARIABLE] = str(run.home.root)
    if uses_workers():
        require_team()
        from fingerprint_dag.pipeline.distributed.broker import celery_app, check_redis
        from fingerprint_dag.pipeline.distributed.executor import job_for_workers
        from fingerprint_dag.pipeline.distributed.instance import open_team_instance

        with celery_app(Settings()) as app:
            check_redis(app)
        job, instance_of = job_for_workers(run.home), open_team_instance
    else:
        try:
            job, instance_of = local_definitions(run.graph, run.settings, run).resolve_job_def(JOB_NAME), open_instance
        except dg.DagsterError as error:
            raise UsageError(f"Dagster cannot load the extensions' assets: {error}") from None
    with unless_database_fails(run.home.dagster, "Dagster's history of runs"), instance_of(run.home) as instance:
        fail_dead_runs(instance, run.home)
        _launch(run.home, job, instance, assets, overrides)


def _launch(
    home: Home, job: Any, instance: dg.DagsterInstance, assets: Sequence[str] | None, overrides: Mapping[str, Any]
) -> None:
    """A reconstructable job goes to workers. Ctrl-C is raised again once Dagster has noted it."""
    request: dict[str, Any] = {
        "instance": instance,
        "run_config": {
            "resources": {RESOURCE: {"config": dict(overrides)}},
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        },
        "asset_selection": assets and [dg.AssetKey(name) for name in assets],
        "tags": ALL_PARTITIONS | {COMMAND_LINE_TAG: "true"},
        "raise_on_error": False,
    }
    result: dg.ExecuteInProcessResult | dg.JobExecutionResult
    if isinstance(job, dg.JobDefinition):
        with event_log_kept_open(instance, run_id := str(uuid4())):
            result = job.execute_in_process(**request, run_id=run_id)
    else:
        result = dg.execute_job(job, **request)
    errors = [error for event in result.all_events if (error := getattr(event.event_specific_data, "error", None))]
    if any(error.cls_name in INTERRUPTS for error in errors):
        instance.add_run_tags(result.run_id, {FINAL_TAG: "true"})
        raise KeyboardInterrupt
    if not result.success:
        failures = [_failure(home, event, result.run_id) for event in result.get_step_failure_events()]
        raise RunFailedError(failures or [StepFailure(None, _cause(errors[-1] if errors else None), None)])


def _cause(error: Any) -> str:
    return (error.cause or error).message.strip().removeprefix(f"{dg.Failure.__module__}.Failure: ") if error else ""


def _failure(home: Home, event: dg.DagsterEvent, run_id: str) -> StepFailure:
    data, step = event.step_failure_data, str(event.step_key).partition(".")[0]
    if (meant := data.user_failure_data) and ERROR_KIND in meant.metadata:
        _, is_kept_out, file = (message := meant.description or "").partition(KEPT_OUT)
        message = (home.root / file).read_text(encoding="utf-8") if is_kept_out else message
        return StepFailure(step, message, str(meant.metadata[ERROR_KIND].value))
    if (full := os.strerror(errno.ENOSPC)) in _cause(data.error):  # Polars reports it as an error of its own
        return StepFailure(step, describe(OSError(errno.ENOSPC, full)), None)
    return StepFailure(step, f"{step} failed: {_cause(data.error)}\nDagster's run {run_id[:8]} has the details.", None)

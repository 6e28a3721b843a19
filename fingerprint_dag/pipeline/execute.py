"""Run the job in this process, in the home's instance, so that the run shows in the UI like any other."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from fingerprint_dag.pipeline.instance import fail_dead_runs, open_instance
from fingerprint_dag.pipeline.job import ALL_PARTITIONS, JOB_NAME
from fingerprint_dag.pipeline.repository import build_definitions
from fingerprint_dag.pipeline.resource import ERROR_KIND, RESOURCE
from fingerprint_dag.store.home import HOME_VARIABLE, Home


@dataclass(frozen=True)
class StepFailure:
    step: str | None
    message: str
    kind: str | None  # the class of an error meant for users


def execute(home: Home, overrides: Mapping[str, Any], assets: Sequence[str]) -> list[StepFailure]:
    """Materialize these assets, and return what went wrong."""
    os.environ[HOME_VARIABLE] = str(home.root)
    job = build_definitions().resolve_job_def(JOB_NAME)
    with open_instance(home) as instance:
        fail_dead_runs(instance, home)
        result = job.execute_in_process(
            run_config={
                "resources": {RESOURCE: {"config": dict(overrides)}},
                "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            },
            instance=instance,
            asset_selection=[dg.AssetKey(name) for name in assets],
            tags=ALL_PARTITIONS,
            raise_on_error=False,
        )
    failures = [_failure(event, result.run_id) for event in result.get_step_failure_events()]
    if not result.success and not failures:
        failures = [StepFailure(None, result.get_run_failure_event().message or "The run failed.", None)]
    return failures


def _failure(event: dg.DagsterEvent, run_id: str) -> StepFailure:
    data = event.step_failure_data
    if data.user_failure_data and ERROR_KIND in data.user_failure_data.metadata:
        return StepFailure(
            event.step_key,
            data.user_failure_data.description or "",
            str(data.user_failure_data.metadata[ERROR_KIND].value),
        )
    error = data.error and (data.error.cause or data.error)
    cause = error.message.strip() if error else "no reason given"
    return StepFailure(
        event.step_key, f"{event.step_key} failed: {cause}\nDagster's run {run_id[:8]} has the details.", None
    )

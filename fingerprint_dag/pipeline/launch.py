"""Start a run of the job from this process and wait for it, so that it shows in the UI like any other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import dagster as dg

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.pipeline.event_log import event_log_kept_open
from fingerprint_dag.pipeline.job import ALL_PARTITIONS
from fingerprint_dag.pipeline.session import ERROR_KIND, FINAL_TAG, RESOURCE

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


def launch(job: Any, instance: dg.DagsterInstance, assets: Sequence[str] | None, overrides: Mapping[str, Any]) -> None:
    """Materialize these assets, or all. A reconstructable job goes to workers.

    Ctrl-C is raised again once Dagster has noted it.
    """
    request: dict[str, Any] = {
        "instance": instance,
        "run_config": {
            "resources": {RESOURCE: {"config": dict(overrides)}},
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        },
        "asset_selection": assets and [dg.AssetKey(name) for name in assets],
        "tags": ALL_PARTITIONS,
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
        failures = [_failure(event, result.run_id) for event in result.get_step_failure_events()]
        raise RunFailedError(failures or [StepFailure(None, _cause(errors[-1] if errors else None), None)])


def _cause(error: Any) -> str:
    return (error.cause or error).message.strip().removeprefix(f"{dg.Failure.__module__}.Failure: ") if error else ""


def _failure(event: dg.DagsterEvent, run_id: str) -> StepFailure:
    data, step = event.step_failure_data, str(event.step_key).partition(".")[0]
    if (meant := data.user_failure_data) and ERROR_KIND in meant.metadata:
        return StepFailure(step, meant.description or "", str(meant.metadata[ERROR_KIND].value))
    return StepFailure(step, f"{step} failed: {_cause(data.error)}\nDagster's run {run_id[:8]} has the details.", None)

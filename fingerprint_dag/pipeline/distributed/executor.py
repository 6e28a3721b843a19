"""dagster-celery's executor, holding the home's lock for the run and outliving whatever happens to a worker."""

import logging
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg
from celery import Celery
from celery.exceptions import TaskRevokedError
from celery.result import AsyncResult

# Private: the public executor cannot be wrapped to hold the home's lock, and looks for finished steps once a second.
from dagster_celery import core_execution_loop

# Private: that loop needs this class of executor, and takes the function that sends a step.
from dagster_celery.executor import CeleryExecutor, _submit_task

from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.models.names import is_network
from fingerprint_dag.pipeline.distributed import broker
from fingerprint_dag.pipeline.distributed.environment import team_folder
from fingerprint_dag.pipeline.distributed.folder import RunFolder, end_runs
from fingerprint_dag.pipeline.distributed.shared_run import SharedRun
from fingerprint_dag.pipeline.session import RESOURCE, as_failure, holding_home, launched_run
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home

POLL_S = 0.03  # between looks for finished steps: a run is a chain of twenty
PAUSE_S = 0.01  # more for each unfinished step, so that a long queue is not polled at full speed

log = logging.getLogger(__name__)
warnings.filterwarnings("ignore", "Task name .* is already registered")  # it is, anew for every step


@dataclass
class SentStep:
    """A Celery result that always ends. dagster-celery waits for ever on one that raises, or is revoked unreceived."""

    result: AsyncResult
    step: str
    revoked: bool = False

    def revoke(self) -> None:
        self.revoked = True  # workers drop the steps of a run that has ended

    def ready(self) -> bool:
        if not (self.revoked or self.result.ready()):
            time.sleep(PAUSE_S)
            return False
        if self.revoked or self.result.successful():
            return True
        # An asset's own failure comes back as an event. This is the worker's, and ends the run.
        if isinstance(error := self.result.result, FingerprintError):
            raise error
        raise FingerprintError(f"A worker could not run {self.step}: {error!r}. The worker's log has the details.")

    def get(self) -> list[str]:
        """The step's events."""
        if self.revoked:
            raise TaskRevokedError
        events = self.result.get()
        self.result.forget()
        return events


def _send(app: Celery, context: Any, step: Any, *rest: Any) -> SentStep:
    return SentStep(_submit_task(app, context, step, *rest), step.key)


def job_for_workers(home: Home) -> Any:
    # Workers import from the working directory that is named here, so it must be one that they have too.
    folder = str(team_folder(home))
    return dg.build_reconstructable_job(
        "fingerprint_dag.definitions", "whole_job", reconstructor_working_directory=folder
    )


class TeamExecutor(CeleryExecutor):
    def __init__(self) -> None:
        super().__init__(CeleryExecutor.for_cli().retries, **broker.celery_arguments(Settings()))

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        core_execution_loop.TICK_SECONDS = POLL_S  # type: ignore[assignment]
        instance, dagster_run = plan_context.instance, plan_context.dagster_run
        overrides = plan_context.run_config.get("resources", {}).get(RESOURCE, {}).get("config", {})
        run = launched_run(dagster_run, overrides)
        with run.home.exclusively():
            end_runs(run.home)
            with holding_home(run, instance, dagster_run), as_failure():
                with RunFolder(run.home, dagster_run.run_id).opened():
                    _choose_queues(execution_plan, SharedRun(run.home, dagster_run, overrides))
                    for event in core_execution_loop.core_celery_execution_loop(plan_context, execution_plan, _send):
                        if event.is_step_success and ".list_" not in str(event.step_key):
                            log.info("Finished %s", event.step_key)
                        yield event
                end_runs(run.home)  # not after an interrupt, when a step may still be running


def training_steps(graph: Graph) -> set[str]:
    return {*filter(is_network, graph.in_group("classifiers")), "cross_site"}


def _choose_queues(plan: Any, run: SharedRun) -> None:
    """Send the training steps to their queue, and say if any step will have to wait for a worker."""
    settings, queues = run.settings, {broker.DEFAULT_QUEUE}
    for key in plan.step_keys_to_execute:
        plan.get_step_by_key(key).tags.pop("dagster/priority", None)  # Celery has no use for it, and would warn
    # A step also makes what it needs, if that is neither selected nor current.
    behind = {name for name, reason in run.graph.status(run.home, settings).items() if reason}
    unselected = training_steps(run.graph).intersection(behind).difference(plan.step_keys_to_execute)
    for key in set(run.graph).intersection(plan.step_keys_to_execute):
        if key not in training_steps(run.graph) and unselected.isdisjoint(run.graph.with_upstream([key])):
            continue
        # Tagged here and not in the definitions, so that the run's own settings decide.
        queues.add(queue := settings.training_queue or broker.DEFAULT_QUEUE)
        plan.get_step_by_key(key).tags["dagster-celery/queue"] = queue
    with broker.celery_app(settings) as app:
        broker.check_redis(app)
        for queue in sorted(queues):
            if not broker.has_worker(app, queue):
                log.warning("No worker takes the queue %s yet. Its steps wait until one does.", queue)


@dg.executor(name="workers", requirements=dg.multiple_process_executor_requirements())
def team_executor(context: dg.InitExecutorContext) -> TeamExecutor:
    """Each step on a Celery worker. Redis' address is not run config, which would be stored with the run."""
    return TeamExecutor()

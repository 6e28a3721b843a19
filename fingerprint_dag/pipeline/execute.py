"""The runs of the command line."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from fingerprint_dag.errors import UsageError, unless_database_fails
from fingerprint_dag.pipeline.distributed.environment import require_team, uses_workers
from fingerprint_dag.pipeline.instance import fail_dead_runs, open_instance
from fingerprint_dag.pipeline.job import JOB_NAME
from fingerprint_dag.pipeline.launch import launch
from fingerprint_dag.pipeline.repository import local_definitions
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.pipeline.session import standing_settings
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import HOME_VARIABLE
from fingerprint_dag.store.results import Results


def execute(run: Run, overrides: Mapping[str, Any], assets: Sequence[str] | None) -> None:
    """Materialize and publish these assets, or all, in the home's Dagster instance. Needs the home's lock."""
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
        job, instance_of = _job(run, publish=True), open_instance
    with unless_database_fails(run.home.dagster, "Dagster's history of runs"), instance_of(run.home) as instance:
        fail_dead_runs(instance, run.home)
        launch(job, instance, assets, overrides)


def make_unpublished(run: Run, assets: Sequence[str]) -> Results:
    """Make these assets and all that they need, in this process. Needs the home's lock.

    The home's tables and Dagster's history stay as they are, and the pieces are shared with its runs.
    """
    with dg.DagsterInstance.ephemeral() as instance:
        launch(_job(run, publish=False), instance, run.graph.with_upstream(assets), {})
    return run.results


def _job(run: Run, publish: bool) -> Any:
    try:
        return local_definitions(run.graph, run.settings, run, publish).resolve_job_def(JOB_NAME)
    except dg.DagsterError as error:
        raise UsageError(f"Dagster cannot load the extensions' assets: {error}") from None

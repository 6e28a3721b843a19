"""The home's Dagster instance, which the command line and the UI share."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import dagster as dg
import yaml

from fingerprint_dag.store.files import replace_text
from fingerprint_dag.store.home import Home

# A run that has started takes the home's lock well within this time.
START_UP_S = 60
ACTIVE = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
ACTIVE += [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.CANCELING]


def open_instance(home: Home) -> dg.DagsterInstance:
    if not (config := home.dagster / "dagster.yaml").exists():
        replace_text(config, Path(__file__).with_name("dagster.yaml").read_text())
    # Dagster looks for its settings by a glob, so in a folder named "study [2]" it would miss them and send telemetry.
    return dg.DagsterInstance.local_temp(str(home.dagster), overrides=yaml.safe_load(config.read_bytes()))


@contextmanager
def keep_databases_open(home: Home) -> Iterator[None]:
    """Dagster reopens SQLite for every event, and closing the last connection to a file forces a checkpoint."""
    with ExitStack() as stack:
        recent = sorted(home.dagster.glob("history/**/*.db"), key=lambda file: file.stat().st_mtime)[-4:]
        for database in recent:
            stack.enter_context(closing(sqlite3.connect(database, timeout=30))).execute("PRAGMA schema_version")
        yield


def fail_dead_runs(instance: dg.DagsterInstance, home: Home) -> list[dg.DagsterRun]:
    """Mark the runs that were killed as failed, and return those that may still be alive."""
    records = instance.get_run_records(dg.RunsFilter(statuses=ACTIVE))
    busy = bool(records) and home.busy()
    alive = []
    for record in records:
        queued = record.dagster_run.status == dg.DagsterRunStatus.QUEUED  # it has no process yet to lose
        if busy or queued or time.time() - record.update_timestamp.timestamp() < START_UP_S:
            alive.append(record.dagster_run)
        else:
            instance.report_run_failed(record.dagster_run, "Its process is gone. The next run resumes its work.")
    return alive

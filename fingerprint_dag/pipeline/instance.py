"""The home's Dagster instance, which the command line and the UI share, and how our runs are marked in it."""

import atexit
import shutil
import time
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import dagster as dg

from fingerprint_dag.atomic import replace_text
from fingerprint_dag.behaviour.segments import PARTITIONS
from fingerprint_dag.runtime import creating_databases
from fingerprint_dag.store.home import Home

JOB_NAME = "profile_drivers"
# With these tags, one run covers every partition, whether the sensor, the command line or the job's page starts it.
ALL_PARTITIONS = {
    "dagster/asset_partition_range_start": "0",
    "dagster/asset_partition_range_end": str(PARTITIONS - 1),
}
OURS_TAG = "fingerprint/home"  # the run takes the home's lock, and counts towards `kept_history`
STATE_TAG = "fingerprint/state"
UNATTENDED_TAG = "fingerprint/unattended"
COMMAND_LINE_TAG = "fingerprint/command_line"
FINAL_TAG = "fingerprint/final"  # the data was at fault or a person stopped it, so the sensor does not try again

# A run that has started takes the home's lock well within this time.
START_UP_S = 60
ACTIVE = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
ACTIVE += [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.CANCELING]


@cache
def dagster_folder(home: Home) -> Path:
    """The home's DAGSTER_HOME, or a link to it: Dagster puts the path into globs and database URLs as it is."""
    if not set("?%*[#") & set(str(home.dagster)):
        return home.dagster
    atexit.register(shutil.rmtree, folder := mkdtemp(), ignore_errors=True)
    (link := Path(folder, "dagster")).symlink_to(home.dagster)
    return link


def open_instance(home: Home) -> dg.DagsterInstance:
    if not (config := home.dagster / "dagster.yaml").exists():
        replace_text(config, Path(__file__).with_name("dagster.yaml").read_text())
    with nullcontext() if (home.dagster / "history").exists() else creating_databases(home.dagster):
        return dg.DagsterInstance.from_config(str(dagster_folder(home)))


def fail_dead_runs(instance: dg.DagsterInstance, home: Home) -> list[dg.DagsterRun]:
    """Mark the home's runs that were killed as failed, and return those that may still be alive.

    Only they hold the home's lock, so nothing can be said of the runs of a user's other jobs.
    """
    active = instance.get_run_records(dg.RunsFilter(statuses=ACTIVE))
    records = [each for each in active if OURS_TAG in each.dagster_run.tags or each.dagster_run.job_name == JOB_NAME]
    busy = bool(records) and home.busy()
    alive = []
    for record in records:
        queued = record.dagster_run.status == dg.DagsterRunStatus.QUEUED  # it has no process yet to lose
        if busy or queued or time.time() - record.update_timestamp.timestamp() < START_UP_S:
            alive.append(record.dagster_run)
        else:
            instance.report_run_failed(record.dagster_run, "Its process is gone. The next run resumes its work.")
    return alive


def drop_old_runs(instance: dg.DagsterInstance, kept: int) -> None:
    """Of ours. A run stays for as long as it holds an asset's last materialization."""
    if old := instance.get_run_ids(dg.RunsFilter(tags={OURS_TAG: "true"}))[kept:]:
        lasts = instance.get_latest_materialization_events(instance.get_asset_keys()).values()
        for run_id in set(old).difference(event.run_id for event in lasts if event):
            instance.delete_run(run_id)


def drop_history(instance: dg.DagsterInstance) -> None:
    """Every run and tick, since a user's assets may show our rows too. Sensors and schedules stay on or off."""
    instance.wipe()
    for state in instance.all_instigator_state():
        instance.purge_ticks(state.instigator_origin_id, state.selector_id, time.time())

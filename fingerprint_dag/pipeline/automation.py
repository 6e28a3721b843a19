"""The sensor and the schedule. Both start a run only when something has changed, or the tables are unfinished."""

import dagster as dg

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.pipeline.instance import fail_dead_runs
from fingerprint_dag.pipeline.job import ALL_PARTITIONS, job
from fingerprint_dag.pipeline.planning import deciding_values, is_settling, note_stamps, same_inputs
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.pipeline.session import (
    FINAL_TAG,
    OURS_TAG,
    STATE_TAG,
    UNATTENDED_TAG,
    standing_overrides,
    standing_settings,
    state_of,
)
from fingerprint_dag.pipeline.status import reconcile
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Stamp, list_inputs, stamp_of
from fingerprint_dag.store.manifest import latest_publication, read_manifest
from fingerprint_dag.store.pieces import digest

SENSOR_INTERVAL_S = 5
ATTEMPTS = 3  # at one state of the inputs, so that a run that is killed for memory is not started for ever


def next_run(instance: dg.DagsterInstance) -> dg.RunRequest | dg.SkipReason:
    try:
        home = Home.find().create()
        run = Run(home, home.settings(), [standing_overrides()])
        settle_s, stamps = standing_settings(home).settle_s, list_inputs(home)
        if fail_dead_runs(instance, home) or home.busy() or _is_backfilling(instance):
            return dg.SkipReason("A run is in progress.")
        with home.exclusively():
            reconcile(instance, read_manifest(home), run.graph)  # after a run that was killed
        ratings = {file.name: stamp_of(file) for file in home.ratings_files(run.settings)}
        if settling := [name for name, stamp in (stamps | ratings).items() if is_settling(stamp, settle_s)]:
            return dg.SkipReason(f"Waiting for {settling[0]} to stop changing.")
        if not _is_due(run, stamps):
            return dg.SkipReason("Nothing has changed." if stamps else f"Waiting for files in {home.landing}.")
        state = state_of(run)
    except FingerprintError as error:
        return dg.SkipReason(str(error))

    recent = instance.get_runs(dg.RunsFilter(tags={OURS_TAG: "true"}), limit=ATTEMPTS)
    if recent and (last := recent[0]).tags.get(STATE_TAG) == state:
        failures = [each for each in recent if each.tags.get(STATE_TAG) == state and not each.is_success]
        if last.status == dg.DagsterRunStatus.CANCELED or FINAL_TAG in last.tags or len(failures) == ATTEMPTS:
            return dg.SkipReason(f"Run {last.run_id[:8]} did not finish, and nothing has changed since.")
        if last.is_success and UNATTENDED_TAG in last.tags and latest_publication(home):
            return dg.SkipReason("The code has changed since Dagster loaded it. Reload the definitions.")
    return dg.RunRequest(tags={**ALL_PARTITIONS, OURS_TAG: "true", UNATTENDED_TAG: "true", STATE_TAG: state})


def _is_backfilling(instance: dg.DagsterInstance) -> bool:
    """From the asset graph, "Materialize all" is a backfill: three runs with pauses between them."""
    return any(each.status.name in ("REQUESTED", "CANCELING") for each in instance.get_backfills(limit=5))


def _is_due(run: Run, stamps: dict[str, Stamp]) -> bool:
    home, latest = run.home, latest_publication(run.home)
    if not stamps and not (latest and latest.plan.uses_sample):
        return bool(latest and latest.plan.sources)  # the last file has gone
    stamps = stamps or run.stamps
    if latest is None or (plan := latest.plan).home_settings != digest(run.own_settings.model_dump()):
        return True
    if any(source.problem and source.input.stamp != stamps.get(source.input.name) for source in plan.sources):
        return True  # the problem may have been that it was touched while it was read
    if (inputs := same_inputs(home, stamps, plan)) is None:
        return True
    note_stamps(home, latest, inputs)
    # What a person made with settings of their own stands, finished or not, until something else changes.
    is_own = deciding_values(plan.settings) == deciding_values(run.settings)
    return is_own and (not latest.complete or plan.code != run.graph.version(home, plan))


@dg.sensor(job=job, minimum_interval_seconds=SENSOR_INTERVAL_S, default_status=dg.DefaultSensorStatus.RUNNING)
def landing_sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    """Starts one run when input files land, change or go, once they have all stopped changing."""
    return next_run(context.instance)


def refresh_schedule(cron: str) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name="refresh_schedule",
        description="Looks for changes at set times, for homes that keep the sensor off.",
        job=job,
        cron_schedule=cron,
        execution_fn=lambda context: next_run(context.instance),
    )

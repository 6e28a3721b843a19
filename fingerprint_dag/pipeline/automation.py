"""The job, and the sensor and schedule that start it when a file, settings.toml or the code has changed."""

import dagster as dg

from fingerprint_dag.engine.planning import is_settling
from fingerprint_dag.engine.run import Run
from fingerprint_dag.pipeline.instance import (
    ALL_PARTITIONS,
    FINAL_TAG,
    JOB_NAME,
    OURS_TAG,
    STATE_TAG,
    UNATTENDED_TAG,
    fail_dead_runs,
)
from fingerprint_dag.pipeline.session import as_failure, other_stamps, standing_overrides, standing_settings, state_of
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import SAMPLE_NAME
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.plan import settings_digest
from fingerprint_dag.store.status import current_stamps

SENSOR_INTERVAL_S = 5  # the daemon looks no more often
ATTEMPTS = 3  # at one state of the inputs, so that a run that is killed for memory is not started for ever

job = dg.define_asset_job(
    JOB_NAME, description="From trajectory files to driver profiles, models and the report.", run_tags=ALL_PARTITIONS
)


def next_run(
    instance: dg.DagsterInstance, cursor: str | None = None
) -> tuple[dg.RunRequest | dg.SkipReason, str | None]:
    """What to do, and the new cursor: the state that has been dealt with. A bad setting fails the tick."""
    with as_failure():
        home = Home.find().create()
        run, settings = Run(home, home.settings(), [standing_overrides()]), standing_settings(home)
        if fail_dead_runs(instance, home) or home.busy() or _is_backfilling(instance):
            return dg.SkipReason("A run is in progress."), cursor
        stamps = current_stamps(home, manifest := read_manifest(home), settings)
        if SAMPLE_NAME in stamps and not manifest.assets:
            return dg.SkipReason(f"Waiting for files in {home.landing}."), cursor
        if any(is_settling(each, settings.settle_s) for each in (*stamps.values(), *other_stamps(run))):
            return dg.SkipReason("Waiting for a file to stop changing."), cursor

        state, recent = state_of(run, stamps), instance.get_runs(dg.RunsFilter(tags={OURS_TAG: "true"}), limit=ATTEMPTS)
        failures = [each for each in recent if each.tags.get(STATE_TAG) == state and not each.is_success]
        if failures and (last := failures[0]) is recent[0]:
            if last.status == dg.DagsterRunStatus.CANCELED or FINAL_TAG in last.tags or len(failures) == ATTEMPTS:
                return dg.SkipReason(f"Run {last.run_id[:8]} did not finish, and nothing has changed since."), state
            is_due = UNATTENDED_TAG in last.tags or state != cursor
        else:
            # After a run that failed, Dagster shows its assets as failed until another has succeeded.
            is_due = state != cursor and ((bool(recent) and not recent[0].is_success) or _has_work(run))
    if not is_due:
        return dg.SkipReason("Nothing has changed."), state
    return dg.RunRequest(tags={**ALL_PARTITIONS, OURS_TAG: "true", UNATTENDED_TAG: "true", STATE_TAG: state}), state


def _is_backfilling(instance: dg.DagsterInstance) -> bool:
    """From the asset graph, "Materialize all" is a backfill: three runs with pauses between them."""
    return any(each.status.name in ("REQUESTED", "CANCELING") for each in instance.get_backfills(limit=5))


def _has_work(run: Run) -> bool:
    """What a person made with settings of their own stands, finished or not, until something outside changes."""
    plan = read_manifest(run.home).plan_of(run.home)
    stands = plan and plan.one_off and plan.home_settings == settings_digest(run.own_settings)
    return any(reason and (reason.is_outside or not stands) for reason in run.graph.status(run.home).values())


@dg.sensor(job=job, minimum_interval_seconds=SENSOR_INTERVAL_S, default_status=dg.DefaultSensorStatus.RUNNING)
def landing_sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    """Starts one run when input files land, change or go, once they have all stopped changing."""
    decision, cursor = next_run(context.instance, context.cursor)
    context.update_cursor(cursor)
    return decision


def refresh_schedule(cron: str) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name="refresh_schedule",
        description="Looks for changes at set times, for homes that keep the sensor off.",
        job=job,
        cron_schedule=cron,
        execution_fn=lambda context: next_run(context.instance)[0],
    )

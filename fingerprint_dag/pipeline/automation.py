"""The sensor and the schedule. Both start a run only when the tables are unfinished or out of date."""

import dagster as dg

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.pipeline.instance import fail_dead_runs
from fingerprint_dag.pipeline.job import ALL_PARTITIONS, job
from fingerprint_dag.pipeline.planning import is_settling, note_stamps, same_inputs
from fingerprint_dag.pipeline.resource import REFUSED_TAG, UNATTENDED_TAG, standing_settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Stamp, list_inputs
from fingerprint_dag.store.manifest import Manifest, read_manifest
from fingerprint_dag.store.pieces import digest

STATE_TAG = "fingerprint/state"
SENSOR_INTERVAL_S = 5
ATTEMPTS = 3  # at one state of the inputs, so that a run that is killed for memory is not started for ever


def next_run(instance: dg.DagsterInstance) -> dg.RunRequest | dg.SkipReason:
    try:
        home = Home.find().create()
        settings, own = standing_settings(home), digest(home.settings().model_dump())
        stamps = list_inputs(home)
    except FingerprintError as error:
        return dg.SkipReason(str(error))
    if fail_dead_runs(instance, home) or home.busy():
        return dg.SkipReason("A run is in progress.")
    if settling := [name for name, stamp in stamps.items() if is_settling(stamp, settings.settle_s)]:
        return dg.SkipReason(f"Waiting for {settling[0]} to stop changing.")
    if _is_current(home, read_manifest(home), stamps, own):
        return dg.SkipReason("Nothing has changed." if stamps else f"Waiting for files in {home.landing}.")

    state = digest({name: stamp.model_dump() for name, stamp in stamps.items()}, own)
    recent = instance.get_runs(dg.RunsFilter(tags={UNATTENDED_TAG: "true"}), limit=ATTEMPTS)
    tried = [run for run in recent if run.tags.get(STATE_TAG) == state]
    if tried and tried[0] is recent[0] and not recent[0].is_success:
        stopped = recent[0].status == dg.DagsterRunStatus.CANCELED or REFUSED_TAG in recent[0].tags
        if stopped or len(tried) == ATTEMPTS:
            return dg.SkipReason(f"Run {recent[0].run_id[:8]} did not finish, and nothing has changed since.")
    return dg.RunRequest(tags={**ALL_PARTITIONS, UNATTENDED_TAG: "true", STATE_TAG: state})


def _is_current(home: Home, manifest: Manifest | None, stamps: dict[str, Stamp], home_settings: str) -> bool:
    if not stamps:
        return manifest is None or manifest.plan.uses_sample or not manifest.plan.sources
    if manifest is None or not manifest.complete or manifest.plan.home_settings != home_settings:
        return False
    if any(source.problem and source.input.stamp != stamps.get(source.input.name) for source in manifest.plan.sources):
        return False  # the problem may have been that it was touched while it was read
    if (inputs := same_inputs(home, stamps, manifest.plan)) is not None:
        note_stamps(home, manifest, inputs)
    return inputs is not None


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

"""Everything that Dagster loads."""

import dagster as dg

from fingerprint_dag.errors import UsageError
from fingerprint_dag.pipeline.assets import all_assets
from fingerprint_dag.pipeline.automation import landing_sensor, refresh_schedule
from fingerprint_dag.pipeline.job import job
from fingerprint_dag.pipeline.resource import RESOURCE, run_resource, standing_settings
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home


def build_definitions() -> dg.Definitions:
    try:
        settings = standing_settings(Home.find())
    except UsageError:
        settings = Settings()  # a typo in settings.toml is reported by the sensor and by runs, and leaves the UI up
    return dg.Definitions(
        assets=all_assets(),
        jobs=[job],
        sensors=[landing_sensor],
        schedules=[refresh_schedule(settings.schedule_cron)],
        resources={RESOURCE: run_resource},
        executor=dg.in_process_executor,
    )

"""Everything that Dagster loads."""

import dagster as dg

from fingerprint_dag.errors import UsageError
from fingerprint_dag.pipeline.assets import all_assets
from fingerprint_dag.pipeline.automation import landing_sensor, refresh_schedule
from fingerprint_dag.pipeline.distributed.environment import require_team, uses_workers
from fingerprint_dag.pipeline.job import job
from fingerprint_dag.pipeline.resource import RESOURCE, run_resource, standing_settings
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home


def build_definitions(local_resource: dg.ResourceDefinition = run_resource) -> dg.Definitions:
    try:
        settings = standing_settings(Home.find())
    except UsageError:
        settings = Settings()  # a typo in settings.toml is reported by the sensor and by runs, and leaves the UI up
    assets, resource, executor = (
        _for_workers() if uses_workers() else (all_assets(), local_resource, dg.in_process_executor)
    )
    return dg.Definitions(
        assets=assets,
        jobs=[job],
        sensors=[landing_sensor],
        schedules=[refresh_schedule(settings.schedule_cron)],
        resources={RESOURCE: resource},
        executor=executor,
    )


def _for_workers() -> tuple[list[dg.AssetsDefinition], dg.ResourceDefinition, dg.ExecutorDefinition]:
    require_team()
    from fingerprint_dag.pipeline.distributed.assets import distributed_assets
    from fingerprint_dag.pipeline.distributed.executor import team_executor
    from fingerprint_dag.pipeline.distributed.run import shared_run_resource

    return distributed_assets(), shared_run_resource, team_executor

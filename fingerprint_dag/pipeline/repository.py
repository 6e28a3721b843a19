"""Everything that Dagster loads."""

import logging
from collections.abc import Iterator
from contextlib import nullcontext
from types import ModuleType

import dagster as dg

from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.engine.run import Run
from fingerprint_dag.errors import UsageError
from fingerprint_dag.pipeline.automation import job, landing_sensor, refresh_schedule
from fingerprint_dag.pipeline.distributed.environment import require_team, uses_workers
from fingerprint_dag.pipeline.event_log import event_log_kept_open
from fingerprint_dag.pipeline.session import RESOURCE, holding_home, launched_run, settings_resource, standing_settings
from fingerprint_dag.pipeline.steps import IO_MANAGER, dagster_asset, home_io_manager
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home

log = logging.getLogger(__name__)


def home_definitions() -> dg.Definitions:
    """For Dagster's servers and the workers."""
    home = Home.find()
    try:
        graph = Graph.load(home, settings := standing_settings(home))
    except UsageError as error:
        if not uses_workers():
            raise
        log.warning("%s", error)  # the sensor and runs report it too, and a team's services stay up
        graph = Graph.load(home, settings := Settings())
    if not uses_workers():
        return local_definitions(graph, settings)
    require_team()
    from fingerprint_dag.pipeline.distributed.assets import distributed_asset
    from fingerprint_dag.pipeline.distributed.executor import team_executor
    from fingerprint_dag.pipeline.distributed.shared_run import shared_run

    assets = [distributed_asset(asset, graph) for asset in graph.values()]
    return _definitions(graph, settings, assets, shared_run, team_executor)


def local_definitions(graph: Graph, settings: Settings, given: Run | None = None) -> dg.Definitions:
    """Every step in the run's own process. Without a `given` run, each follows its run config."""

    def held_run(context: dg.InitResourceContext) -> Iterator[Run]:
        assert context.instance is not None
        assert context.run is not None
        run = given or launched_run(context.run, context.resource_config)
        # The command line has opened the event log already, for the events that plan its run.
        event_log = nullcontext() if given else event_log_kept_open(context.instance, context.run.run_id)
        with event_log, holding_home(run, context.instance, context.run):
            yield run

    assets = [dagster_asset(asset, graph) for asset in graph.values()]
    return _definitions(graph, settings, assets, settings_resource(held_run), dg.in_process_executor)


def _definitions(
    graph: Graph,
    settings: Settings,
    assets: list[dg.AssetsDefinition],
    run: dg.ResourceDefinition,
    executor: dg.ExecutorDefinition,
) -> dg.Definitions:
    ours = dg.Definitions(
        assets=assets,
        jobs=[job],
        sensors=[landing_sensor],
        schedules=[refresh_schedule(settings.schedule_cron)],
        resources={RESOURCE: run, IO_MANAGER: home_io_manager},
        executor=executor,
    )
    return dg.Definitions.merge(ours, *map(_of_extension, graph.extensions))


def _of_extension(module: ModuleType) -> dg.Definitions:
    own = [each for each in vars(module).values() if isinstance(each, dg.Definitions)]
    if own:
        return own[0]
    return dg.Definitions(
        dg.load_assets_from_modules([module]), asset_checks=dg.load_asset_checks_from_modules([module])
    )

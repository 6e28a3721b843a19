"""A declared asset as Dagster runs it, and the IO manager between steps."""

import warnings
from collections.abc import Iterator
from typing import Any

import dagster as dg
import polars as pl

from fingerprint_dag.behaviour.segments import PARTITIONS
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.pipeline.declaration import StoredAsset
from fingerprint_dag.pipeline.graph import Graph
from fingerprint_dag.pipeline.inputs import Stored
from fingerprint_dag.pipeline.metadata import asset_metadata, partition_metadata
from fingerprint_dag.pipeline.session import RESOURCE, Session, as_failure
from fingerprint_dag.pipeline.status import data_version
from fingerprint_dag.schema import VEHICLE_KEY

warnings.filterwarnings("ignore", "Parameter `(backfill_policy|data_version)`", dg.BetaWarning)

IO_MANAGER = "home_io_manager"
VEHICLE_PARTITIONS = dg.StaticPartitionsDefinition([str(partition) for partition in range(PARTITIONS)])
# Before a user's plain assets, so that the run's tables are published by the time that those start.
PRIORITY = {"dagster/priority": "1"}


class HomeIOManager(dg.IOManager):
    """Hands an output to the run's publication, and gives a plain asset this run's inputs, published or not."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def handle_output(self, context: dg.OutputContext, obj: Stored) -> None:
        with as_failure():
            self.session.finish(obj.name)

    def load_input(self, context: dg.InputContext) -> pl.DataFrame | list[Any]:
        run, name = self.session.run, context.asset_key.path[-1]
        with as_failure():
            if not run.graph[name].is_table:
                return run.results.all_pieces(name)
            table = run.results.table(name)
        if context.has_asset_partitions and len(context.asset_partition_keys) < PARTITIONS:
            partitions = pl.col("partition").is_in([int(key) for key in context.asset_partition_keys])
            return table.join(
                run.results.table("segments").filter(partitions), VEHICLE_KEY, "semi", maintain_order="left"
            )
        return table


@dg.io_manager(required_resource_keys={RESOURCE})
def home_io_manager(context: dg.InitResourceContext) -> HomeIOManager:
    return HomeIOManager(context.resources.settings)


def asset_options(asset: StoredAsset) -> dict[str, Any]:
    """What Dagster is told of it, in one process and on workers."""
    checks = [(name, text, True) for name, text in asset.checks.items()]
    checks += [(name, text, False) for name, text in asset.warnings.items()]
    return {
        "name": asset.name,
        "description": asset.description,
        "group_name": asset.group,
        "code_version": asset.code_version,
        "check_specs": [
            dg.AssetCheckSpec(name, asset=asset.name, description=text, blocking=blocks)
            for name, text, blocks in checks
        ],
        "partitions_def": VEHICLE_PARTITIONS if asset.partitioned else None,
        "backfill_policy": dg.BackfillPolicy.single_run(),
    }


def dagster_asset(asset: StoredAsset, graph: Graph) -> dg.AssetsDefinition:
    @dg.asset(
        **asset_options(asset),
        deps=graph.needs[asset.name],  # loaded a recording at a time, and only for what is still to make
        io_manager_key=IO_MANAGER,
        required_resource_keys={RESOURCE},
        op_tags=PRIORITY,
    )
    def step(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from materialize(context, asset)

    return step


def materialize(context: Any, asset: StoredAsset) -> Iterator[Any]:
    """Make the asset, and report it with its checks. One that fails a blocking check is not materialized."""
    run = context.resources.settings.run
    with as_failure(context):
        run.retain_pieces()
        address = run.make(asset)
        pieces, failed = run.results.all_pieces(asset.name), run.failed_checks(asset.name)
        outcomes = [dg.AssetCheckResult(check_name=name, passed=name not in failed) for name in asset.checks]
        for name in asset.warnings:
            found = next(filter(None, (piece.facts["warnings"].get(name) for piece in pieces)), None)
            severity = dg.AssetCheckSeverity.WARN
            outcomes.append(
                dg.AssetCheckResult(check_name=name, passed=not found, description=found, severity=severity)
            )
        if failed:
            yield from outcomes
            raise FingerprintError(f"{asset.name} failed its check {min(failed)}, so nothing is published.")
        metadata: dict[str, Any] = {"data": "simulated" if run.plan.simulated else "real"}
        if address:
            metadata["MLflow run"] = dg.MetadataValue.url(address)
        if not asset.partitioned:
            metadata |= asset_metadata(asset.name, pieces)
        elif context.has_partition_key or context.has_partition_key_range:
            for partition, own in partition_metadata(pieces, context.partition_keys).items():
                context.add_asset_metadata(own, partition_key=partition)
    version = dg.DataVersion(data_version(run.results.pieces[asset.name]))
    yield dg.Output(run.stored(asset.name), metadata=metadata, data_version=version)
    yield from outcomes

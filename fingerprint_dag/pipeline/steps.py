"""A declared asset as Dagster runs it. A step publishes what it reports, and nothing else writes to Dagster's log."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dagster as dg
import polars as pl

from fingerprint_dag.behaviour.segments import PARTITIONS
from fingerprint_dag.engine.assets.data import FILES_ARE_READABLE
from fingerprint_dag.engine.declaration import WAS_MADE, StoredAsset
from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.engine.run import CheckFailedError, Run, require_recordings
from fingerprint_dag.errors import InputError
from fingerprint_dag.pipeline.metadata import Metadata, asset_metadata, partition_metadata
from fingerprint_dag.pipeline.session import RESOURCE, as_failure, loggable
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.store.status import SOURCE_FILES, has_own_tables

warnings.filterwarnings("ignore", "Parameter `(backfill_policy|data_version)`", dg.BetaWarning)

IO_MANAGER = "home_io_manager"
VEHICLE_PARTITIONS = dg.StaticPartitionsDefinition([str(partition) for partition in range(PARTITIONS)])
VERSION_TAG = "dagster/data_version"
# By asset, or else by group. What users wait for comes first, and training last, led by the model that `drivers` needs.
PRIORITIES = dict.fromkeys(("speeding", "events", "driver_reference", "profiles", "scorecard"), 2)
PRIORITIES |= {"drivers": 1, "training_set": -1, "transformer": -1, "classifiers": -2, "cross_site": -2}


class HomeIOManager(dg.IOManager):
    """Gives a user's plain asset this run's tables. Steps store their own."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def handle_output(self, context: dg.OutputContext, obj: None) -> None:
        pass

    def load_input(self, context: dg.InputContext) -> pl.DataFrame | list[Any]:
        run, name, step = self.run, context.asset_key.path[-1], dg.OpExecutionContext.get()
        with as_failure():
            make_needs(step, run, [name])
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
        deps=graph.needs[asset.name],  # loaded a shard at a time, and only for what is still to make
        io_manager_key=IO_MANAGER,
        required_resource_keys={RESOURCE},
        op_tags={"dagster/priority": str(PRIORITIES.get(asset.name, PRIORITIES.get(asset.group, 0)))},
    )
    def step(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from materialize(context.op_execution_context, asset.name)

    return step


def materialize(context: dg.OpExecutionContext, name: str) -> Iterator[Any]:
    """Make and publish the step's asset, and report it with its checks."""
    run: Run = context.resources.settings
    with as_failure(context):
        make_needs(context, run, run.graph.needs[name])
        is_new = run.graph[name].partitioned and bool(_unreported(context, run, [name]))
        metadata = _made(context, run, name)
        run.publish(name)
    if run.graph[name].partitioned:
        for partition in context.partition_keys:
            context.get_step_execution_context().add_asset_metadata(metadata.pop(partition), partition_key=partition)
        if is_new and metadata:  # work is stored by shard, so one partition cannot change without the others
            _report(context, run, name, metadata)
    yield dg.Output(None, metadata=metadata.get(None), data_version=dg.DataVersion(_data_version(run, name)))
    yield from (dg.AssetCheckResult(**outcome) for outcome in _outcomes(run, name))


def make_needs(context: dg.OpExecutionContext, run: Run, needs: Sequence[str]) -> None:
    """A run may select any assets. What they need, and is not current, is made by the step that needs it."""
    with blaming_files(context, run, SOURCE_FILES):
        run.prepare()
    for name in (behind := _unreported(context, run, run.graph.with_upstream(needs))):
        with run.home.lock(f"asset {name}"):  # on workers, several steps may need it
            if _unreported(context, run, [name]):
                metadata = _made(context, run, name)
                run.publish(name)
                _report(context, run, name, metadata)
                _report_checks(context, name, _outcomes(run, name))
    if behind:
        # Private: Dagster notes the versions of a step's inputs before it starts, and has no call to renew them.
        context.get_step_execution_context().fetch_external_input_asset_version_info()


def _unreported(context: dg.OpExecutionContext, run: Run, names: Sequence[str]) -> list[str]:
    """Those that the home does not hold as this run would make them, or that Dagster does not know it to."""
    if not (names := [name for name in names if name not in run.published]):
        return []
    manifest = read_manifest(run.home)
    lasts = context.instance.get_latest_materialization_events([dg.AssetKey(name) for name in names])

    def is_current(name: str) -> bool:
        last = lasts.get(dg.AssetKey(name))
        if not (last and (last.tags or {}).get(VERSION_TAG) == _data_version(run, name)):
            return False
        return last.run_id == context.run_id or (run.is_published(name, manifest) and not run.missing(name))

    return [name for name in names if not is_current(name)]


def _made(context: dg.OpExecutionContext, run: Run, name: str) -> dict[str | None, Metadata]:
    """Make the asset, and return its metadata by partition. If that fails, its checks say why."""
    try:
        with blaming_files(context, run, name):
            address = run.make(name)
            if name == SOURCE_FILES and not has_own_tables(run.home, read_manifest(run.home)):
                require_recordings(run.results)  # otherwise the files that were removed leave every table
    except CheckFailedError:
        _report_checks(context, name, _outcomes(run, name))
        raise
    common: Metadata = {"data": "simulated" if run.plan.simulated else "real"}
    common |= {"MLflow run": dg.MetadataValue.url(address)} if address else {}
    if run.graph[name].partitioned:
        return {partition: common | own for partition, own in partition_metadata(run.results, name).items()}
    return {None: common | asset_metadata(run.results, name)}


@contextmanager
def blaming_files(context: dg.OpExecutionContext, run: Run, asset: str) -> Iterator[None]:
    """Where reading or cleaning refuses the inputs, their check gives the reason."""
    try:
        yield
    except InputError as error:
        if asset in (SOURCE_FILES, "trajectories"):
            _report_checks(context, SOURCE_FILES, [_warning(run, FILES_ARE_READABLE, str(error))])
        raise


def _data_version(run: Run, name: str) -> str:
    return f"pieces-{digest(run.results.pieces[name])}"


def _report(context: dg.OpExecutionContext, run: Run, name: str, metadata: dict[str | None, Metadata]) -> None:
    """Report what the step made beside its output, with the tags by which Dagster tells what it was made from."""
    tags = {VERSION_TAG: _data_version(run, name), "dagster/code_version": run.graph[name].code_version}
    for need in run.graph.needs[name]:
        [last] = context.instance.fetch_materializations(dg.AssetKey(need), limit=1).records
        tags[f"dagster/input_data_version/{need}"] = _data_version(run, need)
        tags[f"dagster/input_event_pointer/{need}"] = str(last.storage_id)
    for partition, own in metadata.items():
        context.log_event(dg.AssetMaterialization(name, metadata=own, partition=partition, tags=tags))


def _report_checks(context: dg.OpExecutionContext, name: str, outcomes: Iterable[dict[str, Any]]) -> None:
    for outcome in outcomes:
        context.log_event(dg.AssetCheckEvaluation(asset_key=dg.AssetKey(name), **outcome))  # type: ignore[arg-type]


def _outcomes(run: Run, name: str) -> Iterator[dict[str, Any]]:
    asset, facts = run.graph[name], [run.home.pieces[piece].facts for piece in run.results.pieces[name]]
    for check in asset.checks:
        yield {"check_name": check, "passed": all(each["checks"].get(check, True) for each in facts)}
    for check in asset.warnings:
        yield _warning(run, check, next(filter(None, (each["warnings"].get(check) for each in facts)), None))


def _warning(run: Run, check: str, reason: str | None) -> dict[str, Any]:
    reason = reason and (reason if check == WAS_MADE else loggable(reason, run, check))
    outcome = {"check_name": check, "passed": not reason, "severity": dg.AssetCheckSeverity.WARN}
    return outcome | ({"description": reason, "metadata": {"reason": reason}} if reason else {})

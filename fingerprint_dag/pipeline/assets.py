"""One software-defined asset for each artifact in the catalogue."""

import warnings
from collections.abc import Iterator

import dagster as dg

from fingerprint_dag.behaviour.segments import PARTITIONS
from fingerprint_dag.pipeline.catalogue import (
    ARTIFACTS,
    CHECK_DESCRIPTIONS,
    SOURCE_FILES,
    Artifact,
    dependencies,
    stages_of,
)
from fingerprint_dag.pipeline.metadata import asset_metadata, partition_metadata, source_metadata
from fingerprint_dag.pipeline.resource import RESOURCE, as_failure
from fingerprint_dag.pipeline.run import Run

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)

VEHICLE_PARTITIONS = dg.StaticPartitionsDefinition([str(partition) for partition in range(PARTITIONS)])
READABLE = dg.AssetCheckSpec(
    "files_are_readable", asset=SOURCE_FILES, description="Every file in landing/ can be read. The others go through."
)


def source_files_result(run: Run) -> dg.MaterializeResult[None]:
    problems = {source.input.name: source.problem for source in run.plan.sources if source.problem}
    check = dg.AssetCheckResult(
        check_name=READABLE.name,
        passed=not problems,
        description=" ".join(problems.values()) or None,
        metadata={"unreadable": dg.MetadataValue.json(problems)},
    )
    return dg.MaterializeResult(metadata=source_metadata(run), check_results=[check])


@dg.asset(
    name=SOURCE_FILES,
    group_name="data",
    check_specs=[READABLE],
    required_resource_keys={RESOURCE},
    backfill_policy=dg.BackfillPolicy.single_run(),
)
def source_files(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
    """The files in landing/ and the paths given to `fingerprint run`, each parsed once."""
    with as_failure(context):
        result = source_files_result(context.resources.settings)
    yield result


def check_specs(artifact: Artifact) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=artifact.name, description=CHECK_DESCRIPTIONS[name], blocking=True)
        for name in artifact.checks
    ]


def materialize(context: dg.AssetExecutionContext, artifact: Artifact) -> dg.MaterializeResult[None]:
    """Make what is missing of the artifact, and publish the run's tables if it was the last."""
    run: Run = context.resources.settings
    first, *rest = artifact.stages
    with as_failure(context):
        run.make_stage(first)
        checks = run.checks(first)
        if sound := all(checks.values()):
            for stage in rest:
                run.make_stage(stage)
            run.publish_when_done(stages_of(key.path[-1] for key in context.job_def.asset_layer.selected_asset_keys))
        if sound and artifact.partitioned and (context.has_partition_key or context.has_partition_key_range):
            for partition, metadata in partition_metadata(run, artifact.name, context.partition_keys).items():
                context.add_asset_metadata(metadata, partition_key=partition)
        return dg.MaterializeResult(
            metadata=asset_metadata(run, artifact) if sound else {},
            check_results=[dg.AssetCheckResult(check_name=name, passed=checks[name]) for name in artifact.checks],
        )


def _asset(artifact: Artifact) -> dg.AssetsDefinition:
    @dg.asset(
        name=artifact.name,
        group_name=artifact.group,
        description=artifact.description,
        deps=dependencies(artifact),
        check_specs=check_specs(artifact),
        partitions_def=VEHICLE_PARTITIONS if artifact.partitioned else None,
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={RESOURCE},
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        yield materialize(context, artifact)

    return asset


def all_assets() -> list[dg.AssetsDefinition]:
    return [source_files, *map(_asset, ARTIFACTS)]

"""The same assets for workers. Those that work file by file or recording by recording become graphs that fan out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

import dagster as dg

from fingerprint_dag.errors import InputError
from fingerprint_dag.pipeline.assets import READABLE, all_assets, check_specs, materialize, source_files_result
from fingerprint_dag.pipeline.catalogue import BY_NAME, SOURCE_FILES, dependencies, stages_of
from fingerprint_dag.pipeline.distributed.run import SharedRun
from fingerprint_dag.pipeline.planning import known_sources, source_of
from fingerprint_dag.pipeline.resource import RESOURCE, as_failure
from fingerprint_dag.store.plan import STAGES, with_upstream

Context = dg.OpExecutionContext


def distributed_assets() -> list[dg.AssetsDefinition]:
    plain = {asset.key.path[-1]: asset for asset in all_assets()}
    source_files = _fanned_out(
        plain[SOURCE_FILES], [], [READABLE], _unparsed_files, _parse_file, lambda c: source_files_result(_run(c))
    )
    by_recording = {name: _by_recording(plain[name]) for name in ("trajectories", "drivers")}
    return list((plain | {SOURCE_FILES: source_files} | by_recording).values())


def _run(context: Context) -> SharedRun:
    return context.resources.settings


def _unparsed_files(context: Context) -> Iterable[int]:
    run = _run(context)
    return [index for index, name in enumerate(sorted(run.stamps)) if not run.is_parsed(name)]


def _parse_file(context: Context, index: int) -> None:
    run = _run(context)
    # The plan decides what an unreadable file means. The slice is empty if a re-execution finds fewer files.
    with suppress(InputError):
        for name in sorted(run.stamps)[index : index + 1]:
            source_of(run.home, run.input(name), run.settings, known_sources(run.home).get(name))


def stages_in_one_step(first: str, selected: Iterable[str]) -> list[str]:
    """This stage, and the later selected ones that need nothing but the same recording: a step costs more than they."""
    chain = [first]
    for stage in with_upstream(stages_of(selected)):
        needs = STAGES[stage].needs
        if STAGES[stage].per_recording and needs and set(needs) <= set(chain):
            chain.append(stage)
    return chain


def _by_recording(plain: dg.AssetsDefinition) -> dg.AssetsDefinition:
    artifact = BY_NAME[plain.key.path[-1]]
    (first,) = artifact.stages

    def chain(context: Context) -> list[str]:
        return stages_in_one_step(first, (key.path[-1] for key in context.job_def.asset_layer.selected_asset_keys))

    def unfinished(context: Context) -> Iterable[int]:
        run = _run(context)
        indices = set(run.missing(first))
        for stage in chain(context)[1:]:
            indices.update(index for index, name in enumerate(run.plan.pieces[stage]) if not run.home.pieces.has(name))
        return sorted(indices)

    return _fanned_out(
        plain,
        dependencies(artifact),
        check_specs(artifact),
        unfinished,
        lambda context, index: _run(context).make_recording(chain(context), index),
        lambda context: materialize(cast(dg.AssetExecutionContext, context), artifact),
    )


def _fanned_out(
    plain: dg.AssetsDefinition,
    upstream: Sequence[str],
    checks: Sequence[dg.AssetCheckSpec],
    missing: Callable[[Context], Iterable[int]],
    make: Callable[[Context, int], None],
    finish: Callable[[Context], dg.MaterializeResult[None]],
) -> dg.AssetsDefinition:
    """The asset as a graph: list what is missing, make each part in a step of its own, then report on the whole."""
    name, spec = plain.key.path[-1], plain.get_asset_spec()
    outputs = ["result", *(check.get_python_identifier() for check in checks)]

    # Nothing passes between steps but the order: the default IO manager would pickle it, and refuses partition ranges.
    @dg.op(
        name=f"list_{name}",
        ins={each: dg.In(dg.Nothing) for each in upstream},
        out=dg.DynamicOut(dg.Nothing),
        required_resource_keys={RESOURCE},
    )
    def list_parts(context: Context) -> Iterator[Any]:
        with as_failure(context):
            indices = missing(context)
        for index in indices:
            yield dg.DynamicOutput(None, str(index))

    @dg.op(
        name=f"make_{name}",
        ins={"listed": dg.In(dg.Nothing)},
        out=dg.Out(dg.Nothing),
        required_resource_keys={RESOURCE},
    )
    def make_part(context: Context) -> None:
        with as_failure(context):
            make(context, int(str(context.get_mapping_key())))

    @dg.op(
        name=f"finish_{name}",
        ins={"parts": dg.In(dg.Nothing)},
        out={output: dg.Out(dg.Nothing) for output in outputs},
        required_resource_keys={RESOURCE},
    )
    def finish_whole(context: Context) -> Iterator[Any]:
        with as_failure(context):
            result = finish(context)
        yield result

    @dg.graph_asset(
        name=name,
        group_name=spec.group_name,
        description=spec.description,
        ins={each: dg.AssetIn(dagster_type=dg.Nothing) for each in upstream},
        check_specs=checks,
        backfill_policy=plain.backfill_policy,
    )
    def asset(**inputs: Any) -> dict[str, Any]:
        return dict(zip(outputs, finish_whole(list_parts(**inputs).map(make_part).collect()), strict=True))

    return asset

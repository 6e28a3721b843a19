"""The same assets for workers. Those that work file by file or shard by shard become graphs that fan out."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import dagster as dg

from fingerprint_dag.engine.declaration import StoredAsset
from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.pipeline.distributed.shared_run import SharedRun
from fingerprint_dag.pipeline.session import RESOURCE, as_failure
from fingerprint_dag.pipeline.steps import (
    IO_MANAGER,
    asset_options,
    blaming_files,
    dagster_asset,
    make_needs,
    materialize,
)
from fingerprint_dag.store.status import SOURCE_FILES

log = logging.getLogger(__name__)


def distributed_asset(asset: StoredAsset, graph: Graph) -> dg.AssetsDefinition:
    if asset.name == SOURCE_FILES:
        return _fanned_out(asset, graph, lambda run, _: range(len(run.batches)), lambda run, _, index: run.batch(index))
    if asset.is_sharded and not all(graph[need].is_sharded for need in graph.needs[asset.name]):
        return _fanned_out(asset, graph, _unfinished_shards, make_shard)
    return dagster_asset(asset, graph)


def assets_in_one_step(graph: Graph, first: str, selected: Collection[str]) -> list[str]:
    """This asset, and the later selected ones that need nothing but the same shard: a step costs more than they."""
    chain = [first]
    for name, asset in graph.items():
        if name in selected and asset.is_sharded and graph.needs[name] and set(graph.needs[name]) <= set(chain):
            chain.append(name)
    return chain


def _unfinished_shards(run: SharedRun, first: str) -> Iterable[int]:
    return sorted({index for name in assets_in_one_step(run.graph, first, run.selected) for index in run.missing(name)})


def make_shard(run: SharedRun, first: str, index: int) -> None:
    """Make one shard's pieces in turn, as far as they are sound. Each asset's own step reports on them."""
    if index >= len(run.prepare().plan.shard_starts):  # a re-execution has found fewer recordings
        return
    for name in assets_in_one_step(run.graph, first, run.selected):
        try:
            run.make_piece(run.graph[name], index)
        except Exception as error:
            if name == first:
                raise
            log.debug("Leaving %s to its own step, after this error: %s", name, error)
            return
        if not all(run.home.pieces[run.results.pieces[name][index]].facts["checks"].values()):
            return


def _fanned_out(
    asset: StoredAsset,
    graph: Graph,
    missing: Callable[[SharedRun, str], Iterable[int]],
    make: Callable[[SharedRun, str, int], object],
) -> dg.AssetsDefinition:
    """The asset as a graph: list what is missing, make each part in a step of its own, then report on the whole."""
    name, needs, options = asset.name, graph.needs[asset.name], asset_options(asset)
    outputs = {"result": dg.Out(io_manager_key=IO_MANAGER)}
    outputs |= {check.get_python_identifier(): dg.Out(dg.Nothing) for check in options["check_specs"]}

    # Nothing passes between these steps but the order.
    @dg.op(
        name=f"list_{name}",
        ins={need: dg.In(dg.Nothing) for need in needs},
        out=dg.DynamicOut(dg.Nothing),
        required_resource_keys={RESOURCE},
    )
    def list_parts(context: dg.OpExecutionContext) -> Iterator[Any]:
        with as_failure(context):
            if needs:
                make_needs(context, context.resources.settings, needs)
            indices = missing(context.resources.settings, name)
        for index in indices:
            yield dg.DynamicOutput(None, str(index))

    @dg.op(
        name=f"make_{name}",
        ins={"listed": dg.In(dg.Nothing)},
        out=dg.Out(dg.Nothing),
        required_resource_keys={RESOURCE},
    )
    def make_part(context: dg.OpExecutionContext) -> None:
        with as_failure(context), blaming_files(context, context.resources.settings, name):
            make(context.resources.settings, name, int(str(context.get_mapping_key())))

    @dg.op(name=f"finish_{name}", ins={"parts": dg.In(dg.Nothing)}, out=outputs, required_resource_keys={RESOURCE})
    def finish_whole(context: dg.OpExecutionContext) -> Iterator[Any]:
        yield from materialize(context, name)

    @dg.graph_asset(**options, ins={need: dg.AssetIn(dagster_type=dg.Nothing) for need in needs})
    def whole(**inputs: Any) -> Any:
        finished = finish_whole(list_parts(**inputs).map(make_part).collect())
        return dict(zip(outputs, finished, strict=True)) if len(outputs) > 1 else finished

    return whole

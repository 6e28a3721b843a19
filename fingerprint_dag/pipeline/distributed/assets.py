"""The same assets for workers. Those that work file by file or recording by recording become graphs that fan out."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

import dagster as dg

from fingerprint_dag.errors import InputError
from fingerprint_dag.pipeline.declaration import SOURCE_FILES, StoredAsset
from fingerprint_dag.pipeline.distributed.run import SharedSession
from fingerprint_dag.pipeline.graph import Graph
from fingerprint_dag.pipeline.planning import known_sources, source_of
from fingerprint_dag.pipeline.session import RESOURCE, as_failure
from fingerprint_dag.pipeline.steps import IO_MANAGER, asset_options, dagster_asset, materialize

log = logging.getLogger(__name__)


def distributed_asset(asset: StoredAsset, graph: Graph) -> dg.AssetsDefinition:
    if asset.name == SOURCE_FILES:
        return _fanned_out(asset, graph, _unparsed_files, _parse_file)
    if asset.per_recording and not all(graph[need].per_recording for need in graph.needs[asset.name]):
        return _fanned_out(asset, graph, _unfinished_recordings, make_recording)
    return dagster_asset(asset, graph)


def _unparsed_files(session: SharedSession, _: str) -> Iterable[int]:
    return [index for index, name in enumerate(sorted(session.run.stamps)) if not session.run.is_parsed(name)]


def _parse_file(session: SharedSession, _: str, index: int) -> None:
    run = session.run
    # The plan decides what an unreadable file means. The slice is empty if a re-execution finds fewer files.
    with suppress(InputError):
        for name in sorted(run.stamps)[index : index + 1]:
            source_of(run.home, run.input(name), run.settings, known_sources(run.home).get(name))


def assets_in_one_step(graph: Graph, first: str, selected: Collection[str]) -> list[str]:
    """This asset, and the later selected ones that need nothing but the same recording: a step costs more than they."""
    chain = [first]
    for name, asset in graph.items():
        if name in selected and asset.per_recording and graph.needs[name] and set(graph.needs[name]) <= set(chain):
            chain.append(name)
    return chain


def _unfinished_recordings(session: SharedSession, first: str) -> Iterable[int]:
    chain = assets_in_one_step(session.run.graph, first, session.selected)
    return sorted({index for name in chain for index in session.run.missing(name)})


def make_recording(session: SharedSession, first: str, index: int) -> None:
    """Make one recording's pieces in turn, as far as they are sound. Each asset's own step reports on them."""
    run = session.run
    if index not in run.results.indices:  # a re-execution has found fewer recordings
        return
    for name in assets_in_one_step(run.graph, first, session.selected):
        try:
            run.make_piece(run.graph[name], index)
        except Exception as error:
            if name == first:
                raise
            log.debug("Leaving %s to its own step, after this error: %s", name, error)
            return
        if not all(run.results.piece(name, index).facts["checks"].values()):
            return


def _fanned_out(
    asset: StoredAsset,
    graph: Graph,
    missing: Callable[[SharedSession, str], Iterable[int]],
    make: Callable[[SharedSession, str, int], None],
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
        with as_failure(context):
            make(context.resources.settings, name, int(str(context.get_mapping_key())))

    @dg.op(name=f"finish_{name}", ins={"parts": dg.In(dg.Nothing)}, out=outputs, required_resource_keys={RESOURCE})
    def finish_whole(context: dg.OpExecutionContext) -> Iterator[Any]:
        yield from materialize(context, asset)

    @dg.graph_asset(**options, ins={need: dg.AssetIn(dagster_type=dg.Nothing) for need in needs})
    def whole(**inputs: Any) -> Any:
        finished = finish_whole(list_parts(**inputs).map(make_part).collect())
        return dict(zip(outputs, finished, strict=True)) if len(outputs) > 1 else finished

    return whole

"""From the files that are there to a plan, and whether the published tables already follow it."""

import os
import time
from collections.abc import Collection, Sequence
from importlib.metadata import version

from fingerprint_dag.errors import InputError, RefusedContentError
from fingerprint_dag.settings import Settings, result_values
from fingerprint_dag.sources.files import content_digest
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import SAMPLE_NAME, Input, Stamp, identify, list_inputs, path_of, stamp_of
from fingerprint_dag.store.manifest import Manifest, finished_stages, publish, read_manifest
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.store.plan import ParsedInput, Plan, source_piece
from fingerprint_dag.store.sources import parse, source_files, truth_files
from fingerprint_dag.tracking.location import server_for, store_identity
from fingerprint_dag.trajectories.recordings import plan_recordings


def current_stamps(home: Home, manifest: Manifest | None, paths: Sequence[str] | None = None) -> dict[str, Stamp]:
    """The home's inputs, or the sample if it has never had any."""
    stamps = list_inputs(home, paths)
    if not stamps and (manifest is None or manifest.plan.uses_sample):
        return {SAMPLE_NAME: stamp_of(path_of(home, SAMPLE_NAME))}
    return stamps


def known_sources(home: Home) -> dict[str, ParsedInput]:
    """The sources of the published tables, by name."""
    manifest = read_manifest(home)
    return {source.input.name: source for source in manifest.plan.sources} if manifest else {}


def known_inputs(home: Home) -> list[Input]:
    return [source.input for source in known_sources(home).values()]


def settled_stamps(home: Home, settle_s: float) -> dict[str, Stamp]:
    """The current stamps. A file changed in the last `settle_s` counts as it was published, if at all."""
    known, stamps = known_sources(home), current_stamps(home, read_manifest(home))
    for name in [name for name, stamp in stamps.items() if is_settling(stamp, settle_s)]:
        del stamps[name]
        if name in known:
            stamps[name] = known[name].input.stamp
    return stamps


def is_settling(stamp: Stamp, settle_s: float) -> bool:
    return any(0 <= time.time() - changed / 1e9 < settle_s for changed in stamp.changed_ns)


def make_plan(home: Home, settings: Settings, own: Settings, inputs: Sequence[Input]) -> Plan:
    """Parse the files that have not been parsed, and find the recordings in them. `own` is settings.toml alone."""
    known = known_sources(home)
    sources = [source_of(home, file, settings, known.get(file.name)) for file in inputs]
    files = source_files(home, sources)
    found = plan_recordings(files)
    real = [recording for recording in found if not recording.simulated]
    recordings = real if real and not settings.pool_simulated else found
    uses_sample = any(file.name == SAMPLE_NAME for file in inputs)
    return Plan(
        version=version("fingerprint-dag"),
        settings=settings.model_copy(update={"mlflow_uri": None}),  # it may hold a password
        home_settings=digest(own.model_dump()),
        one_off=_for_promotion(settings) != _for_promotion(own),
        sources=sources,
        recordings=recordings,
        simulated_left_out=len(found) - len(recordings),
        truth=sorted(map(content_digest, truth_files(home, files))),
        tracking_store=store_identity(home, server_for(settings, uses_sample)),
    )


def _for_promotion(settings: Settings) -> tuple[object, ...]:
    return result_values(settings), settings.pool_simulated, settings.promotion_margin


def source_of(home: Home, file: Input, settings: Settings, last: ParsedInput | None) -> ParsedInput:
    """The parsed file. One in landing/ that cannot be read keeps the rows that it had in `last`."""
    reading = digest(version("fingerprint-dag"), source_piece(file, settings))
    if last and last.refused == reading:
        problem, lasting = last.problem, True
    else:
        try:
            return parse(home, file, settings)
        except InputError as error:
            if not file.landed:
                raise
            problem = str(error).replace(f"{home.root}{os.sep}", "")  # so that it holds wherever the home is
            lasting = isinstance(error, RefusedContentError) and stamp_of(path_of(home, file.name)) == file.stamp
    rows = {"piece": last.piece, "digest": last.digest} if last and last.piece and home.pieces.has(last.piece) else {}
    return ParsedInput(input=file, problem=problem, refused=reading if lasting else None, **rows)


def same_inputs(home: Home, stamps: dict[str, Stamp], plan: Plan) -> list[Input] | None:
    """The inputs, if their content is what the plan was made from. Reads a file only if it was touched."""
    known = [source.input for source in plan.sources]
    if {name: stamp.sizes for name, stamp in stamps.items()} != {file.name: file.stamp.sizes for file in known}:
        return None
    inputs = identify(home, stamps, known)
    return inputs if [file.digests for file in inputs] == [file.digests for file in known] else None


def note_stamps(home: Home, manifest: Manifest, inputs: Sequence[Input]) -> None:
    """Record the new stamps of the manifest's inputs, so that a file that was only touched is not read again."""
    sources = [old.model_copy(update={"input": file}) for old, file in zip(manifest.plan.sources, inputs, strict=True)]
    with home.lock("publish"):
        if sources != manifest.plan.sources and read_manifest(home) == manifest:
            publish(home, Manifest(plan=manifest.plan.model_copy(update={"sources": sources}), pieces=manifest.pieces))


def already_published(
    home: Home, settings: Settings, own: Settings, paths: Sequence[str], stages: Collection[str]
) -> bool:
    """Whether a run of these stages would change nothing. Needs the home's lock."""
    if (manifest := read_manifest(home)) is None or not manifest.plan.recordings:
        return False
    if (inputs := same_inputs(home, current_stamps(home, manifest, paths), manifest.plan)) is None:
        return False
    readable = [source.input for source in manifest.plan.sources if not source.problem]
    if not all(home.pieces.has(source_piece(file, settings)) for file in readable):
        return False
    plan = make_plan(home, settings, own, inputs)
    finished = finished_stages(home, plan)
    if any(stage not in finished or finished[stage] != manifest.pieces.get(stage) for stage in stages):
        return False
    publish(home, Manifest(plan=plan, pieces=finished))  # notes touched files, so that they are not read again
    return True

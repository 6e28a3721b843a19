"""From the files that are there to a plan, and whether the published tables already follow it."""

import logging
import os
import time
from collections.abc import Sequence
from importlib.metadata import version

from fingerprint_dag.errors import InputError, RefusedContentError
from fingerprint_dag.settings import Settings, result_values
from fingerprint_dag.sources.files import Listing, companion_names, shared_listing
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import SAMPLE_NAME, Input, Stamp, identify, list_inputs, path_of, stamp_of
from fingerprint_dag.store.manifest import Publication, latest_publication, publish
from fingerprint_dag.store.parsed import parse, parsed_files, source_piece
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.store.plan import ParsedInput, Plan
from fingerprint_dag.trajectories.planning.recordings import plan_recordings

log = logging.getLogger(__name__)


def current_stamps(home: Home, latest: Publication | None, paths: Sequence[str] | None = None) -> dict[str, Stamp]:
    """The home's inputs, or the sample if it has never had any."""
    stamps = list_inputs(home, paths)
    if not stamps and (latest is None or latest.plan.uses_sample):
        return {SAMPLE_NAME: stamp_of(path_of(home, SAMPLE_NAME))}
    return stamps


def known_sources(home: Home) -> dict[str, ParsedInput]:
    """The sources of the published tables, by name."""
    latest = latest_publication(home)
    return {source.input.name: source for source in latest.plan.sources} if latest else {}


def known_inputs(home: Home) -> list[Input]:
    return [source.input for source in known_sources(home).values()]


def settled_stamps(home: Home, settle_s: float) -> dict[str, Stamp]:
    """The current stamps. A file changed in the last `settle_s` counts as it was published, if at all."""
    known, stamps = known_sources(home), current_stamps(home, latest_publication(home))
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
    if fresh := [
        file.name for file in inputs if file.name not in known or known[file.name].input.digests != file.digests
    ]:
        log.info("Reading %s", fresh[0] if len(fresh) == 1 else f"{len(fresh):,} files")
    listing = shared_listing()
    sources = [source_of(home, file, settings, known.get(file.name), listing) for file in inputs]
    found = plan_recordings(parsed_files(home, sources), settings)
    real = [recording for recording in found if not recording.simulated]
    recordings = real if real and not settings.pool_simulated else found
    return Plan(
        version=version("fingerprint-dag"),
        settings=settings.model_copy(update={"mlflow_uri": None}),  # it may hold a password
        home_settings=digest(own.model_dump()),
        one_off=deciding_values(settings) != deciding_values(own),
        sources=sources,
        recordings=recordings,
        simulated_left_out=len(found) - len(recordings),
    )


def deciding_values(settings: Settings) -> dict[str, object]:
    """The settings that decide what is made, as opposed to where and when."""
    values = result_values(settings) | settings.model_dump(include={"pool_simulated", "promotion_margin", "extensions"})
    return {name: value for name, value in values.items() if name != "device"}


def source_of(
    home: Home, file: Input, settings: Settings, last: ParsedInput | None, listing: Listing = companion_names
) -> ParsedInput:
    """The parsed file. One in landing/ that cannot be read keeps the rows that it had in `last`."""
    reading = digest(version("fingerprint-dag"), source_piece(file, settings))
    if last and last.refused == reading:
        problem, lasting = last.problem, True
    else:
        try:
            return parse(home, file, settings, listing)
        except InputError as error:
            if not file.landed:
                raise
            problem = str(error).replace(f"{home.root}{os.sep}", "")  # so that it holds wherever the home is
            lasting = (
                isinstance(error, RefusedContentError) and stamp_of(path_of(home, file.name), listing) == file.stamp
            )
    rows = {"piece": last.piece, "digest": last.digest} if last and last.piece and home.pieces.has(last.piece) else {}
    return ParsedInput(input=file, problem=problem, refused=reading if lasting else None, **rows)


def same_inputs(home: Home, stamps: dict[str, Stamp], plan: Plan) -> list[Input] | None:
    """The inputs, if their content is what the plan was made from. Reads a file only if it was touched."""
    known = [source.input for source in plan.sources]
    if {name: stamp.sizes for name, stamp in stamps.items()} != {file.name: file.stamp.sizes for file in known}:
        return None
    inputs = identify(home, stamps, known)
    return inputs if [file.digests for file in inputs] == [file.digests for file in known] else None


def note_stamps(home: Home, latest: Publication, inputs: Sequence[Input]) -> None:
    """Record the new stamps of the published inputs, so that a file that was only touched is not read again."""
    sources = [old.model_copy(update={"input": file}) for old, file in zip(latest.plan.sources, inputs, strict=True)]
    with home.lock("publish"):
        if sources != latest.plan.sources and latest_publication(home) == latest:
            publish(home, latest.model_copy(update={"plan": latest.plan.model_copy(update={"sources": sources})}))

"""From the files that are there to a plan."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import PurePath

from fingerprint_dag.engine.processes import MANY, map_in_processes
from fingerprint_dag.errors import InputError, RefusedContentError, SideFileError
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.erased import Erased, ErasedError
from fingerprint_dag.sources.files import Listing, shared_listing
from fingerprint_dag.sources.refusals import require_tolerable
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Input, Stamp, keep_out, path_of, remembered, stamp_of, with_digests
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.parsed import parse, parsed_files, source_piece
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.store.plan import ParsedInput, Plan, deciding_values, settings_digest
from fingerprint_dag.store.status import current_stamps
from fingerprint_dag.trajectories.planning.recordings import RecordingPlan, SourceFile, plan_recordings

VERSION = version("fingerprint-dag")
SHARD_ROWS = 100_000  # on average; a new trip has this many cleaned again
LARGE_ROWS = 10_000  # a recording of this size gains nothing from company

log = logging.getLogger(__name__)


def known_sources(home: Home) -> dict[str, ParsedInput]:
    """The sources of the newest publication, by name."""
    plan = read_manifest(home).plan_of(home)
    return {source.input.name: source for source in plan.sources} if plan else {}


def settled_stamps(home: Home, settings: Settings, settle_s: float) -> dict[str, Stamp]:
    """The current stamps. A file changed in the last `settle_s` counts as it was published, if at all."""
    known, stamps = known_sources(home), current_stamps(home, read_manifest(home), settings)
    for name in [name for name, stamp in stamps.items() if is_settling(stamp, settle_s)]:
        del stamps[name]
        if name in known:
            stamps[name] = known[name].input.stamp
    return stamps


def is_settling(stamp: Stamp, settle_s: float) -> bool:
    return any(0 <= time.time() - changed / 1e9 < settle_s for changed in stamp.changed_ns)


def read_sources(
    home: Home, settings: Settings, stamps: Mapping[str, Stamp], spawns: bool = False
) -> list[ParsedInput]:
    """These inputs in order of name. New ones are parsed now, and many of them in other processes if it `spawns`."""
    known = known_sources(home)
    inputs = with_digests(home, stamps, (source.input for source in known.values()))
    if new := sum(file.name not in known or known[file.name].input.digests != file.digests for file in inputs):
        log.info("Reading %s", "1 file" if new == 1 else f"{new:,} files")  # not their names, which may be people's
    files, read = [(file, known.get(file.name)) for file in inputs], partial(_sources, home, settings)
    if not spawns or new < MANY:
        return read(files)
    batches = [files[start : start + MANY // 2] for start in range(0, len(files), MANY // 2)]
    return [source for batch in map_in_processes(read, batches) for source in batch]


def _sources(home: Home, settings: Settings, files: list[tuple[Input, ParsedInput | None]]) -> list[ParsedInput]:
    listing, erased = shared_listing(), home.erased()
    return [_source(home, file, settings, erased, last, listing) for file, last in files]


def _source(
    home: Home, file: Input, settings: Settings, erased: Erased, last: ParsedInput | None, listing: Listing
) -> ParsedInput:
    """One that cannot be read keeps the rows that it had in `last`."""
    if last and last.refused and last.refused == _reading(file, settings, erased):
        return last.model_copy(update={"input": file})
    try:
        return parse(home, file, settings, erased, listing)
    except InputError as error:
        if isinstance(error, ErasedError) or erased.redact(stem := PurePath(file.name).stem) != stem:
            return ParsedInput(input=file, is_erased=True)
        lasts = isinstance(error, RefusedContentError) and stamp_of(path_of(home, file.name), listing) == file.stamp
        rows = (
            {"piece": last.piece, "digest": last.digest} if last and last.piece and home.pieces.has(last.piece) else {}
        )
        return ParsedInput(
            input=file,
            problem=erased.redact(str(error).replace(f"{home.root}{os.sep}", "")),  # true wherever the home is
            is_side_file=isinstance(error, SideFileError) and not rows,
            refused=_reading(file, settings, erased) if lasts else None,
            **rows,
        )


def _reading(file: Input, settings: Settings, erased: Erased) -> str:
    return digest(VERSION, source_piece(file, settings, erased))


def without_erased(home: Home, sources: list[ParsedInput]) -> list[ParsedInput]:
    if theirs := [source.input for source in sources if source.is_erased]:
        keep_out(home, theirs)
    return [source for source in sources if not source.is_erased]


def make_plan(home: Home, settings: Settings, own: Settings, sources: list[ParsedInput], may_join: bool) -> Plan:
    """Find the recordings in the sources. `own` is settings.toml alone."""
    files = parsed_files(home, sources := without_erased(home, sources))
    given = {source.input.name: source for source in sources if not source.input.name.startswith(f"landing{os.sep}")}
    named = set(remembered(home))  # a file that was given by name is meant to be read
    errors = [
        (SideFileError if source.is_side_file and name not in named else InputError)(source.problem)
        for name, source in given.items()
        if source.problem
    ]
    require_tolerable(errors, [file.report for file in files if file.name in given and not given[file.name].problem])
    found = plan_recordings(files, settings)
    real = [recording for recording in found if not recording.simulated]
    recordings = real if real and not settings.pool_simulated else found
    return Plan(
        version=VERSION,
        settings=settings.model_copy(update={"mlflow_uri": None}),  # it may hold a password
        home_settings=settings_digest(own),
        one_off=deciding_values(settings) != deciding_values(own),
        sources=sources,
        recordings=recordings,
        shard_starts=shard_starts(recordings, files),
        may_join=may_join,
        simulated_left_out=len(found) - len(recordings),
    )


def shard_starts(recordings: Sequence[RecordingPlan], files: Sequence[SourceFile]) -> list[int]:
    """Content-defined chunking: a hash of its name says whether a recording starts a shard.

    So the shards keep the recordings' order, and one that comes or goes changes only its own.
    """
    part_rows = {(file.digest, part.name): part.rows for file in files for part in file.report.parts}
    starts, follows_large = [], True
    for index, recording in enumerate(recordings):
        rows = sum(part_rows[key] for key in recording.parts)
        if follows_large or rows >= LARGE_ROWS or int(digest(recording.site, recording.name), 16) % SHARD_ROWS < rows:
            starts.append(index)
        follows_large = rows >= LARGE_ROWS
    return starts

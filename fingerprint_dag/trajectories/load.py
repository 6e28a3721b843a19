"""Files or rows to cleaned recordings, one at a time and with no home. In notebooks, findings come as warnings."""

import inspect
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import polars as pl

from fingerprint_dag.errors import InputError, SideFileError
from fingerprint_dag.schema import QUALITY, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.files import content_digest, find_inputs, shared_listing
from fingerprint_dag.sources.inputs import Source, Upload, paths_or_rows
from fingerprint_dag.sources.parts import Emit
from fingerprint_dag.sources.read import TABLE_NAME, read_file, read_table
from fingerprint_dag.sources.refusals import finding, joined, require_tolerable
from fingerprint_dag.sources.report import SourceReport
from fingerprint_dag.trajectories.clean import clean_recordings
from fingerprint_dag.trajectories.planning.recordings import SourceFile, plan_recordings
from fingerprint_dag.trajectories.quality import file_quality, findings

Loadable = Sequence[Path] | pl.DataFrame | Upload

IN_MEMORY_BYTES = 64 << 20
_MOST_NAMED = 3  # files or recordings, in a warning


class _Spool:
    """Parsed rows until their recording's turn, in one file so that any number of recordings needs one handle."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._spans: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)

    def emitter(self, digest: str) -> Emit:
        def emit(part: str, rows: pl.DataFrame) -> None:
            start = self._file.seek(0, 2)
            self._spans[digest, part].append((start, self._file.write(rows.write_ipc_stream(None).getbuffer())))

        return emit

    def rows(self, digest: str, part: str) -> pl.DataFrame:
        batches = []
        for start, size in self._spans[digest, part]:
            self._file.seek(start)
            batches.append(pl.read_ipc_stream(self._file.read(size)))
        return pl.concat(batches)


def load_recordings(source: Loadable, settings: Settings) -> Iterator[tuple[Recording, pl.DataFrame]]:
    """Each recording with its quality rows. A file's own rows come with the first recording that uses it.

    Any file may add to any recording, so all are parsed first. Their rows wait on disk, unless they are few.
    A file or trip that cannot be used is left out, and named in the quality rows of another recording.
    """
    with SpooledTemporaryFile(IN_MEMORY_BYTES) as waiting_room:
        spool = _Spool(waiting_room)
        files, refused = _parsed(source, settings, spool)
        require_tolerable(list(refused.values()), (file.report for file in files))
        unreported = {file.digest: file for file in reversed(files)}
        names = {digest: file.name for digest, file in unreported.items()}
        plans = plan_recordings(files, settings)
        last_trip = max((number for number, plan in enumerate(plans) if plan.conventions.trip), default=0)
        quality = [_left_out(name, refusal) for name, refusal in refused.items()]
        waiting, unusable = None, []
        for number, result in enumerate(clean_recordings(plans, spool.rows, settings, names)):
            digests = [digest for digest, _ in plans[number].parts]
            if waiting and not isinstance(result, InputError):
                yield waiting, pl.concat(quality)
                quality = []
            quality += [file_quality(unreported.pop(digest)) for digest in digests if digest in unreported]
            if not isinstance(result, InputError):
                waiting = result[0]
                quality.append(result[1])
            elif plans[number].conventions.trip:
                unusable.append(result)
                quality.append(_left_out(names[digests[0]], result))
            else:
                raise result
            if waiting and number >= last_trip:  # no later refusal will need a recording to come with
                yield waiting, pl.concat(quality)
                waiting, quality = None, []
        if len(unusable) == len(plans):
            raise joined(map(str, [*refused.values(), *unusable]))


def _parsed(source: Loadable, settings: Settings, spool: _Spool) -> tuple[list[SourceFile], dict[str, InputError]]:
    """The files that were read, and by name those that were refused."""
    if isinstance(source, pl.DataFrame):
        return [SourceFile(TABLE_NAME, "", read_table(source, settings, spool.emitter("")))], {}
    if isinstance(source, Upload):
        return [SourceFile(source.name, "", read_file(source, settings, spool.emitter("")))], {}
    files, refused, listing, real_folder = [], {}, shared_listing(), cache(Path.resolve)
    reports: dict[str, SourceReport] = {}
    named = set(source)
    for path in find_inputs(source):
        name = str(real_folder(path.parent) / path.name)
        try:
            if (digest := content_digest(path)) not in reports:
                reports[digest] = read_file(path, settings, spool.emitter(digest), listing)
            files.append(SourceFile(name, digest, reports[digest]))
        except InputError as refusal:
            # A file that was asked for by name is no side file. A new error holds no traceback, and so no rows.
            is_side_file = isinstance(refusal, SideFileError) and path not in named
            refused[name] = (SideFileError if is_side_file else InputError)(str(refusal))
    if not files and not refused:
        raise InputError(f"{', '.join(map(str, source)) or 'The input'}: there are no trajectory files in it.")
    return files, refused


def _left_out(file: str, refusal: InputError) -> pl.DataFrame:
    return pl.DataFrame([{"file": file} | finding(refusal).model_dump()], QUALITY)


class FindingWarning(UserWarning):
    """Something was found in the data, or done to it. The `quality` table has the counts."""


def warn_of_findings(quality: pl.DataFrame, notes: Iterable[str] = ()) -> None:
    # A warning should point to the caller's own line, however deep in this package it arises.
    ours = takewhile(
        lambda each: each.frame.f_globals.get("__name__", "").startswith("fingerprint_dag."), inspect.stack(0)
    )
    level = len(list(ours)) + 1
    for note, places in findings(quality).items():
        more = f" and {len(places) - _MOST_NAMED} more" if len(places) > _MOST_NAMED else ""
        warnings.warn(f"{note} ({', '.join(places[:_MOST_NAMED])}{more})", FindingWarning, level)
    for note in notes:
        warnings.warn(note, FindingWarning, level)


def recordings_of(source: Source, settings: Settings) -> Iterator[Recording]:
    """Findings come as warnings after the last, so that each names all the places that it is about."""
    tables, kinds = [], set()
    for recording, quality in load_recordings(paths_or_rows(source), settings):
        tables.append(quality)
        kinds.add(recording.info.simulated)
        if len(kinds) > 1 and not settings.pool_simulated:  # thresholds would be taken over both
            raise InputError("Some of these rows are simulated and some real. Give one kind, or pool_simulated=True.")
        yield recording
    warn_of_findings(pl.concat(tables))

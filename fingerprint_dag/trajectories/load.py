"""Files or rows to cleaned recordings, one at a time and with no home."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import polars as pl

from fingerprint_dag.errors import InputError, SideFileError
from fingerprint_dag.schema import QUALITY, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.files import content_digest, find_inputs, shared_listing
from fingerprint_dag.sources.inputs import Upload
from fingerprint_dag.sources.read import TABLE_NAME, read_file, read_table
from fingerprint_dag.sources.refusals import finding, joined, require_tolerable
from fingerprint_dag.sources.report import SourceReport
from fingerprint_dag.sources.spool import Spool, open_spool
from fingerprint_dag.trajectories.clean import clean_recordings
from fingerprint_dag.trajectories.planning.recordings import SourceFile, plan_recordings
from fingerprint_dag.trajectories.quality import file_quality

Loadable = Sequence[Path] | pl.DataFrame | Upload


def load_recordings(source: Loadable, settings: Settings) -> Iterator[tuple[Recording, pl.DataFrame]]:
    """Each recording with its quality rows. A file's own rows come with the first recording that uses it.

    Any file may add to any recording, so all are parsed first. Their rows wait on disk, unless they are few.
    A file or trip that cannot be used is left out, and named in the quality rows of another recording.
    """
    with open_spool() as spool:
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


def _parsed(source: Loadable, settings: Settings, spool: Spool) -> tuple[list[SourceFile], dict[str, InputError]]:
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


def unpooled(recordings: Iterable[Recording], settings: Settings) -> Iterator[Recording]:
    """Refuses simulated beside real ones, since thresholds would be taken over both."""
    kinds = set()
    for recording in recordings:
        kinds.add(recording.info.simulated)
        if len(kinds) > 1 and not settings.pool_simulated:
            raise InputError("Some of these rows are simulated and some real. Give one kind, or pool_simulated=True.")
        yield recording

"""Files or rows to cleaned recordings, one at a time and with no home."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.files import content_digest, find_inputs, shared_listing
from fingerprint_dag.sources.inputs import Upload
from fingerprint_dag.sources.read import TABLE_NAME, read_file, read_table
from fingerprint_dag.sources.report import SourceReport
from fingerprint_dag.sources.spool import Spool, open_spool
from fingerprint_dag.trajectories.clean import clean_recording
from fingerprint_dag.trajectories.planning.recordings import SourceFile, plan_recordings
from fingerprint_dag.trajectories.quality import file_quality

Loadable = Sequence[Path] | pl.DataFrame | Upload


def load_recordings(source: Loadable, settings: Settings) -> Iterator[tuple[Recording, pl.DataFrame]]:
    """Each recording with its quality rows. A file's own rows come with the first recording that uses it.

    Any file may add to any recording, so all are parsed first. Their rows wait on disk, unless they are few.
    """
    with open_spool() as spool:
        files = _parsed(source, settings, spool)
        unreported = {file.digest: file for file in reversed(files)}
        names = {digest: file.name for digest, file in unreported.items()}
        for plan in plan_recordings(files, settings):
            recording, quality = clean_recording(plan, (spool.rows(*key) for key in plan.parts), settings, names)
            first_used = [file_quality(unreported.pop(digest)) for digest, _ in plan.parts if digest in unreported]
            yield recording, pl.concat([*first_used, quality])


def _parsed(source: Loadable, settings: Settings, spool: Spool) -> list[SourceFile]:
    if isinstance(source, pl.DataFrame):
        return [SourceFile(TABLE_NAME, "", read_table(source, settings, spool.emitter("")))]
    if isinstance(source, Upload):
        return [SourceFile(source.name, "", read_file(source, settings, spool.emitter("")))]
    files, listing = [], shared_listing()
    reports: dict[str, SourceReport] = {}
    for path in find_inputs(source):
        if (digest := content_digest(path)) not in reports:
            reports[digest] = read_file(path, settings, spool.emitter(digest), listing)
        files.append(SourceFile(str(path.parent.resolve() / path.name), digest, reports[digest]))
    if not files:
        raise InputError(f"{', '.join(map(str, source)) or 'The input'}: there are no trajectory files in it.")
    return files


def unpooled(recordings: Iterable[Recording], settings: Settings) -> Iterator[Recording]:
    """Refuses simulated beside real ones, since thresholds would be taken over both."""
    kinds = set()
    for recording in recordings:
        kinds.add(recording.info.simulated)
        if len(kinds) > 1 and not settings.pool_simulated:
            raise InputError("Some of these rows are simulated and some real. Give one kind, or pool_simulated=True.")
        yield recording

"""Files or raw rows to cleaned recordings, in memory and with no home."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.files import content_digest, find_inputs
from fingerprint_dag.sources.parts import Emit
from fingerprint_dag.sources.read import TABLE_NAME, read_source, read_table
from fingerprint_dag.trajectories.clean import clean_recording
from fingerprint_dag.trajectories.quality import file_quality
from fingerprint_dag.trajectories.recordings import SourceFile, plan_recordings


def load_recordings(
    source: Sequence[Path] | pl.DataFrame, settings: Settings
) -> Iterator[tuple[Recording, pl.DataFrame]]:
    """Each recording with its quality rows. A file's own rows come with the first recording that uses it."""
    batches: dict[tuple[str, str], list[pl.DataFrame]] = defaultdict(list)

    def keep(digest: str) -> Emit:
        return lambda part, rows: batches[digest, part].append(rows)

    files: dict[str, SourceFile] = {}
    if isinstance(source, pl.DataFrame):
        files[""] = SourceFile(TABLE_NAME, "", read_table(source, settings, keep("")))
    else:
        for path in find_inputs(source):
            if (digest := content_digest(path)) not in files:
                files[digest] = SourceFile(str(path), digest, read_source(path, digest, settings, keep(digest)))
        if not files:
            raise InputError(f"{', '.join(map(str, source)) or 'The input'}: there are no trajectory files in it.")
    names = {digest: file.name for digest, file in files.items()}
    for plan in plan_recordings(list(files.values())):
        recording, quality = clean_recording(plan, [pl.concat(batches.pop(key)) for key in plan.parts], settings, names)
        first_used = [file_quality(files.pop(digest)) for digest, _ in plan.parts if digest in files]
        yield recording, pl.concat([*first_used, quality])


def unpooled(recordings: Iterable[Recording], settings: Settings) -> Iterator[Recording]:
    """Refuses simulated beside real ones, since thresholds would be taken over both."""
    kinds = set()
    for recording in recordings:
        kinds.add(recording.info.simulated)
        if len(kinds) > 1 and not settings.pool_simulated:
            raise InputError("Some of these rows are simulated and some real. Give one kind, or pool_simulated=True.")
        yield recording

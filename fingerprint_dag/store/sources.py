"""Each input file is parsed once, into a piece with one Arrow file for each recording in it."""

import logging
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pyarrow as pa

from fingerprint_dag.errors import InputError
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.files import TRUTH_FILE
from fingerprint_dag.sources.report import SourceReport
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Input, path_of, stamp_of
from fingerprint_dag.store.pieces import Facts, digest
from fingerprint_dag.store.plan import ParsedInput, source_piece
from fingerprint_dag.trajectories.recordings import SourceFile

log = logging.getLogger(__name__)


def parse(home: Home, file: Input, settings: Settings) -> ParsedInput:
    """Make the file's piece, unless it exists."""
    path = path_of(home, file.name)
    if not file.digests:
        raise InputError(f"{path} cannot be opened. Check that it exists and may be read.")
    piece = source_piece(file, settings)
    home.pieces.make(piece, lambda folder: _fill(folder, path, file, settings))
    return ParsedInput(input=file, piece=piece, digest=file.digests[0])


def _fill(folder: Path, path: Path, file: Input, settings: Settings) -> Facts:
    from fingerprint_dag.sources.read import read_source

    log.info("Reading %s", file.name)
    with ExitStack() as stack:
        writers: dict[str, pa.ipc.RecordBatchFileWriter] = {}

        def append(part: str, rows: pl.DataFrame) -> None:
            table = rows.to_arrow(compat_level=pl.CompatLevel.newest())
            if part not in writers:
                writers[part] = stack.enter_context(pa.ipc.new_file(str(_part_file(folder, part)), table.schema))
            writers[part].write_table(table)

        report = read_source(path, file.digests[0], settings, append)
    if stamp_of(path) != file.stamp:
        raise InputError(f"{path} changed while it was being read. Run again once it is complete.")
    return {"report": report.model_dump(mode="json")}


def source_files(home: Home, sources: list[ParsedInput]) -> list[SourceFile]:
    """What was learned from each file that has rows."""
    return [
        SourceFile(source.input.name, source.digest, SourceReport(**home.pieces.facts(source.piece)["report"]))
        for source in sources
        if source.piece and source.digest
    ]


def truth_files(home: Home, files: list[SourceFile]) -> list[Path]:
    """Where the simulator left the planted values of these files' drivers."""
    beside = {path_of(home, file.name).with_name(TRUTH_FILE) for file in files if file.report.simulated}
    return sorted(path for path in beside if path.is_file())


def read_part(home: Home, piece: str, part: str) -> pl.DataFrame:
    # Mapped, so that the rows are copied only once, when their batches are joined.
    with pa.memory_map(str(_part_file(home.pieces.path(piece), part))) as content:
        return pl.DataFrame(pa.ipc.open_file(content).read_all()).rechunk()


def _part_file(folder: Path, part: str) -> Path:
    # A part's name may hold the user's text, which must not become a path.
    return folder / f"{digest(part)}.arrow"

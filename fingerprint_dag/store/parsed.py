"""Each input file is parsed once, into a piece with an Arrow file for each recording in it."""

from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa

from fingerprint_dag.errors import InputError
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.erased import Erased
from fingerprint_dag.sources.files import Listing
from fingerprint_dag.sources.report import SourceReport
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Input, path_of, stamp_of
from fingerprint_dag.store.pieces import Facts, Piece, digest
from fingerprint_dag.store.plan import ParsedInput
from fingerprint_dag.trajectories.planning.naming import named_driver
from fingerprint_dag.trajectories.planning.recordings import SourceFile

READERS_VERSION = 6  # raise it when a reader's rows change, so that files are parsed again


def source_piece(file: Input, settings: Settings, erased: Erased) -> str:
    whom = [sorted(erased.people), file.name] if erased.people else []  # its name may say whose the rows are
    return f"source-{digest(READERS_VERSION, file.digests, SourceSettings.values_in(settings), *whom)}"


def parse(home: Home, file: Input, settings: Settings, erased: Erased, listing: Listing) -> ParsedInput:
    """Make the file's piece, unless it exists."""
    path = path_of(home, file.name)
    if not file.digests:
        raise InputError(f"{path} cannot be opened. Check that it exists and may be read.")
    piece = source_piece(file, settings, erased)
    if not home.pieces.has(piece):
        home.pieces.write(piece, lambda folder: _fill(folder, path, file, settings, erased, listing))
    return ParsedInput(input=file, piece=piece, digest=file.digests[0])


def _fill(folder: Path, path: Path, file: Input, settings: Settings, erased: Erased, listing: Listing) -> Facts:
    from fingerprint_dag.sources.read import read_file

    def append(part: str, rows: pl.DataFrame) -> None:
        # Each batch is a whole Arrow stream, so no file stays open while a table of many recordings is read.
        with _part_file(folder, part).open("ab") as stream:
            rows.write_ipc_stream(stream, compat_level=pl.CompatLevel.newest())

    driver_of = partial(named_driver, settings.name_pattern, file.name)
    report = read_file(path, settings, append, listing, erased, driver_of)
    if stamp_of(path, listing) != file.stamp:
        raise InputError(f"{path} changed while it was being read. Run again once it is complete.")
    return {"report": report.model_dump(mode="json")}


def parsed_files(home: Home, sources: list[ParsedInput]) -> list[SourceFile]:
    """What was learned from each file that has rows."""
    return [
        SourceFile(source.input.name, source.digest, SourceReport(**home.pieces[source.piece].facts["report"]))
        for source in sources
        if source.piece and source.digest
    ]


def read_part(piece: Piece, part: str) -> pl.DataFrame:
    # Mapped, so that the rows are copied only once, when their batches are joined.
    with pa.memory_map(str(_part_file(piece.folder, part))) as content:
        batches = []
        while content.tell() < content.size():
            batches.append(pa.ipc.open_stream(content).read_all())
        return pl.DataFrame(pa.concat_tables(batches)).rechunk()


def _part_file(folder: Path, part: str) -> Path:
    # A part's name may hold the user's text, which must not become a path.
    return folder / f"{digest(part)}.arrows"

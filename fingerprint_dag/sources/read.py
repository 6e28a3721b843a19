"""From a file or a table of any known format to parts and a report."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from fingerprint_dag.errors import InputError, RefusedContentError, SideFileError
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.decoding.containers import file_member, memory_member, unpack
from fingerprint_dag.sources.decoding.sniff import open_tables, text_columns
from fingerprint_dag.sources.decoding.tables import frame_table
from fingerprint_dag.sources.erased import NOBODY, Erased
from fingerprint_dag.sources.files import Listing, companion_names
from fingerprint_dag.sources.formats import (
    cleaned,
    highd,
    interaction,
    levelx,
    mapped,
    ngsim,
    openacc,
    sumo,
    tgsim,
    vissim,
)
from fingerprint_dag.sources.inputs import Upload
from fingerprint_dag.sources.layout import Layout, MatchedTable, find_header
from fingerprint_dag.sources.parts import BadContentError, Emit, PartWriter, UnknownFormatError
from fingerprint_dag.sources.refusals import SIDE_FILES, SIDE_FILES_NOTE
from fingerprint_dag.sources.report import SourceReport

TABLE_NAME = "table"
LAYOUTS = [each.LAYOUT for each in (ngsim, highd, levelx, interaction, sumo, vissim, tgsim, openacc, cleaned)]
# What the libraries underneath raise for damaged bytes. pyarrow's errors derive from these built-in ones.
_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


def read_file(
    file: Path | Upload,
    settings: SourceSettings,
    emit: Emit,
    listing: Listing = companion_names,
    erased: Erased = NOBODY,
    driver_of: Callable[[str], str | None] = lambda inner_path: None,
) -> SourceReport:
    """Stream a file, calling `emit(part, rows)` as often as needed.

    Erased people are left out, whether a cell names them or `driver_of` does by the path of an archive's member.
    """
    with _reading(file.name if isinstance(file, Upload) else str(file), emit, erased) as out:
        tables, side_files, has_bad_members = 0, [], False
        whole = memory_member(file.name, file.content) if isinstance(file, Upload) else file_member(file, listing)
        for member in unpack(whole):
            if erased.people and driver_of(member.inner_path) in erased:
                out.note_erased()
                continue
            before = tables
            try:
                for table, layout in open_tables(member, _layouts(settings), ngsim.HEADERLESS, out):
                    tables += 1
                    layout.read(MatchedTable(table, layout.find(table.columns), settings, out, member, tables))
            except UnknownFormatError as refusal:
                side_files.append(refusal)
            except BadContentError as refusal:
                if not member.inner_path:
                    raise
                has_bad_members = True
                out.leave_out(f"{member.inner_path!r}: {refusal}", after_table=before)
        if side_files and not tables and not has_bad_members:
            raise side_files[0]
        out.count(SIDE_FILES, len(side_files), SIDE_FILES_NOTE)
        return out.report()


def read_table(table: pl.DataFrame, settings: SourceSettings, emit: Emit) -> SourceReport:
    """Read rows that are already in memory, as the same rows in a file would be read."""
    with _reading(f"the {TABLE_NAME}", emit) as out:
        layout = find_header([table.columns], _layouts(settings))[1]
        layout.read(
            MatchedTable(frame_table(table, table.columns, layout.lenient), layout.find(table.columns), settings, out)
        )
        return out.report()


def read_columns(path: Path, layout: Layout) -> pl.DataFrame:
    """Those of the layout's quantities that a small table of another kind has, as text, however it is saved."""
    with _reading(str(path), lambda part, rows: None):
        return pl.concat([text_columns(member, layout) for member in unpack(file_member(path))], how="diagonal")


def _layouts(settings: SourceSettings) -> Sequence[Layout]:
    return [*([mapped.layout(settings)] if settings.column_map else []), *LAYOUTS, mapped.PLAIN]


@contextmanager
def _reading(name: str, emit: Emit, erased: Erased = NOBODY) -> Iterator[PartWriter]:
    """Turns whatever is wrong with the content into one message. A failure of `emit` is not the file's fault."""
    own_failures = []

    def watched(part: str, rows: pl.DataFrame) -> None:
        try:
            emit(part, rows)
        except _DAMAGE as error:
            own_failures.append(error)
            raise

    try:
        yield PartWriter(watched, erased)
    except UnknownFormatError as refusal:
        raise SideFileError(f"{name}: {refusal}") from None
    except BadContentError as refusal:
        raise RefusedContentError(f"{name}: {refusal}") from None
    except _DAMAGE as error:
        if own_failures:
            raise
        cause = "".join(filter(str.isprintable, (str(error).strip() or type(error).__name__).splitlines()[0][:120]))
        raise InputError(f"{name}: it is damaged or cannot be read ({cause}). Download or save it again.") from error

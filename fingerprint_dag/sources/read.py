"""From a file or a table of any known format to parts and a report."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import xxhash

from fingerprint_dag.errors import InputError, RefusedContentError
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.decoding.containers import Member, file_member, unpack
from fingerprint_dag.sources.decoding.sniff import open_tables
from fingerprint_dag.sources.decoding.tables import frame_table
from fingerprint_dag.sources.formats import highd, mapped, ngsim, sumo, tgsim
from fingerprint_dag.sources.layout import Layout, MatchedTable, Table, find_header
from fingerprint_dag.sources.parts import BadContentError, Emit, PartWriter, UnknownFormatError
from fingerprint_dag.sources.report import SourceReport

TABLE_NAME = "the table"
_NAME_DIGITS = 12
# What the libraries underneath raise for damaged bytes. pyarrow's errors derive from these built-in ones.
_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


def read_source(path: Path, digest: str, settings: SourceSettings, emit: Emit) -> SourceReport:
    """Stream a file, calling `emit(part, rows)` as often as needed. `digest` names the recordings with no clock."""
    with _reading(str(path), emit) as out:
        tables, refusals = 0, []
        for member in unpack(file_member(path)):
            try:
                for table, layout in open_tables(member, _layouts(settings), ngsim.HEADERLESS):
                    tables += 1
                    name = digest[:_NAME_DIGITS] + (f"-{tables}" if tables > 1 else "")
                    _read(table, layout, name, settings, out, member)
            except UnknownFormatError as refusal:
                refusals.append(refusal)
            except BadContentError as refusal:
                raise refusal if member.name == path.name else BadContentError(f"{member.name!r}: {refusal}") from None
        if refusals and not tables:
            raise refusals[0]
        out.count("members_skipped", len(refusals), "Files in the archive that are in no known format were skipped.")
        return out.report()


def read_table(table: pl.DataFrame, settings: SourceSettings, emit: Emit) -> SourceReport:
    """Read raw rows that are already in memory, as the same rows in a file would be read."""
    with _reading(TABLE_NAME, emit) as out:
        layout = find_header([table.columns], _layouts(settings))[1]
        used = table[:, sorted(set(layout.find(table.columns).values()))]
        digest = xxhash.xxh3_128_hexdigest(used.hash_rows().sort().to_numpy().tobytes())
        _read(frame_table(table, table.columns), layout, digest[:_NAME_DIGITS], settings, out, None)
        return out.report()


def _layouts(settings: SourceSettings) -> Sequence[Layout]:
    known = [ngsim.LAYOUT, highd.LAYOUT, sumo.LAYOUT, tgsim.LAYOUT]
    return [mapped.layout(settings), *known] if settings.column_map else known


def _read(
    table: Table, layout: Layout, name: str, settings: SourceSettings, out: PartWriter, member: Member | None
) -> None:
    layout.read(MatchedTable(table, layout.find(table.columns), name, settings, out, member))


@contextmanager
def _reading(name: str, emit: Emit) -> Iterator[PartWriter]:
    """Turns whatever is wrong with the content into one message. A failure of `emit` is not the file's fault."""
    own_failures = []

    def watched(part: str, rows: pl.DataFrame) -> None:
        try:
            emit(part, rows)
        except _DAMAGE as error:
            own_failures.append(error)
            raise

    try:
        yield PartWriter(watched)
    except BadContentError as refusal:
        raise RefusedContentError(f"{name}: {refusal}") from None
    except _DAMAGE as error:
        if own_failures:
            raise
        cause = "".join(filter(str.isprintable, (str(error).strip() or type(error).__name__).splitlines()[0][:120]))
        raise InputError(f"{name}: it is damaged or cannot be read ({cause}). Download or save it again.") from error

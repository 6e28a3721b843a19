"""Tells by its first bytes how a file stores its rows."""

import re
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from fingerprint_dag.sources.decoding.containers import HEAD_BYTES, Member
from fingerprint_dag.sources.decoding.delimited import open_text
from fingerprint_dag.sources.decoding.floating_cars import FloatingCarTable
from fingerprint_dag.sources.decoding.gpx import gpx_rows
from fingerprint_dag.sources.decoding.nmea import is_nmea, nmea_rows
from fingerprint_dag.sources.decoding.tables import frame_table, open_parquet
from fingerprint_dag.sources.decoding.text import with_plain_lines
from fingerprint_dag.sources.decoding.workbooks import open_sheets
from fingerprint_dag.sources.files import xml_root
from fingerprint_dag.sources.formats.mapped import plain_layout
from fingerprint_dag.sources.layout import Layout, Table, find_header
from fingerprint_dag.sources.parts import PartWriter, UnknownFormatError

_BEFORE_TEXT = b"\xef\xbb\xbf \t\r\n"
_JSON = re.compile(rb'(\[\s*)?\{\s*["}]')


def open_tables(
    member: Member, layouts: Sequence[Layout], headerless: Mapping[int, list[str]], out: PartWriter
) -> Iterator[tuple[Table, Layout]]:
    """Each table in the member, with the first of `layouts` that fits it. Read it before taking the next."""
    head = member.head(64)
    if head.startswith(b"PAR1"):
        with member.seekable() as stream:
            yield open_parquet(stream, member.size, layouts)
    elif head.startswith(b"PK\x03\x04"):
        with member.seekable() as stream:
            yield from open_sheets(stream, layouts)
    elif (start := (text := with_plain_lines(member)).head(64).lstrip(_BEFORE_TEXT)).startswith(b"<"):
        yield _open_xml(member, text, layouts)
    elif _JSON.match(start):
        raise UnknownFormatError("it is JSON, which is not read. Convert it to CSV or GPX.")
    elif is_nmea(text.head(HEAD_BYTES)):
        yield _of_receiver(nmea_rows(text, out), "NMEA")
    else:
        yield open_text(text, layouts, headerless)


def _open_xml(member: Member, text: Member, layouts: Sequence[Layout]) -> tuple[Table, Layout]:
    root = xml_root(text.head(HEAD_BYTES))
    if root == "gpx":
        return _of_receiver(gpx_rows(text), "GPX")
    if root not in (None, "fcd-export"):
        raise UnknownFormatError(
            f"its XML holds {root!r:.40} and not SUMO's fcd-export or GPX. Give one of those, or convert it to CSV."
        )
    table = FloatingCarTable(member)
    return table, find_header([table.columns], layouts)[1]


def _of_receiver(rows: pl.DataFrame, format_name: str) -> tuple[Table, Layout]:
    return frame_table(rows, rows.columns, lenient=True), plain_layout(format_name, format_name)


def text_columns(member: Member, layout: Layout) -> pl.DataFrame:
    """All rows of a small table, such as metadata, in those of the layout's quantities that it has."""
    batches, out = [], PartWriter(lambda part, rows: None)
    for table, _ in open_tables(member, [layout], {}, out):
        wanted = {name: (index, pl.String()) for name, index in layout.find(table.columns).items()}
        batches += [pl.DataFrame(schema=dict.fromkeys(wanted, pl.String))]
        batches += table.batches(wanted, out)
    return pl.concat(batches, how="diagonal")

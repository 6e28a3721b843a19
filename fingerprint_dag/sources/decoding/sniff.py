"""Tells by its first bytes how a file stores its rows."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from fingerprint_dag.sources.decoding.containers import Member
from fingerprint_dag.sources.decoding.delimited import open_text
from fingerprint_dag.sources.decoding.floating_cars import FloatingCarTable
from fingerprint_dag.sources.decoding.tables import open_parquet
from fingerprint_dag.sources.decoding.text import with_plain_lines
from fingerprint_dag.sources.decoding.workbooks import open_sheets
from fingerprint_dag.sources.layout import Layout, Table, find_header
from fingerprint_dag.sources.parts import PartWriter


def open_tables(
    member: Member, layouts: Sequence[Layout], headerless: Mapping[int, list[str]]
) -> Iterator[tuple[Table, Layout]]:
    """Each table in the member, with the first of `layouts` that fits it. Read it before taking the next."""
    head = member.head(64)
    if head.startswith(b"PAR1"):
        with member.seekable() as stream:
            yield open_parquet(stream, member.size, layouts)
    elif head.startswith(b"PK\x03\x04"):
        with member.seekable() as stream:
            yield from open_sheets(stream, layouts)
    elif (text := with_plain_lines(member)).head(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        table = FloatingCarTable(member)
        yield table, find_header([table.columns], layouts)[1]
    else:
        yield open_text(text, layouts, headerless)


def text_columns(member: Member, layout: Layout) -> pl.DataFrame:
    """All rows of a small table, such as metadata, in those of the layout's quantities that it has."""
    batches = []
    for table, _ in open_tables(member, [layout], {}):
        wanted = {name: (index, pl.String()) for name, index in layout.find(table.columns).items()}
        batches += [pl.DataFrame(schema=dict.fromkeys(wanted, pl.String))]
        batches += table.batches(wanted, PartWriter(lambda part, rows: None))
    return pl.concat(batches, how="diagonal")

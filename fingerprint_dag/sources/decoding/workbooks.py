"""Excel's workbooks. A sheet can only be loaded whole, so its cost in memory is worked out first."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import ascii_letters, digits
from typing import IO

import polars as pl

from fingerprint_dag.sources.decoding.tables import TypedTable, frame_table
from fingerprint_dag.sources.layout import HEADER_SEARCH_ROWS, MOST_COLUMNS, Layout, find_header, whole_header
from fingerprint_dag.sources.parts import BadContentError, UnknownFormatError

# A sheet takes about 70 bytes a cell. This lets NGSIM's 18 columns go down to Excel's last row.
_MOST_SHEET_CELLS = 19_000_000
_MOST_SHEET_TEXT_BYTES = 128 << 20
_BLOCK_BYTES = 1 << 22
_ROW = re.compile(rb"<(?:\w+:)?row\b")
_CELL = r"<([a-z0-9]+:)?c[\s/>]"
_PLACE = r"""r\s*=\s*["'][A-Za-z]{0,8}[0-9]{1,12}"""
_SHARED_TEXT = r"""["']s["'][^<>]*>\s*<[^<>]*>[0-9]{1,9}"""
_END_OF_TEXT = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si\s*/>")
_MARKUP_BYTES_A_CELL = 80


def open_sheets(stream: IO[bytes], layouts: Sequence[Layout]) -> Iterator[tuple[TypedTable, Layout]]:
    """Every sheet that holds trajectories: people go on in the next sheet when one is full."""
    import fastexcel

    with zipfile.ZipFile(stream) as archive:
        _require_small_sheets(archive)
    stream.seek(0)
    refusals: list[BadContentError] = []
    try:
        workbook = fastexcel.read_excel(stream.read())
        for name in workbook.sheet_names:
            # Numbers come as text too, since one title cell would turn its column into text anyway.
            cells = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            top = [[cell or "" for cell in row] for row in cells.head(HEADER_SEARCH_ROWS).iter_rows()]
            try:
                number, layout = find_header(top, layouts)
            except BadContentError as refusal:
                refusals.append(refusal.with_traceback(None))
            else:
                columns, more = whole_header(top[number], top[number + 1 :], layout)
                rows = frame_table(cells.slice(number + 1 + more), columns, layout.lenient)
                table = replace(rows, above=top[: number + more], sheet=name)
                del rows
                yield table, layout
                table.slices = lambda columns, rows: ()  # the caller still holds the table while the next sheet loads
            del cells
    except fastexcel.FastExcelError as error:
        raise ValueError(str(error)) from None
    if len(refusals) == len(workbook.sheet_names):
        raise refusals[0] if refusals else UnknownFormatError("it has no sheets. Give a file with trajectories.")


def _require_small_sheets(archive: zipfile.ZipFile) -> None:
    """A sheet is loaded as a full rectangle, and with a copy of a shared text for each cell that uses it."""
    text_sizes = pl.Series([0])
    for entry in archive.infolist():
        if entry.filename.lower().endswith("sharedstrings.xml"):
            _require_little_text(2 * entry.file_size)
            text_sizes = pl.Series(list(map(len, _END_OF_TEXT.split(archive.read(entry)))))
    for entry in archive.infolist():
        width = height = rows = cells = text = 0
        for block in _blocks(archive, entry):
            pieces = pl.Series([piece.decode("latin_1") for piece in _ROW.split(block)])
            counts = pieces.str.count_matches(_CELL)
            rows, cells = rows + len(pieces) - 1, cells + int(counts.sum())
            if not rows:
                continue
            places = _all_of(pieces, _PLACE).str.strip_chars_start("r").str.strip_chars_start(" \t\r\n=\"'")
            width = max(width, *counts.unique(), *map(_column_number, places.str.strip_chars_end(digits).unique()))
            height = max(height, rows, *places.str.strip_chars_start(ascii_letters).cast(pl.Int64).top_k(1))
            shared = _all_of(pieces, _SHARED_TEXT).str.extract("([0-9]+)$").cast(pl.Int64)
            text += int(text_sizes.gather(shared.filter(shared < len(text_sizes))).sum())
            if width > MOST_COLUMNS or max(width * height, cells) > _MOST_SHEET_CELLS:
                raise BadContentError(
                    f"a sheet spans more than the limit of {_MOST_SHEET_CELLS:,} cells or {MOST_COLUMNS:,} columns. "
                    "Save it as CSV."
                )
        if rows:
            _require_little_text(text + max(entry.file_size - _MARKUP_BYTES_A_CELL * cells, 0))


def _all_of(pieces: pl.Series, pattern: str) -> pl.Series:
    return pieces.str.extract_all(pattern).explode().drop_nulls()


def _require_little_text(size: int) -> None:
    if size > _MOST_SHEET_TEXT_BYTES:
        raise BadContentError(
            f"a sheet holds more text than the limit of {_MOST_SHEET_TEXT_BYTES >> 20} MiB. Save it as CSV."
        )


def _blocks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """Each but the last ends before a tag, so that none is cut in two."""
    with archive.open(entry) as content:
        rest = b""
        while more := content.read(_BLOCK_BYTES):
            block, tag, after = more.rpartition(b"<")
            yield rest + block
            rest = tag + after
        yield rest


def _column_number(letters: str) -> int:
    return sum((ord(letter) & 31) * 26**place for place, letter in enumerate(reversed(letters)))

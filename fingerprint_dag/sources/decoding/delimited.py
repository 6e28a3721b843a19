"""Text tables, parsed a block at a time and only in the columns that are wanted."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import IO

import numpy as np
import polars as pl

from fingerprint_dag.sources.decoding.containers import HEAD_BYTES, MOST_LINE_BYTES, Member
from fingerprint_dag.sources.decoding.numbers import BadCellError, convert, has_decimal_commas, report_misfits, voters
from fingerprint_dag.sources.decoding.text import NOT_TEXT, as_utf8, is_binary
from fingerprint_dag.sources.layout import (
    HEADER_SEARCH_ROWS,
    MORE_HEADER_ROWS,
    MOST_COLUMNS,
    Layout,
    Wanted,
    find_header,
    note_excel_cut,
    whole_header,
)
from fingerprint_dag.sources.parts import BadContentError, PartWriter, UnknownFormatError
from fingerprint_dag.threads import map_ahead

BLOCK_BYTES = 24 << 20
_BLOCK_LINES = 1 << 20
_CACHE_BYTES = 1 << 17  # counting in slices of this size allocates next to nothing
_SEARCHED_BYTES = 1 << 18
_SAMPLE_LINES = 200
_MOST_NUMERIC_LINES = 100
_LETTERS = re.compile(r"[^\W\d]")
_COMMENT = re.compile(rb"^#.*", re.M)
_SPACES = " "
_SURPLUS = "surplus"


def open_text(
    member: Member, layouts: Sequence[Layout], headerless: Mapping[int, list[str]]
) -> tuple["TextTable", Layout]:
    """The table in a text file. `headerless` gives the column names of bare numbers, by how many a line has."""
    if is_binary(member.head(HEAD_BYTES)):
        raise UnknownFormatError(NOT_TEXT)
    with member.open() as stream:
        head = stream.read(_SEARCHED_BYTES) + next_line(stream)
    lines = head.split(b"\n", HEADER_SEARCH_ROWS + _SAMPLE_LINES)[: HEADER_SEARCH_ROWS + _SAMPLE_LINES]
    texts = as_utf8(b"\n".join(lines)).decode("utf-8-sig").replace("\r", "").split("\n")
    if not any(text.strip() for text in texts):
        raise UnknownFormatError("it is empty. Give a file that has rows.")
    try:
        number, layout = find_header(_possible_headers(texts, any(each.lenient for each in layouts)), layouts)
        separator = _separator(texts[number])
        below = [_cells(text, separator) for text in texts[number + 1 : number + 1 + MORE_HEADER_ROWS]]
        columns, more = whole_header(_cells(texts[number], separator), below, layout)
        skipped = number + 1 + more
    except UnknownFormatError:
        rows = (_cells(text, _separator(text)) for text in texts[:_MOST_NUMERIC_LINES])
        bare = (
            (n, headerless[len(row)]) for n, row in enumerate(rows) if len(row) in headerless and _is_bare_ngsim(row)
        )
        number, columns = next(bare, (-1, []))
        if number < 0:
            raise
        separator, skipped, layout = _separator(texts[number]), number, find_header([columns], layouts)[1]
    above = [_cells(text, _separator(text)) for text in texts[:number]]
    sample = texts[skipped : skipped + _SAMPLE_LINES]
    return TextTable(member, columns, separator, lines[:skipped], above, sample, layout.lenient), layout


def _possible_headers(texts: list[str], skips_prose: bool) -> Iterator[list[str]]:
    """Each line's cells, until many have begun with a digit. Words are a header only above as many values."""
    numeric = 0
    for number, text in enumerate(texts[:HEADER_SEARCH_ROWS]):
        if (numeric := numeric + text.lstrip('" -')[:1].isdigit()) > _MOST_NUMERIC_LINES:
            return
        separator = _separator(text)
        cells = _cells(text, separator) if _LETTERS.search(text) or len(text) > MOST_COLUMNS else []
        if skips_prose and cells and separator == _SPACES:
            below = (line.split() for line in texts[number + 1 : number + 2 + MORE_HEADER_ROWS])
            values = (words for words in below if 2 * sum(map(bool, map(_LETTERS.match, words))) <= len(words))
            cells = cells if any(len(words) == len(cells) for words in values) else []
        yield cells


class TextTable:
    def __init__(
        self,
        member: Member,
        columns: list[str],
        separator: str,
        preamble: list[bytes],
        above: list[list[str]],
        sample: list[str],
        lenient: bool,
    ) -> None:
        self.columns, self.above, self.sheet = columns, above, ""
        self._member, self._separator, self._preamble, self._lenient = member, separator, preamble, lenient
        # A header may end in separators that its rows lack.
        self._width = max((index + 1 for index, name in enumerate(columns) if name.strip()), default=0)
        rows = [row for row in _rows(sample, separator) if len(row) >= self._width]
        self._sample = [cells[1:] for cells in zip_longest(columns, *rows, fillvalue="")]  # by column
        self._decimal_comma: bool | None = None  # until a number with a point or a comma shows it
        self._misfits: list[int] = []
        # Columns that Polars could not parse in some block. Only these pay for being read as text.
        self._as_text: frozenset[int] = frozenset()

    def sample(self, column: int) -> pl.Series:
        return pl.Series(self.columns[column], self._sample[column], pl.String)

    def batches(self, wanted: Wanted, out: PartWriter) -> Iterator[pl.DataFrame]:
        numeric = [index for index, dtype in wanted.values() if dtype.is_numeric()]
        marks = {index: "".join(self._sample[index]) for index in numeric}
        with_commas = frozenset(index for index in numeric if "," in marks[index])
        if with_commas or (self._separator != "," and "." in "".join(marks.values())):
            in_doubt = bool(with_commas) and self._separator == ";"
            self._decimal_comma = has_decimal_commas(chain(*(self._sample[index] for index in numeric)), in_doubt)
        elif any("." in text for text in marks.values()):
            self._decimal_comma = False
        if not self._decimal_comma:
            self._as_text = with_commas
        lines = len(self._preamble)
        try:
            for rows, repeated_headers in map_ahead(lambda block: self._parse(block, wanted), self._blocks(out), 2):
                lines += rows.height
                out.count("dropped_repeated_header", repeated_headers)
                yield rows
        except BadCellError as error:
            raise error.at(f"line {lines + error.row + 1:,}") from None
        report_misfits(self._misfits, out)
        note_excel_cut(lines, out)

    def _blocks(self, out: PartWriter) -> Iterator[bytes]:
        with self._member.open() as stream:
            stream.read(sum(len(line) + 1 for line in self._preamble))
            while block := _whole_lines(stream, seekable=not self._member.packed):
                if not block.endswith(b"\n") and self._is_cut(last := block[block.rfind(b"\n") + 1 :]):
                    out.count("dropped_cut_line", 1, "The file ends in the middle of a line, so it is cut short.")
                    block = block[: -len(last)]
                yield from (as_utf8(lines) for lines in _bounded(block) if lines and not lines.isspace())

    def _is_cut(self, line: bytes) -> bool:
        """Whether a last line with no line end lacks cells, or ends in part of a word, a number or a quotation."""
        cells = _cells(line.decode(errors="replace").rstrip("\r"), self._separator)
        if not any(cells):
            return False
        if len(cells) < self._width or line.count(b'"') % 2:
            return True
        last, usual = cells[-1], set(self._sample[min(len(cells), len(self._sample)) - 1][:-1])
        if last in usual or not usual:
            return False
        if last[:1].isalpha():
            return any(word.startswith(last) for word in usual)
        decimals = {len(cell.partition(".")[2]) for cell in usual}
        lacks_decimals = len(usual) >= 20 and last != "0" and len(last.partition(".")[2]) < min(decimals)
        return last in ("", "-") or last.endswith(".") or lacks_decimals

    def _parse(self, block: bytes, wanted: Wanted) -> tuple[pl.DataFrame, int]:
        if self._lenient:
            block = block.replace(b"\0", b"")  # what a memory card holds where the power failed
            block = _COMMENT.sub(self._unless_comment, block) if b"#" in block else block
        if self._separator == _SPACES:
            block = _single_spaced(block)
        as_text, repeated_headers = self._as_text, 0
        types = {index: pl.String() for index, _ in wanted.values()}
        # With decimal commas, Polars would also take the thousands separator in 1.234 for a decimal point.
        typed = {} if self._decimal_comma and b"." in block else dict(wanted.values())
        try:
            cells = self._cells(block, types | {index: typed[index] for index in typed.keys() - as_text})
        except pl.exceptions.ComputeError:
            cells = self._cells(block, types)
            cells, repeated_headers = self._without_headers(cells, min(types))
            if self._decimal_comma is None:
                marked = voters(cells[str(index)] for index, dtype in typed.items() if dtype.is_numeric())
                if marked.str.contains(r"\d").any():
                    self._decimal_comma = has_decimal_commas(marked, in_doubt=self._separator == ";")
            self._as_text |= {
                index
                for index, dtype in typed.items()
                if cells[str(index)].cast(dtype, strict=False).null_count() > cells[str(index)].null_count()
            }
        else:
            if all(dtype == pl.String for dtype in cells.dtypes):
                cells, repeated_headers = self._without_headers(cells, min(types))
        if (surplus := cells[_SURPLUS]).null_count() < cells.height and (long := surplus.str.contains(r"\S")).any():
            row = long.arg_true()[0]
            raise BadCellError("the cell after the last column", row, surplus[row], "under any header")
        commas = bool(self._decimal_comma)
        columns = (
            convert(cells[str(index)].alias(self.columns[index]), dtype, commas, self._misfits, self._lenient).alias(
                name
            )
            for name, (index, dtype) in wanted.items()
        )
        return pl.DataFrame(columns), repeated_headers

    def _unless_comment(self, line: re.Match[bytes]) -> bytes:
        """A row may begin with `#N/A` or an id like `#7`. An emptied line keeps the others' numbers."""
        is_row = len(_cells(line[0].decode(), self._separator)) == len(self.columns) and not line[0].startswith(b"# ")
        return line[0] if is_row else b""

    def _without_headers(self, cells: pl.DataFrame, column: int) -> tuple[pl.DataFrame, int]:
        """With the header's repeats, as in files that were joined, emptied. Also their number."""
        is_header = pl.col(str(column)).str.strip_chars("\ufeff ").eq_missing(self.columns[column].strip())
        repeats = cells.select(is_header.sum()).item()
        return cells.select(pl.when(~is_header).then(pl.all())) if repeats else cells, repeats

    def _cells(self, block: bytes, types: Mapping[int, pl.DataType]) -> pl.DataFrame:
        # One column more than the header has shows the lines whose cells have slipped.
        schema = {str(index): types.get(index, pl.String()) for index in range(len(self.columns))}
        return pl.read_csv(
            block,
            has_header=False,
            separator=self._separator,
            schema=schema | {_SURPLUS: pl.String()},
            columns=[*sorted(types), len(schema)],
            decimal_comma=bool(self._decimal_comma),
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
        )


def next_line(stream: IO[bytes]) -> bytes:
    line = stream.readline(MOST_LINE_BYTES + 1)
    if len(line) > MOST_LINE_BYTES:
        raise _line_too_long()
    return line


def _line_too_long() -> BadContentError:
    return BadContentError(f"a line is longer than the limit of {MOST_LINE_BYTES >> 20} MiB. Save the table as CSV.")


def _whole_lines(stream: IO[bytes], seekable: bool) -> bytes:
    if seekable:  # finding the end first saves copying the block
        start, size = stream.tell(), stream.seek(0, 2)
        stream.seek(min(start + BLOCK_BYTES, size))
        next_line(stream)
        end = stream.tell()
        stream.seek(start)
        block = stream.read(end - start)
    else:
        block = stream.read(BLOCK_BYTES) + next_line(stream)
    start = 0
    while start + MOST_LINE_BYTES < len(block):
        if not (start := block.rfind(b"\n", start, start + MOST_LINE_BYTES + 1) + 1):
            raise _line_too_long()
    return block


def _bounded(block: bytes) -> Iterator[bytes]:
    """The block, halved until no piece has too many lines. An empty line takes a byte, and a full row in memory."""
    slices = np.array_split(np.frombuffer(block, np.uint8), len(block) // _CACHE_BYTES + 1)
    if sum(np.count_nonzero(characters == ord("\n")) for characters in slices) <= _BLOCK_LINES:
        yield block
    else:
        middle = block.rfind(b"\n", 0, len(block) // 2) + 1 or block.find(b"\n") + 1
        yield from _bounded(block[:middle])
        yield from _bounded(block[middle:])


def _separator(line: str) -> str:
    # A comma may be a decimal mark, so any other separator that the line has several of comes first.
    return next((mark for least in (2, 1) for mark in "\t;|," if line.count(mark) >= least), _SPACES)


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip(" ") if separator == _SPACES else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    if len(cells) > MOST_COLUMNS and separator != _SPACES:
        raise BadContentError(f"a line has more cells than the limit of {MOST_COLUMNS:,}. Remove the unused columns.")
    return cells[:MOST_COLUMNS]


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    if separator == _SPACES or '"' in "".join(lines):
        return [_cells(line, separator) for line in lines]
    return [line.split(separator, MOST_COLUMNS) for line in lines]


def _is_bare_ngsim(row: list[str]) -> bool:
    """An id and a frame, then a clock of ten digits or more in the fourth place."""
    clock = row[3]
    return row[0].lstrip("\ufeff")[:1].isdigit() and clock[:1].isdigit() and (len(clock) >= 10 or "E+" in clock.upper())


def _single_spaced(block: bytes) -> bytes:
    """Without the spaces that lead a line or follow another."""
    characters = np.frombuffer(block, np.uint8)
    surplus = characters == ord(" ")
    surplus[1:] &= characters[:-1] <= ord(" ")
    return characters[~surplus].tobytes()

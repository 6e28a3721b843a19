"""Tables whose cells already have types: Parquet, workbooks, and frames in memory."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import IO

import polars as pl

from fingerprint_dag.sources import limits
from fingerprint_dag.sources.decoding.containers import require_unpacked_size
from fingerprint_dag.sources.decoding.numbers import BadCellError, convert, has_decimal_commas
from fingerprint_dag.sources.layout import HEADER_SEARCH_ROWS, Layout, find_header, note_excel_cut
from fingerprint_dag.sources.parts import BadContentError, PartWriter, UnknownFormatError

BATCH_ROWS = 250_000
_SAMPLE_ROWS = 200
_CELL = re.compile(rb"""r=["']([A-Za-z]{1,8})(\d{1,12})["']""")
_FAR_CELL = re.compile(rb"""r=["'](?:[A-Za-z]{2,8}\d|[A-Za-z]\d{8})""")


@dataclass
class TypedTable:
    columns: list[str]
    slices: Callable[[list[int], int], Iterable[pl.DataFrame]]  # those columns, so many rows at a time
    above: list[list[str]] = field(default_factory=list)
    sheet: str = ""

    def sample(self, column: int) -> pl.Series:
        for rows in self.slices([column], _SAMPLE_ROWS):
            try:
                return convert(rows.to_series(), pl.String())
            except BadCellError:
                break  # `batches` will say where
        return pl.Series(dtype=pl.String)

    def batches(self, wanted: Mapping[str, tuple[int, pl.DataType]], out: PartWriter) -> Iterator[pl.DataFrame]:
        indices = sorted({index for index, _ in wanted.values()})
        done, decimal_comma = len(self.above) + 1 if self.sheet else 0, None
        for rows in self.slices(indices, BATCH_ROWS):
            cells = {name: rows.to_series(indices.index(index)) for name, (index, _) in wanted.items()}
            if decimal_comma is None:
                texts = (cells[name] for name, (_, to) in wanted.items() if to.is_numeric())
                sample = (text.head(_SAMPLE_ROWS).drop_nulls() for text in texts if text.dtype == pl.String)
                decimal_comma = has_decimal_commas((cell for column in sample for cell in column), in_doubt=False)
            try:
                yield pl.DataFrame(
                    convert(cells[name].alias(self.columns[index]), dtype, decimal_comma).alias(name)
                    for name, (index, dtype) in wanted.items()
                )
            except BadCellError as error:
                raise error.at(f"row {done + error.row + 1:,}") from None
            done += rows.height
        note_excel_cut(done if self.sheet else done + 1, out)


def frame_table(frame: pl.DataFrame, columns: list[str]) -> TypedTable:
    return TypedTable(columns, lambda indices, size: frame[:, indices].iter_slices(size))


def open_parquet(stream: IO[bytes], size: int, layouts: Sequence[Layout]) -> tuple[TypedTable, Layout]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
    groups = (file.metadata.row_group(group) for group in range(file.metadata.num_row_groups))
    # Constant columns take no room in Parquet, so each row counts too.
    require_unpacked_size(max(sum(group.total_byte_size for group in groups), 8 * file.metadata.num_rows), size)
    names = file.schema_arrow.names

    def slices(indices: list[int], rows: int) -> Iterator[pl.DataFrame]:
        chosen = [names[index] for index in indices]
        return (
            pl.DataFrame(batch).select(map(pl.selectors.by_name, chosen))
            for batch in file.iter_batches(rows, columns=chosen)
        )

    return TypedTable(names, slices), find_header([names], layouts)[1]


def open_sheets(stream: IO[bytes], layouts: Sequence[Layout]) -> Iterator[tuple[TypedTable, Layout]]:
    """Every sheet that holds trajectories: people go on in the next sheet when one is full."""
    import fastexcel

    _require_compact_sheets(stream)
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
                refusals.append(refusal)
            else:
                yield replace(frame_table(cells.slice(number + 1), top[number]), above=top[:number], sheet=name), layout
    except fastexcel.FastExcelError as error:
        raise ValueError(str(error)) from None
    if len(refusals) == len(workbook.sheet_names):
        raise refusals[0] if refusals else UnknownFormatError("it has no sheets. Give a file with trajectories.")


def _require_compact_sheets(stream: IO[bytes]) -> None:
    """A sheet is loaded as a full rectangle, so one cell in its far corner would ask for 500 GB."""
    with zipfile.ZipFile(stream) as workbook:
        for name in workbook.namelist():
            if not any(_FAR_CELL.search(block) for block in _blocks(workbook, name)):
                continue
            width = height = 0
            for block in _blocks(workbook, name):
                cells = _CELL.findall(block)
                width = max([width, *map(_column_number, {letters for letters, _ in cells})])
                height = max([height, *(int(row) for _, row in cells)])
            if width * height > limits.SHEET_CELLS:
                raise BadContentError(
                    f"a sheet spans more than the limit of {limits.SHEET_CELLS:,} cells. Save it as CSV."
                )


def _blocks(workbook: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """They overlap, so that no cell reference is cut in two."""
    with workbook.open(name) as content:
        block = b""
        while more := content.read(1 << 22):
            yield (block := block[-64:] + more)


def _column_number(letters: bytes) -> int:
    return sum((letter & 31) * 26**place for place, letter in enumerate(reversed(letters)))

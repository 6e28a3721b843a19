"""Tables whose cells already have types: Parquet, and frames in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING

import polars as pl

from fingerprint_dag.sources.decoding.containers import require_unpacked_size
from fingerprint_dag.sources.decoding.numbers import (
    MOST_ID_BYTES,
    BadCellError,
    convert,
    has_decimal_commas,
    report_misfits,
    voters,
)
from fingerprint_dag.sources.layout import Layout, Wanted, find_header, note_excel_cut
from fingerprint_dag.sources.parts import BadContentError, PartWriter

if TYPE_CHECKING:
    import pyarrow

BATCH_ROWS = 250_000
_SAMPLE_ROWS = 200


@dataclass
class TypedTable:
    columns: list[str]
    slices: Callable[[list[int], int], Iterable[pl.DataFrame]]  # those columns, so many rows at a time
    above: list[list[str]] = field(default_factory=list)
    sheet: str = ""
    lenient: bool = False

    def sample(self, column: int) -> pl.Series:
        for rows in self.slices([column], _SAMPLE_ROWS):
            try:
                return convert(rows.to_series(), pl.String())
            except BadCellError:
                break  # `batches` will say where
        return pl.Series(dtype=pl.String)

    def batches(self, wanted: Wanted, out: PartWriter) -> Iterator[pl.DataFrame]:
        indices = sorted({index for index, _ in wanted.values()})
        done, decimal_comma = len(self.above) + 1 if self.sheet else 0, None
        misfits: list[int] = []
        for rows in self.slices(indices, BATCH_ROWS):
            cells = {name: rows.to_series(indices.index(index)) for name, (index, _) in wanted.items()}
            texts = [
                cells[name] for name, (_, to) in wanted.items() if to.is_numeric() and cells[name].dtype == pl.String
            ]
            if decimal_comma is None and any(text.str.contains("[.,]").any() for text in texts):
                decimal_comma = has_decimal_commas(voters(texts), in_doubt=False)
            try:
                yield pl.DataFrame(
                    convert(
                        cells[name].alias(self.columns[index]), dtype, bool(decimal_comma), misfits, self.lenient
                    ).alias(name)
                    for name, (index, dtype) in wanted.items()
                )
            except BadCellError as error:
                raise error.at(f"row {done + error.row + 1:,}") from None
            done += rows.height
        report_misfits(misfits, out)
        note_excel_cut(done if self.sheet else done + 1, out)


def frame_table(frame: pl.DataFrame, columns: list[str], lenient: bool = False) -> TypedTable:
    return TypedTable(columns, lambda indices, size: frame[:, indices].iter_slices(size), lenient=lenient)


def open_parquet(stream: IO[bytes], size: int, layouts: Sequence[Layout]) -> tuple[TypedTable, Layout]:
    import pyarrow.parquet

    described = pyarrow.parquet.ParquetFile(stream)
    metadata, schema = described.metadata, described.schema_arrow
    groups = (metadata.row_group(group) for group in range(metadata.num_row_groups))
    # Constant columns take no room in Parquet, so each row counts too.
    require_unpacked_size(max(sum(group.total_byte_size for group in groups), 8 * metadata.num_rows), size)
    names = schema.names
    texts = [
        column.name for column in described.schema if column.physical_type == "BYTE_ARRAY" and column.name in names
    ]
    file = pyarrow.parquet.ParquetFile(
        stream, metadata=metadata, read_dictionary=texts, pre_buffer=False, buffer_size=1 << 20
    )

    def slices(indices: list[int], rows: int) -> Iterator[pl.DataFrame]:
        chosen = [names[index] for index in indices]
        if nested := [names[index] for index in indices if pyarrow.types.is_nested(schema.types[index])]:
            raise BadContentError(f"its column {nested[0][:40]!r} holds lists or records. Give plain values.")
        for batch in file.iter_batches(rows, columns=chosen):
            yield pl.DataFrame(_plain(batch[name], name) for name in chosen)

    layout = find_header([names], layouts)[1]
    return TypedTable(names, slices, lenient=layout.lenient), layout


def _plain(column: "pyarrow.Array", name: str) -> pl.Series:
    """Text is read as a dictionary, so that a long value that many rows share is held once."""
    import pyarrow

    if not pyarrow.types.is_dictionary(column.type):
        return pl.Series(name, column)
    values = pl.Series(name, column.dictionary)
    if values.dtype in (pl.String, pl.Binary) and (values.cast(pl.Binary).bin.size() > MOST_ID_BYTES).any():
        raise BadContentError(f"its column {name[:40]!r} has a value of over {MOST_ID_BYTES} bytes. Shorten it.")
    return values.gather(pl.Series(column.indices))

"""What a format tells the rest of this package, and what it is given to read."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Protocol

import polars as pl

from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.decoding.containers import Member
from fingerprint_dag.sources.parts import BadContentError, PartWriter, UnknownFormatError

EXCEL_ROWS = 1_048_576
HEADER_SEARCH_ROWS = 100
_UNIT = re.compile(r"\s*[(\[](.*)[)\]]\s*$")


class Table(Protocol):
    """Rows under a header, however they are stored."""

    columns: list[str]

    def sample(self, column: int) -> pl.Series:
        """The first few cells of a column, as text."""

    def batches(self, wanted: Mapping[str, tuple[int, pl.DataType]], out: PartWriter) -> Iterator[pl.DataFrame]:
        """All rows, a bounded number at a time: each wanted name holds the column at that index, as that type."""


@dataclass(frozen=True)
class MatchedTable:
    """One table, matched to a layout."""

    table: Table
    columns: dict[str, int]  # where each of the layout's quantities is, if the table has it
    name: str  # for a recording that has no clock
    settings: SourceSettings
    out: PartWriter
    member: Member | None = None

    def batches(self, types: Mapping[str, type[pl.DataType]]) -> Iterator[pl.DataFrame]:
        """Those of the quantities in `types` that the table has."""
        wanted = {name: (self.columns[name], dtype()) for name, dtype in types.items() if name in self.columns}
        return self.table.batches(wanted, self.out)


@dataclass(frozen=True)
class Layout:
    name: str
    spellings: Mapping[str, Sequence[str]]  # for each quantity, the column names it goes by, the usual one first
    required: Sequence[Sequence[str]]  # one quantity from each group
    read: Callable[[MatchedTable], None] = field(default=lambda source: None)

    def find(self, header: Sequence[str]) -> dict[str, int]:
        places = {plain_name(name): index for index, name in reversed(list(enumerate(header)))}
        exact = {name.strip(): index for index, name in reversed(list(enumerate(header)))}
        found = {
            quantity: [exact.get(name, places[plain_name(name)]) for name in names if plain_name(name) in places]
            for quantity, names in self.spellings.items()
        }
        return {quantity: indices[0] for quantity, indices in found.items() if indices}

    def missing(self, found: Mapping[str, int]) -> list[str]:
        groups = (group for group in self.required if not any(quantity in found for quantity in group))
        return [" or ".join(self.spellings[quantity][0] for quantity in group) for group in groups]


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """A column name without its case, punctuation and bracketed unit."""
    return "".join(filter(str.isalnum, _UNIT.sub("", name[:200]).lower()))


def stated_unit(name: str) -> str:
    """The unit in brackets after a column name, in lower case, or nothing."""
    unit = _UNIT.search(name[:200])
    return unit[1].strip().lower() if unit else ""


def find_header(rows: Sequence[Sequence[str]], layouts: Sequence[Layout]) -> tuple[int, Layout]:
    """The first row that names all that some layout requires, and the first such layout."""
    nearest: tuple[int, str] = (1, "")
    for number, row in enumerate(rows):
        for layout in layouts:
            found = layout.find(row)
            if not (missing := layout.missing(found)):
                return number, layout
            if len(found) > nearest[0] and 4 * len(found) >= len(row):
                nearest = len(found), f"it looks like {layout.name}, but has no column {', and no '.join(missing)}."
    remedy = "For a table of your own, name its columns in the column_map setting."
    if nearest[1]:
        raise BadContentError(f"{nearest[1]} Export it again with that column. {remedy}")
    raise UnknownFormatError(f"its columns are not those of NGSIM, highD, SUMO or TGSIM. {remedy}")


def note_excel_cut(lines: int, out: PartWriter) -> None:
    # Publishers' own files stop at this limit, with the header or without it.
    if lines in (EXCEL_ROWS, EXCEL_ROWS + 1):
        out.note("cut_at_excel_limit", "The file ends at Excel's limit of 1,048,576 rows, so it is probably cut short.")
    elif lines == 65_536:
        out.note("cut_at_excel_limit", "The file ends at old Excel's limit of 65,536 rows, so it may be cut short.")

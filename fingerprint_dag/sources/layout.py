"""What a format tells the rest of this package, and what it is given to read."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import zip_longest
from typing import Protocol

import polars as pl

from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.decoding.containers import Member
from fingerprint_dag.sources.parts import ATTRIBUTE, BadContentError, PartWriter, UnknownFormatError
from fingerprint_dag.sources.report import Clock, Conventions, Part
from fingerprint_dag.sources.units import is_unit

Wanted = Mapping[str, tuple[int, pl.DataType]]  # by the name that it is to have, a column's index and type

MOST_COLUMNS = 2_000
EXCEL_ROWS = 1_048_576
HEADER_SEARCH_ROWS = 1_000
MORE_HEADER_ROWS = 5
_VALUE = re.compile(r"[-+]?[.,]?\d[\d\s.,/'eE+-]*[^\s:]*|.*\d:\d\d.*")
_UNIT = re.compile(r"\s*[(\[](.*)[)\]]\s*$")


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """A column name without its case, punctuation and bracketed unit."""
    return "".join(filter(str.isalnum, _UNIT.sub("", unicodedata.normalize("NFC", name[:200])).lower()))


class Table(Protocol):
    """Rows under a header, however they are stored."""

    columns: list[str]
    above: list[list[str]]  # the rows above the header
    sheet: str

    def sample(self, column: int) -> pl.Series:
        """The first few cells of a column, as text."""

    def batches(self, wanted: Wanted, out: PartWriter) -> Iterator[pl.DataFrame]:
        """All rows, a bounded number at a time."""


@dataclass(frozen=True)
class MatchedTable:
    """One table, matched to a layout."""

    table: Table
    columns: dict[str, int]  # where each of the layout's quantities is, if the table has it
    settings: SourceSettings
    out: PartWriter
    member: Member | None = None
    number: int = 1  # among the tables of its file

    def part(self, site: str, conventions: Conventions, variant: str = "", clock: Clock | None = None) -> Part:
        """`variant` tells the part from others of this table, also from those that other metadata would give."""
        return Part(
            name=f"{self.number} {variant}",
            site=site,
            conventions=conventions,
            clock=clock,
            member=self.member.inner_path if self.member else "",
            sheet=self.table.sheet,
            table=self.number,
        )

    def companions(self) -> dict[str, Member]:
        """The files beside this one, by name. On disk, these are only the ones that `files.companions` names."""
        return self.member.siblings() if self.member else {}

    def header(self, quantity: str) -> str:
        return self.table.columns[self.columns[quantity]]

    def batches(self, types: Mapping[str, type[pl.DataType]]) -> Iterator[pl.DataFrame]:
        """Those of the quantities in `types` that the table has, and the columns of the `attributes` setting."""
        wanted = {name: (self.columns[name], dtype()) for name, dtype in types.items() if name in self.columns}
        attributes = Layout("", {ATTRIBUTE + name: [name] for name in self.settings.attributes}, [])
        wanted |= {name: (index, pl.String()) for name, index in attributes.find(self.table.columns).items()}
        return self.table.batches(wanted, self.out)


@dataclass(frozen=True)
class Layout:
    name: str
    spellings: Mapping[str, Sequence[str]]  # for each quantity, the column names it goes by, the usual one first
    required: Sequence[Sequence[str]]  # one quantity from each group
    read: Callable[[MatchedTable], None] = field(default=lambda source: None)
    comment: str | None = None  # what starts a line that is no header, though it may list the columns

    lenient: bool = False  # a logger wrote it: words may stand for no value, and the header may have more rows
    last_resort: bool = False  # its names are so common that a table which nearly fits the column map is not this
    key: Callable[[str], str] = plain_name  # what of a name has to be equal

    def find(self, header: Sequence[str]) -> dict[str, int]:
        return {quantity: indices[0] for quantity, indices in self.matches(header).items()}

    def matches(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each quantity that the header has, the columns that come nearest to its name."""
        if self.comment and header and header[0].startswith(self.comment):
            return {}
        places: dict[str, list[int]] = {}
        for index, name in enumerate(header):
            places.setdefault(self.key(name), []).append(index)
        found = {}
        for quantity, names in self.spellings.items():
            for name in names:
                if alike := places.get(self.key(name)):
                    nearness = {index: _nearness(header[index].strip(), name) for index in alike}
                    found[quantity] = [index for index in alike if nearness[index] == max(nearness.values())]
                    break
        return found

    def missing(self, found: Mapping[str, int]) -> list[str]:
        groups = (group for group in self.required if not any(quantity in found for quantity in group))
        return [" or ".join(self.spellings[quantity][0] for quantity in group[:3]) for group in groups]


def _nearness(column: str, name: str) -> tuple[bool, bool]:
    """Equal but for a row of units; or beginning alike, as `Speed (OBD)(km/h)` does with `speed (OBD)`."""
    return f"{column} [".startswith(f"{name} ["), column.lower().startswith(name.lower())


def stated_unit(name: str) -> str:
    """The unit in brackets after a column name, in lower case, or nothing."""
    unit = _UNIT.search(name[:200])
    return unit[1].strip().lower() if unit else ""


def find_header(rows: Iterable[Sequence[str]], layouts: Sequence[Layout]) -> tuple[int, Layout]:
    """The first row that names all that some layout requires, and the first such layout."""
    nearest, least_missing = (1, ""), layouts[0].missing({})
    for number, row in enumerate(rows):
        is_near_map = False
        for layout in layouts if row else ():
            found = layout.find(row)
            if not (missing := layout.missing(found)) and not (layout.last_resort and is_near_map):
                return number, layout
            least_missing, shared = min(least_missing, missing, key=len), len(set(found.values()))
            is_near = shared >= max(2, len(missing)) and 2 * shared >= min(len(row), len(layout.spellings))
            if is_near and not layout.last_resort:
                is_near_map |= layout.lenient
                if shared > nearest[0] or layout.lenient:
                    lacks = ", and no ".join(missing)
                    cause = f"it shares {shared} column names with {layout.name}, but has no column {lacks}."
                    nearest = MOST_COLUMNS if layout.lenient else shared, cause
    if len(layouts) == 1:
        raise BadContentError(f"it has no column {', and no '.join(least_missing)}. Name its columns in a header row.")
    remedy = "For a table of your own, name its columns in the column_map setting (docs/formats.md)."
    if nearest[1]:
        raise BadContentError(f"{nearest[1]} If it is in that format, export it again in full. {remedy}")
    raise UnknownFormatError(f"its columns are not those of {', '.join(layout.name for layout in layouts)}. {remedy}")


def whole_header(header: list[str], below: Sequence[Sequence[str]], layout: Layout) -> tuple[list[str], int]:
    """The header, as `speed [km/h]` if a row of units is below it, and how many of the rows below belong to it."""
    count = 0
    for row in below[: MORE_HEADER_ROWS if layout.lenient else 1]:
        cells = [cell.strip(" ()[]") for cell in row]
        if any(map(_VALUE.fullmatch, cells)):
            break
        if any(map(is_unit, cells)):
            pairs = zip_longest(header, cells[: len(header)], fillvalue="")
            header = [f"{name} [{unit}]" if unit else name for name, unit in pairs]
        elif not layout.lenient:
            break
        count += 1
    return header, count


def note_excel_cut(lines: int, out: PartWriter) -> None:
    # Publishers' own files stop at this limit, with the header or without it.
    if lines in (EXCEL_ROWS, EXCEL_ROWS + 1):
        out.note("cut_at_excel_limit", "The file ends at Excel's limit of 1,048,576 rows, so it is probably cut short.")
    elif lines == 65_536:
        out.note("cut_at_excel_limit", "The file ends at old Excel's limit of 65,536 rows, so it may be cut short.")

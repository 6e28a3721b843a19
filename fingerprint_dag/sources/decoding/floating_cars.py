"""SUMO's floating-car XML as a table.

Its elements are flat, and only their attributes matter. So Polars splits the text into tags at `<`, and each tag into
names and values at `"`, which takes less time than an XML parser needs just to pass over it.
"""

import html
import re
from collections.abc import Iterator

import polars as pl

from fingerprint_dag.sources.decoding.containers import MOST_LINE_BYTES, Member
from fingerprint_dag.sources.decoding.markup import element_too_long, elements
from fingerprint_dag.sources.decoding.numbers import BadCellError, convert, report_misfits
from fingerprint_dag.sources.decoding.text import as_utf8, with_plain_lines
from fingerprint_dag.sources.layout import Wanted
from fingerprint_dag.sources.parts import BadContentError, PartWriter, UnknownFormatError

BLOCK_BYTES = 8 << 20
PERSON_TYPE = "DEFAULT_PEDTYPE"
_TIME = "timestep_time"
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.S)
_NAME = re.compile(r"(?:vehicle|person)?\s+([\w:.-]+)\s*=\s*")
_END = re.compile(r"\s*/?>\s*")
_OPTION = re.compile(rb'<([\w.-]+)\s+value="([^"]*)')
_OPTIONS_BYTES = 1 << 16
_MOST_ATTRIBUTES = 64
_MOST_SHAPES = 100
# In a block. Even a step with no vehicles takes 22 bytes.
_MOST_TAGS = 500_000


class FloatingCarTable:
    """One row a `vehicle` or `person`, under the column names of SUMO's CSV output. `above` are the run's options."""

    def __init__(self, member: Member) -> None:
        self._member, self.sheet = with_plain_lines(member), ""
        self.above = _options(self._member)
        self._misfits: list[int] = []
        self._first = _first_vehicle(member)
        self._attributes = list(self._first)
        self.columns = [name if name == _TIME else f"vehicle_{name}" for name in self._first]

    def sample(self, column: int) -> pl.Series:
        return pl.Series([self._first[self._attributes[column]]])

    def batches(self, wanted: Wanted, out: PartWriter) -> Iterator[pl.DataFrame]:
        time = None
        for block in self._blocks(out):
            tags = _tags(block, min(len(self._first), _MOST_ATTRIBUTES))
            times = pl.when(pl.col("name0").str.contains(r"^timestep\s+time\s*=")).then("value0")
            tags = tags.with_columns(times.forward_fill().fill_null(pl.lit(time, pl.String)).alias(_TIME))
            time = tags[_TIME][-1]
            shapes = list(_by_attribute(tags.filter(pl.col("name0").str.contains(r"^vehicle\s"))))
            if "type" in self._attributes:  # by which alone a person is then known
                persons = _by_attribute(tags.filter(pl.col("name0").str.contains(r"^person\s")))
                shapes += (each.with_columns(type=pl.lit(PERSON_TYPE)) for each in persons)
            if shapes:
                rows = pl.concat(shapes, how="diagonal", rechunk=True)
                yield self._typed(_unescaped(rows) if b"&" in block else rows, wanted)
        report_misfits(self._misfits, out)

    def _blocks(self, out: PartWriter) -> Iterator[bytes]:
        """Whole tags, without comments."""
        rest = b""
        with self._member.open() as stream:
            while more := stream.read(BLOCK_BYTES):
                block = rest + more
                comment = block.rfind(b"<!--")
                end = comment if comment >= 0 and block.find(b"-->", comment) < 0 else max(block.rfind(b"<"), 0)
                block, rest = _COMMENT.sub(b"", block[:end]) if comment >= 0 else block[:end], block[end:]
                if len(rest) > MOST_LINE_BYTES:
                    raise element_too_long()
                if block.count(b"<") > _MOST_TAGS:
                    raise BadContentError(
                        "its XML is crowded with empty tags, which SUMO never writes. Write it again."
                    )
                if b"<" in block:
                    yield as_utf8(block)
        if not rest.startswith((b"</fcd-export", b"<!--")):
            out.note("cut_short", "The XML ends before its last element is closed, so the file is cut short.")
            if rest.rstrip().endswith(b"/>"):
                yield as_utf8(rest)

    def _typed(self, rows: pl.DataFrame, wanted: Wanted) -> pl.DataFrame:
        rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in self._attributes if name not in rows)
        try:
            return pl.DataFrame(
                convert(rows[self._attributes[index]], dtype, misfits=self._misfits).alias(name)
                for name, (index, dtype) in wanted.items()
            )
        except BadCellError as error:
            raise error.at(f"the step at {str(rows[_TIME][error.row])[:20]!r}") from None


def _options(member: Member) -> list[list[str]]:
    """Each name and value. SUMO lists them before the first step, in a comment or a `metadata` element."""
    head = member.head(_OPTIONS_BYTES).partition(b"<timestep")[0]
    return [[cell.decode(errors="replace") for cell in option] for option in _OPTION.findall(head)]


def _first_vehicle(member: Member) -> dict[str, str]:
    """Its attributes. Up to there an XML parser reads the file, and so checks what kind of document it is."""
    found, time = elements(member), ""
    if (root := next(found)[0]) != "fcd-export":
        raise UnknownFormatError(f"it is XML, but {root[:40]!r} and not SUMO's fcd-export. Give the --fcd-output file.")
    for tag, attributes in found:
        if tag == "vehicle":
            return attributes | {_TIME: time}
        time = attributes.get("time", time)
    raise BadContentError("it holds no vehicles. Give a file with trajectories.")


def _tags(block: bytes, attributes: int) -> pl.DataFrame:
    """A row for each tag. `name0` also holds the tag's own name, and the last name is the end of the tag."""
    tags = pl.read_csv(
        block,
        has_header=False,
        separator='"',
        eol_char="<",
        quote_char=None,
        schema={f"{kind}{place}": pl.String for place in range(attributes) for kind in ("name", "value")},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
    )
    return _tags(block, _MOST_ATTRIBUTES) if tags[:, -1].count() and attributes < _MOST_ATTRIBUTES else tags


def _by_attribute(tags: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The tags that have the same attributes, with a column for each. SUMO gives nearly all vehicles the same."""
    shapes = tags.partition_by(pl.selectors.starts_with("name"), as_dict=True, include_key=False)
    for shape, rows in shapes.items():
        cells = [cell for cell in shape if cell is not None]
        found = [_NAME.fullmatch(cell) for cell in cells[:-1]]
        if len(shapes) > _MOST_SHAPES or not (_END.fullmatch(cells[-1]) and all(found)):
            raise BadContentError(f"its XML is damaged in the step at {str(rows[_TIME][0])[:20]!r}. Write it again.")
        yield rows.select(_TIME, **{name[1]: f"value{place}" for place, name in enumerate(found) if name})


def _unescaped(rows: pl.DataFrame) -> pl.DataFrame:
    def unescaped(cells: pl.Series) -> pl.Series:
        escaped = cells.filter(cells.str.contains("&", literal=True)).unique()
        return cells.replace(escaped, pl.Series(list(map(html.unescape, escaped)), dtype=pl.String))

    return pl.DataFrame(map(unescaped, rows))

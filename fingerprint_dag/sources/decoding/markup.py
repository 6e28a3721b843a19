"""XML as a stream of elements, and SUMO's floating-car XML as a table."""

from collections.abc import Iterator, Mapping
from xml.parsers import expat

import polars as pl

from fingerprint_dag.sources import limits
from fingerprint_dag.sources.decoding.containers import Member
from fingerprint_dag.sources.decoding.numbers import BadCellError, convert
from fingerprint_dag.sources.parts import BadContentError, PartWriter, UnknownFormatError

Element = tuple[str, dict[str, str]]

_BLOCK_BYTES = 1 << 16
_BATCH_ROWS = 50_000


class CutShortError(BadContentError):
    """The document ends before its root element does."""


def elements(member: Member) -> Iterator[Element]:
    """Each element's tag and attributes, in the document's order. No tree is built and no entity is expanded."""
    found: list[Element] = []
    depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > limits.XML_DEPTH:
            raise BadContentError(
                f"its XML is nested deeper than the limit of {limits.XML_DEPTH}. Give SUMO's own output."
            )
        found.append((tag, attributes))

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1

    def refuse_doctype(*declaration: object) -> None:
        raise BadContentError("its XML has a DOCTYPE, which SUMO never writes. Remove it.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.StartDoctypeDeclHandler = refuse_doctype
    with member.open() as stream:
        silent_bytes, block = 0, b" "
        while block:
            block = stream.read(_BLOCK_BYTES)
            try:
                parser.Parse(block, not block)
            except (expat.ExpatError, LookupError) as error:
                yield from found
                refusal = BadContentError if block else CutShortError
                raise refusal(f"its XML is damaged ({error}). Write it again.") from None
            silent_bytes = 0 if found else silent_bytes + len(block)
            if silent_bytes > limits.LINE_BYTES:
                raise BadContentError(
                    f"an XML element is longer than the limit of {limits.LINE_BYTES >> 20} MiB. Write it again."
                )
            yield from found
            found.clear()


class FloatingCarTable:
    """One row a `vehicle` element, under the column names of SUMO's CSV output."""

    def __init__(self, member: Member) -> None:
        self._member = member
        if (root := next(elements(member))[0]) != "fcd-export":
            raise UnknownFormatError(
                f"it is XML, but {root[:40]!r} and not SUMO's fcd-export. Give the --fcd-output file."
            )
        if not (first := next(self._rows(), None)):
            raise BadContentError("it holds no vehicles. Give a file with trajectories.")
        self._first, self.sheet = first, ""
        self.above: list[list[str]] = []
        self._attributes = list(first)
        self.columns = [name if name == "timestep_time" else f"vehicle_{name}" for name in first]

    def sample(self, column: int) -> pl.Series:
        return pl.Series([self._first[self._attributes[column]]])

    def batches(self, wanted: Mapping[str, tuple[int, pl.DataType]], out: PartWriter) -> Iterator[pl.DataFrame]:
        rows: list[dict[str, str]] = []
        try:
            for row in self._rows():
                rows.append(row)
                if len(rows) == _BATCH_ROWS:
                    yield self._typed(rows, wanted)
                    rows.clear()
        except CutShortError:
            out.note("cut_short", "The XML ends before its last element is closed, so the file is cut short.")
        yield self._typed(rows, wanted)

    def _rows(self) -> Iterator[dict[str, str]]:
        time = ""
        for tag, attributes in elements(self._member):
            if tag == "vehicle":
                attributes["timestep_time"] = time
                yield attributes
            elif tag == "timestep":
                time = attributes.get("time", "")

    def _typed(self, rows: list[dict[str, str]], wanted: Mapping[str, tuple[int, pl.DataType]]) -> pl.DataFrame:
        def cells(attribute: str) -> pl.Series:
            return pl.Series(attribute, [row.get(attribute) or None for row in rows], pl.String)

        try:
            return pl.DataFrame(
                convert(cells(self._attributes[index]), dtype).alias(name) for name, (index, dtype) in wanted.items()
            )
        except BadCellError as error:
            raise error.at(f"the step at {rows[error.row]['timestep_time'][:20]!r}") from None

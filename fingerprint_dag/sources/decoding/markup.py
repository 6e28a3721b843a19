"""XML as a stream of elements."""

from collections.abc import Iterator
from xml.parsers import expat

from fingerprint_dag.sources.decoding.containers import MOST_LINE_BYTES, Member
from fingerprint_dag.sources.parts import BadContentError

Element = tuple[str, dict[str, str]]

_MOST_XML_DEPTH = 32
_BLOCK_BYTES = 1 << 16


def elements(member: Member) -> Iterator[Element]:
    """Each element's tag and attributes, in the document's order. No tree is built and no entity is expanded."""
    found: list[Element] = []
    depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > _MOST_XML_DEPTH:
            raise BadContentError(
                f"its XML is nested deeper than the limit of {_MOST_XML_DEPTH}. Give it as it was written."
            )
        found.append((tag, attributes))

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1

    def refuse_doctype(*declaration: object) -> None:
        raise BadContentError("its XML has a DOCTYPE, which no known format has. Remove it.")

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
                raise BadContentError(f"its XML is damaged ({error}). Write it again.") from None
            silent_bytes = 0 if found else silent_bytes + len(block)
            if silent_bytes > MOST_LINE_BYTES:
                raise element_too_long()
            yield from found
            found.clear()


def element_too_long() -> BadContentError:
    return BadContentError(f"an XML element is longer than the limit of {MOST_LINE_BYTES >> 20} MiB. Write it again.")

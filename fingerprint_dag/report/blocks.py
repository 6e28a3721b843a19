"""The pieces that a page is laid out from. Their text is plain, and the templates escape it."""

from collections.abc import Sequence
from dataclasses import dataclass

from fingerprint_dag.report.plotting import Figure

UNKNOWN = "–"


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()  # the columns that are set flush right


@dataclass(frozen=True)
class Block:
    """A question and its answer. With no figure and no table, `reading` says why there is none."""

    name: str  # its id in the page, and the name of a saved figure
    title: str
    reading: str
    figure: Figure | None = None
    table: Table | None = None
    wide: bool = False


def present(*blocks: Block | None) -> list[Block]:
    """The blocks that there is data for."""
    return [block for block in blocks if block]


def shown(value: float | None, pattern: str = ",.0f") -> str:
    return UNKNOWN if value is None else format(value, pattern).replace("-", "−")

"""The pieces that a page is laid out from. Their text is plain, and the templates escape it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from fingerprint_dag.report.plotting import PlotlyFigure

UNKNOWN = "–"


@dataclass(frozen=True)
class Link:
    """A cell that leads to a vehicle or a trip."""

    text: str
    site: str
    recording: str
    vehicle_id: str


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[str | Link]]
    numeric: Sequence[int] = ()  # the columns that are set flush right
    stacks: bool = False  # on a narrow screen, each row's first cell takes a line, and the others follow under it


@dataclass(frozen=True)
class Block:
    """A question and its answer. With no figure and no table, `reading` says why there is none.

    With both, the table holds the figure's numbers for the keyboard and for screen readers, and is folded away.
    """

    name: str  # its id in the page, and the name of a saved figure
    title: str
    reading: str
    figure: PlotlyFigure | None = None
    table: Table | None = None
    wide: bool = False
    finding: str | None = None  # for the top of the page, where it must make sense without the block


def present(*blocks: Block | None) -> list[Block]:
    """The blocks that there is data for."""
    return [block for block in blocks if block]


def without_holes(blocks: Sequence[Block]) -> list[Block]:
    """Blocks stand in pairs. One that has no partner takes the whole width."""
    laid: list[Block] = []
    for wide, group in groupby(blocks, lambda block: block.wide):
        run = list(group)
        laid += run if wide or len(run) % 2 == 0 else [*run[:-1], replace(run[-1], wide=True)]
    return laid


def shown(value: float | None, pattern: str = ",.0f") -> str:
    return UNKNOWN if value is None else format(value, pattern).replace("-", "−")


def shown_interval(low: float | None, high: float | None, pattern: str) -> str:
    return UNKNOWN if low is None or high is None else f"{shown(low, pattern)} to {shown(high, pattern)}"


def interval_note(low: float | None, high: float | None, pattern: str) -> str:
    """For the brackets after a figure in a sentence."""
    known = low is not None and high is not None
    return f"95% interval {shown_interval(low, high, pattern)}" if known else "too few people for an interval"

"""Plotly figures and tables as plain data for the scripts. The look that figures share is in static/plots.js."""

import html
import textwrap
from collections.abc import Iterable
from typing import Any

import polars as pl
import polars.selectors as cs

PlotlyFigure = dict[str, Any]
PlotlyTrace = dict[str, Any]

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c7a00", "#222222")
SYMBOLS = ("circle", "diamond", "square", "triangle-up", "triangle-down", "cross", "x", "star", "hexagram", "pentagon")
BLUE = COLOURS[0]
MUTED, GREY = "#55626f", "#a3acb5"
LINE_HEIGHT = 16
PHONE_LINE = 28  # the characters of an axis title or a legend entry that fit beside labelled rows
DIVERGING = [[0, "#2c7fb8"], [0.5, "#f7f7f5"], [1, "#e08214"]]
SEQUENTIAL = [[0, "#f3f7fa"], [1, "#8fc1e3"]]  # light enough for dark figures on it


def columns_of(table: pl.DataFrame) -> dict[str, list[Any]]:
    """JSON has no infinity, and digits that the page never shows are most of a number's size."""
    numbers = cs.float().cast(pl.Float64)
    # Cut off and not rounded: 66.4996 would become 66.5, and show as 67 beside an explanation that says 66.
    shortened = (numbers * 1000).floor() / 1000
    return table.with_columns(pl.when(numbers.is_finite()).then(shortened.round(3))).to_dict(as_series=False)


def figure(
    traces: list[PlotlyTrace], x: dict[str, Any], y: dict[str, Any], height: int = 320, **layout: Any
) -> PlotlyFigure:
    return {"data": traces, "layout": {"xaxis": x, "yaxis": y, "height": height, **layout}}


def axis(title: str, **options: Any) -> dict[str, Any]:
    return {"title": {"text": title}, **options}


def rows_axis() -> dict[str, Any]:
    """An axis of names, read from the top down."""
    return {"type": "category", "autorange": "reversed", "showgrid": False, "ticks": "", "showline": False, "dtick": 1}


def rows_height(labels: Iterable[str], least: int) -> int:
    """The pixels that evenly spaced rows take, so that labels of several lines stay apart."""
    lines = [label.count("<br>") + 1 for label in labels]
    return len(lines) * max(least, LINE_HEIGHT * max(lines) + 2)


def colour_bar(title: str) -> dict[str, Any]:
    return {"title": {"text": title}}


def marker(number: int, **options: Any) -> dict[str, Any]:
    """A series has a shape as well as a colour, for print in grey."""
    return {"color": COLOURS[number % len(COLOURS)], "symbol": SYMBOLS[number % len(SYMBOLS)], **options}


def plain(text: str, width: int | None = None) -> str:
    """Text that Plotly, which reads tags and entities, shows as it is."""
    return "<br>".join(html.escape(line, quote=False) for line in (textwrap.wrap(text, width) if width else [text]))


def with_intervals(trace: PlotlyTrace, along: str, values: pl.Series, low: pl.Series, high: pl.Series) -> PlotlyTrace:
    """The trace as dots with error bars along "x" or "y". Its name should say what the bars are."""
    bars = {"array": (high - values).round(4).to_list(), "arrayminus": (values - low).round(4).to_list()}
    dots = {"type": "scatter", "mode": "markers", "showlegend": True, along: values.round(4).to_list()}
    return dots | {f"error_{along}": bars | {"thickness": 1.5, "width": 0}} | trace

"""Who drives how?"""

import numpy as np
import polars as pl

from fingerprint_dag.drivers.reference.population import Reference
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.drivers.wording import counted
from fingerprint_dag.report.blocks import Block, Table, present, shown
from fingerprint_dag.report.plotting import DIVERGING, GREY, axis, colour_bar, figure, marker, plain, rows_axis

SCORE = "aggressiveness_score"
SCORE_BIN = 5
NO_STYLE = "no distinct style"

Groups = list[tuple[str, dict[str, str], pl.DataFrame]]  # a style, its marker, and its drivers' `row` and score


def population_blocks(drivers: pl.DataFrame, reference: Reference, map_block: Block | None) -> list[Block]:
    if not drivers[SCORE].count():
        return []
    groups = by_style(drivers, reference)
    return present(
        _scores(drivers, groups, reference), _traits(drivers, reference), _styles(groups, reference), map_block
    )


def style_markers(reference: Reference) -> dict[str, dict[str, str]]:
    return {NO_STYLE: {"color": GREY}} | {style.name: marker(number) for number, style in enumerate(reference.styles)}


def by_style(drivers: pl.DataFrame, reference: Reference) -> Groups:
    """The drivers who have a score."""
    rows = drivers.select(SCORE, pl.col("style").fill_null(NO_STYLE)).with_row_index("row").drop_nulls(SCORE)
    return [(name, look, rows.filter(style=name)) for name, look in style_markers(reference).items()]


def _scores(drivers: pl.DataFrame, groups: Groups, reference: Reference) -> Block:
    edges = np.arange(0, 101, SCORE_BIN)
    bars = [
        {
            "type": "bar",
            "name": plain(name),
            "x": (edges[:-1] + SCORE_BIN / 2).tolist(),
            "y": np.histogram(members[SCORE].to_numpy(), edges)[0].tolist(),
            "marker": {"color": look["color"]},
            "hovertemplate": "%{y:,} drivers",
        }
        for name, look, members in groups
        if members.height
    ]
    above, below = (drivers["score_low"] > 50).sum(), (drivers["score_high"] < 50).sum()
    width = drivers.select((pl.col("score_high") - pl.col("score_low")).median()).item()
    reading = (
        "The score places a driver among others in the same traffic, where 50 is typical. A driver of whom little "
        "was seen stays near 50, and one of whom too little was seen has no score. "
        f"Half of the {reference.interval:.0%} intervals are wider than {width:.0f} points."
    )
    finding = (
        f"Of {counted(drivers[SCORE].count(), 'score')}, {above:,} {'is' if above == 1 else 'are'} clearly more "
        f"aggressive than typical and {below:,} clearly calmer, by their {reference.interval:.0%} intervals."
    )
    x = axis("Aggressiveness score (0 to 100)", range=[0, 100])
    plot = figure(bars, x, axis("Drivers (count)"), 420, barmode="stack", bargap=0.08, showlegend=True)
    return Block("scores", "How are the scores spread?", reading, plot, finding=finding)


def _styles(groups: Groups, reference: Reference) -> Block | None:
    sizes = {name: members.height for name, _, members in groups}
    if not (styles := [style for style in reference.styles if sizes[style.name]]):
        return None
    traits = [trait for trait in TRAITS if trait.styles and all(trait.name in style.traits for style in styles)]
    cells = {
        "type": "heatmap",
        "x": [plain(trait.label, 14) for trait in traits],
        "y": [plain(f"{style.name} ({sizes[style.name]:,})", 14) for style in styles],
        "z": [[round(style.traits[trait.name], 1) + 0.0 for trait in traits] for style in styles],
        "zmid": 0,
        "colorscale": DIVERGING,
        "colorbar": colour_bar("Mean trait (SD)"),
        "texttemplate": "%{z:.1f}",
        "textfont": {"size": 11},
        "xgap": 2,
        "ygap": 2,
        "hovertemplate": "%{x}: %{z:+.1f} SD<extra></extra>",
    }
    reading = (
        "Each row is a style, with its number of drivers: orange is more of a trait than others, blue is less. "
        "A driver has a style only where they are probably in the outer quarter of a trait."
    )
    x = {"type": "category", "showgrid": False, "ticks": "", "showline": False, "dtick": 1, "tickangle": -90}
    plot = figure([cells], x, rows_axis(), max(min(420, 170 + 70 * len(styles)), 130 + 42 * len(styles)))
    return Block("styles", "Which styles are there?", reading, plot)


def _traits(drivers: pl.DataFrame, reference: Reference) -> Block:
    rows = [
        (
            trait.label,
            shown(reference.weights[trait.name] or None, ".0%"),
            shown(reference.reliabilities[trait.name], ".2f"),
            shown(drivers[trait.name].count()),
        )
        for trait in TRAITS
    ]
    reading = (
        "Each trait compares a driver with others in the same conditions. Reliability is how well the first and "
        "second half of a vehicle's driving agree, from 0 to 1. A trait with no weight only describes; one with no "
        "reliability could not be measured in the data that the model was fitted to."
    )
    table = Table(["Trait", "Weight", "Reliability", "Drivers"], rows, numeric=(1, 2, 3))
    return Block("traits", "What goes into the score?", reading, table=table)

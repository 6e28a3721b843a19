"""Who drives how, and who resembles whom?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.reference.scores import SCORE, Reference
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.drivers.similar import trait_points
from fingerprint_dag.report.blocks import Block, Table, present, shown
from fingerprint_dag.report.plotting import DIVERGING, GREY, axis, figure, marker, plain, rows_axis, rows_height
from fingerprint_dag.wording import counted

SCORE_BIN = 5
FEW_SCORES = 20  # with fewer, Plotly would count in halves
MOST_MAPPED = 2500
NO_STYLE = "no distinct style"
STYLE_TRAITS = {trait.name: trait.label for trait in TRAITS if trait.styles}

Groups = list[tuple[str, dict[str, str], pl.DataFrame]]  # a style, its marker, and its drivers' `row` and score


def population_blocks(
    drivers: pl.DataFrame, reference: Reference, map_block: Block | None, logs: bool = False
) -> list[Block]:
    """Styles and the map of traits describe drivers, and a log is only one of a driver's trips."""
    if not drivers[SCORE].count():
        return []
    groups = by_style(drivers, reference)
    both = [_scores(drivers, groups, reference, "trip" if logs else "driver"), _traits(drivers, reference, logs)]
    return both if logs else present(*both, _styles(drivers, reference), map_block)


def style_markers(reference: Reference) -> dict[str, dict[str, str]]:
    return {NO_STYLE: {"color": GREY}} | {style.name: marker(number) for number, style in enumerate(reference.styles)}


def by_style(drivers: pl.DataFrame, reference: Reference) -> Groups:
    """The drivers who have a score."""
    rows = drivers.select(SCORE, pl.col("style").fill_null(NO_STYLE)).with_row_index("row").drop_nulls(SCORE)
    return [(name, look, rows.filter(style=name)) for name, look in style_markers(reference).items()]


def _scores(drivers: pl.DataFrame, groups: Groups, reference: Reference, noun: str) -> Block:
    edges = np.arange(0, 101, SCORE_BIN)
    bars = [
        {
            "type": "bar",
            "name": plain(name),
            "x": (edges[:-1] + SCORE_BIN / 2).tolist(),
            "y": np.histogram(members[SCORE].to_numpy(), edges)[0].tolist(),
            "marker": {"color": look["color"]},
            "hovertemplate": f"%{{y:,}} {noun}s",
        }
        for name, look, members in groups
        if members.height
    ]
    width = drivers.select((pl.col("score_high") - pl.col("score_low")).median()).item()
    reading = (
        f"The score places a {noun} among others in the same conditions, where 50 is typical. It stays near 50 where "
        "little was seen, and there is none where that was too little. "
        f"Half of the {reference.interval:.0%} intervals are wider than {width:.0f} points."
    )
    finding = clearly_unlike_typical(drivers, noun, reference.interval)
    x = axis("Aggressiveness score (0 to 100)", range=[0, 100])
    y = axis(f"{noun.capitalize()}s (count)", dtick=1 if drivers[SCORE].count() < FEW_SCORES else None)
    plot = figure(bars, x, y, 420, barmode="stack", bargap=0.08, showlegend=bool(reference.styles))
    return Block("scores", "How are the scores spread?", reading, plot, finding=finding)


def clearly_unlike_typical(scores: pl.DataFrame, noun: str, level: float) -> str:
    """How many intervals lie wholly above 50, and how many below."""
    above, below = (scores["score_low"] > 50).sum(), (scores["score_high"] < 50).sum()
    return (
        f"Of {counted(scores[SCORE].count(), f'scored {noun}')}, {f'{above:,}' if above else 'none'} "
        f"{'are' if above > 1 else 'is'} clearly more aggressive than typical and "
        f"{f'{below:,}' if below else 'none'} clearly calmer, by their {level:.0%} intervals."
    )


def style_means(drivers: pl.DataFrame) -> dict[str, dict[str, Any]]:
    """By style, the count of these `drivers` and their mean of each trait: None where none of them showed it."""
    means = drivers.drop_nulls("style").group_by("style").agg(pl.mean(*STYLE_TRAITS).round(3), drivers=pl.len())
    return {row.pop("style"): row for row in means.iter_rows(named=True)}


def _styles(drivers: pl.DataFrame, reference: Reference) -> Block | None:
    means = style_means(drivers)
    if not (styles := {style.name: means[style.name] for style in reference.styles if style.name in means}):
        return None
    traits = [name for name in STYLE_TRAITS if any(row[name] is not None for row in styles.values())]
    labels = [plain(f"{style} ({row['drivers']:,})", 12) for style, row in styles.items()]
    cells = {
        "type": "heatmap",
        "x": [STYLE_TRAITS[name] for name in traits],
        "y": labels,
        "z": [[row[name] for name in traits] for row in styles.values()],
        "text": [[shown(row[name], "z.1f") for name in traits] for row in styles.values()],
        "zmid": 0,
        "colorscale": DIVERGING,
        "showscale": False,
        "texttemplate": "%{text}",
        "textfont": {"size": 10},
        "xgap": 1,
        "ygap": 2,
        "hoverongaps": False,
        "hovertemplate": "%{x}: %{text} SD<extra></extra>",
    }
    reading = (
        "Each row is a style, with its number of drivers on this page and their mean of each trait: orange is more "
        "than others, blue is less, and a dash was not measured. A driver has a style only where they are "
        "probably in the outer quarter of a trait."
    )
    x = axis("Mean trait (SD)", type="category", showgrid=False, ticks="", showline=False, dtick=1, tickangle=-90)
    return Block(
        "styles", "Which styles are there?", reading, figure([cells], x, rows_axis(), 190 + rows_height(labels, 40))
    )


def _traits(drivers: pl.DataFrame, reference: Reference, logs: bool) -> Block:
    rows = [
        (
            trait.label,
            shown(reference.weights[trait.name] or None, ".0%"),
            shown(reference.reliabilities[trait.name], ".2f"),
            shown(drivers[trait.name].count()),
        )
        for trait in TRAITS
        if drivers[trait.name].count()
    ]
    reading = (
        "Each trait compares a driver with others in the same conditions. Reliability is how well the first and "
        "second half of a vehicle's driving agree, from 0 to 1. A trait with no weight only describes; one with no "
        "reliability could not be measured in the data that the model was fitted to."
    )
    table = Table(["Trait", "Weight", "Reliability", "Trips" if logs else "Drivers"], rows, numeric=(1, 2, 3))
    return Block("traits", "What goes into the score?", reading, table=table)


@dataclass(frozen=True)
class TraitMap:
    places: pl.DataFrame  # `map_x` and `map_y` of every driver; null for one without a score
    block: Block | None  # None where too few drivers differ


def trait_map(drivers: pl.DataFrame, reference: Reference) -> TraitMap:
    scored = drivers[SCORE].is_not_null().to_numpy()
    places = np.full((drivers.height, 2), np.nan)
    vectors = trait_points(drivers)[scored]
    if len(vectors) < 3 or np.linalg.matrix_rank(centred := vectors - vectors.mean(axis=0), tol=1e-6) < 2:
        return TraitMap(_table(places), None)
    _, sizes, directions = np.linalg.svd(centred, full_matrices=False)
    directions = np.array([way * np.sign(way[np.abs(way).argmax()]) for way in directions[:2]])
    places[scored] = (centred @ directions.T).round(3)
    stride = -(-len(vectors) // MOST_MAPPED)
    dots = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": plain(name),
            "x": places[rows, 0].tolist(),
            "y": places[rows, 1].tolist(),
            "customdata": rows,
            "hovertemplate": "%{text}",
            "marker": look | {"size": 6 if len(vectors) < 1000 else 4, "opacity": 0.75},
        }
        for name, look, members in by_style(drivers, reference)
        if (rows := members["row"].gather_every(stride).to_list())
    ]
    reading = (
        "Each dot is a scored driver, on the first two principal components of the traits, which hold "
        f"{(sizes[:2] ** 2).sum() / (sizes**2).sum():.0%} of their variance. Choose one to follow it in every view."
    )
    if stride > 1:
        reading += f" The map is thinned to one driver in {stride}."
    x, y = (axis(_component_title(number, way), zeroline=True) for number, way in enumerate(directions, 1))
    return TraitMap(_table(places), Block("map", "Who resembles whom?", reading, figure(dots, x, y, 520)))


def _table(places: NDArray[np.float64]) -> pl.DataFrame:
    return pl.DataFrame(places, ["map_x", "map_y"], orient="row").fill_nan(None)


def _component_title(number: int, direction: NDArray[np.float64]) -> str:
    return f"Component {number} (no unit)<br>led by {plain(TRAITS[np.abs(direction).argmax()].label.lower())}"

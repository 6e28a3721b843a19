"""Who drives how?"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.reference.population import Reference
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.drivers.similar import fingerprint_vectors
from fingerprint_dag.drivers.wording import counted
from fingerprint_dag.report.blocks import Block, Table, shown
from fingerprint_dag.report.plotting import DIVERGING, GREY, axis, colour_bar, figure, marker, plain, rows_axis

SCORE = "aggressiveness_score"
SCORE_BIN = 5
MOST_MAPPED = 2500
NO_STYLE = "no style"


def population_blocks(drivers: pl.DataFrame, reference: Reference) -> list[Block]:
    groups = _by_style(drivers, reference)
    return [
        _scores(drivers, groups, reference),
        _map(drivers, groups),
        _styles(groups, reference),
        _traits(drivers, reference),
    ]


def style_markers(reference: Reference) -> dict[str, dict[str, str]]:
    return {style.name: marker(number) for number, style in enumerate(reference.styles)} | {NO_STYLE: {"color": GREY}}


Groups = list[tuple[str, dict[str, str], pl.DataFrame]]  # a style, its marker, and its drivers with their `row`


def _by_style(drivers: pl.DataFrame, reference: Reference) -> Groups:
    rows = drivers.with_row_index("row").with_columns(pl.col("style").fill_null(NO_STYLE))
    return [(name, look, rows.filter(style=name)) for name, look in style_markers(reference).items()]


def _scores(drivers: pl.DataFrame, groups: Groups, reference: Reference) -> Block:
    edges = np.arange(0, 101, SCORE_BIN)
    bars = [
        {
            "type": "bar",
            "name": plain(name),
            "x": (edges[:-1] + SCORE_BIN / 2).tolist(),
            "y": np.histogram(members[SCORE].drop_nulls().to_numpy(), edges)[0].tolist(),
            "marker": {"color": look["color"]},
            "hovertemplate": "%{y:,} drivers",
        }
        for name, look, members in groups
        if members.height
    ]
    above, below = (drivers["score_low"] > 50).sum(), (drivers["score_high"] < 50).sum()
    reading = (
        "The score places a driver among others in the same traffic, where 50 is typical, and a driver of whom little "
        f"was seen stays near 50. The whole {reference.interval:.0%} interval lies above 50 for {above:,} of "
        f"{counted(drivers.height, 'driver')}, and below it for {below:,}."
    )
    x = axis("Aggressiveness score (0 to 100)", range=[0, 100])
    plot = figure(bars, x, axis("Drivers (count)"), 360, barmode="stack", bargap=0.08)
    return Block("scores", "How are the scores spread?", reading, plot)


def _map(drivers: pl.DataFrame, groups: Groups) -> Block:
    title, vectors = "Who resembles whom?", fingerprint_vectors(drivers)
    centred = vectors - vectors.mean(axis=0)
    if np.linalg.matrix_rank(centred, tol=1e-6) < 2:
        return Block("map", title, "A map needs at least three drivers, who differ in at least two traits.")
    _, sizes, directions = np.linalg.svd(centred, full_matrices=False)
    directions = np.array([way * np.sign(way[np.abs(way).argmax()]) for way in directions[:2]])
    places, shares = (centred @ directions.T).round(3), sizes**2 / (sizes**2).sum()
    stride = -(-drivers.height // MOST_MAPPED)
    dots = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": plain(name),
            "x": places[mapped["row"].to_numpy(), 0].tolist(),
            "y": places[mapped["row"].to_numpy(), 1].tolist(),
            "customdata": mapped["row"].to_list(),
            "text": [
                f"Vehicle {plain(vehicle)}, score {shown(score)}"
                for vehicle, score in mapped["vehicle_id", SCORE].rows()
            ],
            "hovertemplate": "%{text}",
            "marker": look | {"size": 6 if drivers.height < 1000 else 4, "opacity": 0.7},
        }
        for name, look, members in groups
        if (mapped := members.filter(pl.col("row") % stride == 0)).height
    ]
    reading = (
        "Each dot is a fingerprint, on the first two principal components, which hold "
        f"{shares[:2].sum():.0%} of the variance. Near dots drive alike. Choose one to see that driver."
    )
    if stride > 1:
        reading += f" The map is thinned to one driver in {stride}."
    x, y = (axis(_component_title(number, way), zeroline=True) for number, way in enumerate(directions, 1))
    return Block("map", title, reading, figure(dots, x, y, 360))


def _component_title(number: int, direction: NDArray[np.float64]) -> str:
    return f"Component {number} (no unit)<br>led by {plain(TRAITS[np.abs(direction).argmax()].label.lower())}"


def _styles(groups: Groups, reference: Reference) -> Block:
    title, styles = "Which styles are there?", reference.styles
    if not styles:
        return Block("styles", title, f"{counted(reference.vehicles, 'driver')} are too few to find styles among.")
    traits = [trait for trait in TRAITS if trait.styles and reference.reliabilities[trait.name] is not None]
    sizes = {name: members.height for name, _, members in groups}
    cells = {
        "type": "heatmap",
        "x": [f"{plain(style.name, 8)}<br>({sizes[style.name]:,})" for style in styles],
        "y": [plain(trait.label, 16) for trait in traits],
        "z": [[round(style.traits[trait.name], 2) + 0.0 for style in styles] for trait in traits],
        "zmid": 0,
        "colorscale": DIVERGING,
        "colorbar": colour_bar("Typical trait (SD between drivers)"),
        "texttemplate": "%{z:.2f}",
        "textfont": {"size": 12},
        "xgap": 2,
        "ygap": 2,
        "hovertemplate": "%{y}: %{z:+.2f} SD<extra></extra>",
    }
    kinds = (
        "Drivers form one continuous cloud, so these styles are convenient slices of it, not separate kinds of people."
        if reference.continuum
        else "The styles lie further apart than slices of one cloud would."
    )
    reading = f"Each column is a style's typical driver: orange is more of a trait than others, blue is less. {kinds}"
    x = axis("Style (drivers)", type="category", showgrid=False, ticks="", showline=False)
    return Block("styles", title, reading, figure([cells], x, rows_axis(), 120 + 36 * len(traits)))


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
        "Each trait compares a driver with others in the same conditions. Reliability is how well the two halves of a "
        "passage agree, from 0 to 1. A trait with no weight only describes; one with no reliability could not be "
        "measured in the data that the model was fitted to."
    )
    table = Table(["Trait", "Weight", "Reliability", "Drivers"], rows, numeric=(1, 2, 3))
    return Block("traits", "What goes into the score?", reading, table=table)

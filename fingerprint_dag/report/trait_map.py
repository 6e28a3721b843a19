"""Who resembles whom? The drivers on the first two principal components of their traits."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.reference.population import Reference
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.drivers.similar import trait_points
from fingerprint_dag.report.blocks import Block
from fingerprint_dag.report.plotting import axis, figure, plain
from fingerprint_dag.report.population import SCORE, by_style

MOST_MAPPED = 2500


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

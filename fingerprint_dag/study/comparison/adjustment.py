"""Where adjusting the traits for road and traffic takes away the very contrast that was asked for."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES, TRAIT_NAMES, TRAITS
from fingerprint_dag.stats.clusters import codes

ADJUSTED = ("aggressiveness_score", *TRAIT_NAMES)
BY_LANE = (
    "aggressiveness_score",
    *(each.name for each in TRAITS if each.within == "line" or any(name.endswith("lane") for name in each.conditions)),
)
LEAST_OVERLAP = 0.5  # of the two groups' distributions over roads or lanes
LARGEST_SPEED_GAP = 1.0  # between the groups' traffic, in standard deviations within a group


def road_levels(drivers: pl.DataFrame) -> pl.Series:
    """Each vehicle's road, or null where it is on none that was adjusted for.

    In a table that does not say, each recording of enough vehicles is taken for a road.
    """
    road = pl.struct("site", "recording")
    supposed = pl.when(pl.len().over(road) >= FEWEST_VEHICLES).then(road.rank("dense"))
    return drivers.select("reference_road" if "reference_road" in drivers else supposed).to_series()


def adjustment_notes(rows: pl.DataFrame, in_group: NDArray[np.bool_], roads: pl.Series) -> dict[str, str]:
    """By measure, why it may hide a difference between these groups."""
    causes: dict[str, list[str]] = {}
    for cause, measures in _absorbed(rows, in_group, roads):
        for measure in measures:
            causes.setdefault(measure, []).append(cause)
    notes = {
        measure: f"The groups differ in {' and in '.join(found)}, which this measure is adjusted for, so it may hide "
        "part or all of the difference. The raw measures and event rates are not adjusted."
        for measure, found in causes.items()
    }
    if unlike := _unlike_scores(rows, in_group):
        notes[ADJUSTED[0]] = " ".join(filter(None, [unlike, notes.get(ADJUSTED[0])]))
    return notes


def _unlike_scores(rows: pl.DataFrame, in_group: NDArray[np.bool_]) -> str | None:
    for column in (name for name in ("score_basis", "score_signals") if name in rows):
        scored = rows[column].is_not_null().to_numpy()
        side, values = in_group[scored], rows[column].drop_nulls()
        if side.any() and not side.all() and _apart(values, side):
            group, baseline = (values.filter(each).mode().min() for each in (side, ~side))
            return f"The groups' scores are not alike: {column} is mostly '{group!s}' against '{baseline!s}'."
    return None


def _apart(column: pl.Series, in_group: NDArray[np.bool_]) -> bool:
    values = codes(column)
    shares = [np.bincount(values[side], minlength=values.max() + 1) / side.sum() for side in (in_group, ~in_group)]
    return np.minimum(*shares).sum() < LEAST_OVERLAP


def _absorbed(
    rows: pl.DataFrame, in_group: NDArray[np.bool_], roads: pl.Series
) -> Iterator[tuple[str, tuple[str, ...]]]:
    apart = partial(_apart, in_group=in_group)
    if apart(roads):
        own = "recording (each is a road of its own, unless the files or the `site` setting name one)"
        yield own if apart(rows["recording"]) and not apart(rows["site"]) else "road", ADJUSTED
    if "main_lane" in rows.columns and apart(rows["main_lane"]):
        yield "lane", BY_LANE
    if speeds := [name for name in ("traffic_speed_mps", "mean_speed_mps") if name in rows.columns]:
        speed = rows.select(pl.coalesce(speeds).cast(pl.Float64)).to_series().to_numpy()
        group, baseline = (speed[side & np.isfinite(speed)] for side in (in_group, ~in_group))
        if min(len(group), len(baseline)) > 1:
            spread = np.sqrt((group.var() + baseline.var()) / 2)
            if abs(group.mean() - baseline.mean()) > LARGEST_SPEED_GAP * spread:
                yield "the speed of the traffic", ADJUSTED

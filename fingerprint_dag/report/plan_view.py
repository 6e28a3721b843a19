"""Conflicts from above: the paths, where conflicts gather for the traffic that passed, and replays of the closest."""

from typing import Any

import numpy as np
import polars as pl

from fingerprint_dag.conflicts.movements import Movements, has_own_plane, with_known_place
from fingerprint_dag.report.blocks import place_name
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.packing import columns_of
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording, with_place
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.runs import Runs

MOST_RECORDINGS = 6
MOST_DOTS = 1000
MOST_REPLAYS = 36
MOST_PATHS = 150
MOST_HOT_SPOTS = 5
FEWEST_IN_HOT_SPOT = 3
SQUARES_ACROSS = 40  # of the whole plan, but none is under 10 m
PATH_TOLERANCE_M = 0.15
REPLAY_FRAMES = (-40, 30)  # around the closest moment
REPLAY_REACH_M = 25  # others who come this near the spot are drawn too
LISTED = ["vehicle_id", "other_vehicle_id", "encroacher_id", "kind", "frame", "pet_s", "min_ttc_s"]


def planned_conflicts(conflicts: pl.DataFrame | None) -> dict[tuple[Any, ...], pl.DataFrame]:
    """By site and name, the conflicts of the recordings with the most. The closest come first."""
    if conflicts is None:
        return {}
    closest = conflicts.sort(pl.min_horizontal("pet_s", "min_ttc_s"), maintain_order=True)
    recordings = closest.partition_by("site", "recording", as_dict=True)
    return dict(sorted(recordings.items(), key=lambda each: -each[1].height)[:MOST_RECORDINGS])


def plan_of(recording: Recording, conflicts: pl.DataFrame, data: ReportData) -> dict[str, Any]:
    """What plan_view.js draws of one recording, in metres from the corner of all that it holds."""
    frames = with_known_place(recording, with_place(recording.frames)).drop_nulls(["x_m", "y_m"])
    corner = complex(*frames.select(pl.min("x_m", "y_m")).row(0))
    local = {"x": pl.col("x_m") - corner.real, "y": pl.col("y_m") - corner.imag}
    places, conflicts = frames.select("track", "vehicle_id", **local), conflicts.with_columns(**local)
    extent = places.select(pl.max("x", "y")).row(0)
    square_m = 10 * max(round(max(extent) / SQUARES_ACROSS / 10), 1)
    return {
        "name": place_name(recording.info.site, recording.info.name),
        "simulated": recording.info.simulated,
        "alongRoad": not has_own_plane(recording.frames),
        "extent": [round(side, 1) for side in extent],
        "paths": _paths(places),
        "counts": dict(conflicts["kind"].value_counts().rows()),
        "conflicts": columns_of(conflicts.head(MOST_DOTS).select(*LISTED, pl.col("x", "y").round(1))),
        "squareSize": square_m,
        "hotSpots": columns_of(hot_spots(conflicts, places, square_m)),
        "replays": [
            _replay(Recording(recording.info, frames), each, corner, data.settings)
            for each in conflicts.head(MOST_REPLAYS).to_dicts()
        ],
    }


def hot_spots(conflicts: pl.DataFrame, places: pl.DataFrame, square_m: float) -> pl.DataFrame:
    """The squares with the most `conflicts` for the `vehicles` that passed them. `x` and `y` are their corners."""
    square, count = (pl.col("x", "y") / square_m).floor() * square_m, pl.col("conflicts")
    found = conflicts.group_by(square).agg(conflicts=pl.len()).filter(count >= FEWEST_IN_HOT_SPOT)
    passed = places.lazy().with_columns(square).join(found.lazy(), ["x", "y"]).group_by("x", "y", "conflicts")
    # Less one standard error, so that a square which few passed needs a clearly higher rate.
    surely = (count - count.sqrt()) / pl.col("vehicles")
    ranked = passed.agg(vehicles=pl.col("vehicle_id").n_unique()).sort(-surely, "x", "y")
    return ranked.head(MOST_HOT_SPOTS).collect()


def _paths(places: pl.DataFrame) -> dict[str, list[float | None]]:
    """An even sample of the tracks, simplified (Douglas-Peucker), as one line with a null after each."""
    import shapely

    tracks, points = Runs.of(places["track"]), places.select("x", "y")
    chosen = np.flatnonzero(tracks.lengths > 1)[:: len(tracks) // MOST_PATHS + 1]
    lines = (shapely.linestrings(points.slice(tracks.starts[each], tracks.lengths[each]).to_numpy()) for each in chosen)
    corners = [
        shapely.get_coordinates(line.simplify(PATH_TOLERANCE_M, preserve_topology=False)).round(1) for line in lines
    ]
    return {name: [at for line in corners for at in (*line[:, axis].tolist(), None)] for axis, name in enumerate("xy")}


def _replay(
    recording: Recording, conflict: dict[str, Any], corner: complex, settings: Settings
) -> list[dict[str, Any]]:
    """For each road user near the conflict, its box in every other frame. `step` counts frames from the closest."""
    step, vehicle = pl.col("frame") - conflict["frame"], pl.col("vehicle_id")
    is_near = (pl.col("x_m") - conflict["x_m"]) ** 2 + (pl.col("y_m") - conflict["y_m"]) ** 2 < REPLAY_REACH_M**2
    is_party = vehicle.is_in([conflict["vehicle_id"], conflict["other_vehicle_id"]])
    rows = recording.frames.filter(step.is_between(*REPLAY_FRAMES))
    rows = rows.filter(is_party | (is_near & (step.abs() <= FRAME_RATE_HZ)).any().over(vehicle))
    movements = Movements(recording, rows.with_columns(lateral_speed_mps=0.0), settings)
    boxes = movements.boxes
    centre = boxes.centre - corner
    shapes = {"x": centre.real, "y": centre.imag, "angle": np.angle(boxes.heading)}
    sizes = {"length": 2 * boxes.half_length, "width": 2 * boxes.half_width}
    return (
        movements.frames.select(vehicle, step=step, **shapes, **sizes)
        .filter(pl.col("step") % 2 == 0)
        .with_columns(pl.col(*shapes, *sizes).cast(pl.Float64).round(2))
        .group_by(vehicle, maintain_order=True)
        .agg("step", *shapes, pl.first(*sizes))
        .to_dicts()
    )

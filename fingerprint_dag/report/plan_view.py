"""Conflicts from above: the paths, where conflicts gather for the traffic that passed, and replays of the closest."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from fingerprint_dag.conflicts.movements import Movements, has_own_plane, with_known_place
from fingerprint_dag.report.plotting import columns_of
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording, with_place
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.formats.sites import place_name
from fingerprint_dag.stats.rates import hot_spot_test
from fingerprint_dag.trajectories.runs import BLOCK_ROWS, Runs

MOST_RECORDINGS = 6
MOST_DOTS = 1000
MOST_REPLAYS = 36
MOST_PATHS = 150
MOST_HOT_SPOTS = 5
SQUARES_ACROSS = 40  # of the whole plan, but none is under 10 m
PATH_TOLERANCE_M = 0.15
REPLAY_STEPS = range(-40, 31)  # in frames from the closest moment
REPLAY_REACH_M = 25  # others who come this near the spot are drawn too
LISTED = ["vehicle_id", "other_vehicle_id", "encroacher_id", "kind", "frame", "pet_s", "min_ttc_s"]


def planned_conflicts(conflicts: pl.DataFrame | None) -> dict[tuple[Any, ...], pl.DataFrame]:
    """By site and name, the conflicts of the recordings with the most. The closest come first."""
    if conflicts is None:
        return {}
    closest = conflicts.sort(pl.min_horizontal("pet_s", "min_ttc_s"), maintain_order=True)
    recordings = closest.partition_by("site", "recording", as_dict=True)
    return dict(sorted(recordings.items(), key=lambda each: -each[1].height)[:MOST_RECORDINGS])


def plan_of(recording: Recording, conflicts: pl.DataFrame, settings: Settings) -> dict[str, Any]:
    """What plan_view.js draws of one recording, in metres from the corner of all that it holds."""
    (left, bottom), (right, top) = _bounds(recording)
    local = {"x": pl.col("x_m") - left, "y": pl.col("y_m") - bottom}
    conflicts, extent = conflicts.with_columns(**local), (right - left, top - bottom)
    square_m = 10 * max(round(max(extent) / SQUARES_ACROSS / 10), 1)
    tracks = Runs.of(recording.frames["track"])
    is_drawn = np.arange(len(tracks)) % (len(tracks) // MOST_PATHS + 1) == 0
    drawn = _placed(recording, recording.frames.filter(tracks.spread(is_drawn)))
    places = (block.select("vehicle_id", **local) for block in _blocks(recording))
    return {
        "name": place_name(recording.info.site, recording.info.name),
        "simulated": recording.info.simulated,
        "alongRoad": not has_own_plane(recording.frames),
        "extent": [round(side, 1) for side in extent],
        "paths": _paths(drawn.select("track", **local)),
        "counts": dict(conflicts["kind"].value_counts().sort("kind").rows()),
        "conflicts": columns_of(conflicts.head(MOST_DOTS).select(*LISTED, pl.col("x", "y").round(1))),
        "squareSize": square_m,
        "hotSpots": columns_of(hot_spots(conflicts, places, square_m)),
        "replays": _replays(recording, conflicts.head(MOST_REPLAYS), complex(left, bottom), settings),
    }


def _placed(recording: Recording, frames: pl.DataFrame) -> pl.DataFrame:
    return with_known_place(recording, with_place(frames)).drop_nulls(["x_m", "y_m"])


def _blocks(recording: Recording) -> Iterator[pl.DataFrame]:
    """The places of a long recording are never in memory at once."""
    columns = cs.by_name("vehicle_id", "direction", "position_m", "lateral_m", "x_m", "y_m", require_all=False)
    return (_placed(recording, block) for block in recording.frames.select(columns).iter_slices(BLOCK_ROWS))


def _bounds(recording: Recording) -> list[tuple[float, float]]:
    place = pl.col("x_m", "y_m")
    ends = pl.concat(block.select(place.min().append(place.max())) for block in _blocks(recording))
    return ends.select(place.min().append(place.max())).rows()


def hot_spots(conflicts: pl.DataFrame, places: Iterable[pl.DataFrame], square_m: float) -> pl.DataFrame:
    """The squares with more `conflicts` than the `vehicles` that passed explain. `x` and `y` are their corners."""
    square = (pl.col("x", "y") / square_m).floor() * square_m
    squares = (block.with_columns(square) for block in places)
    visits = pl.concat(block.filter(pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))) for block in squares)
    passed = visits.group_by("x", "y").agg(vehicles=pl.col("vehicle_id").n_unique())
    found = conflicts.group_by(square).agg(conflicts=pl.len()).join(passed, ["x", "y"])
    expected = found["vehicles"] / passed["vehicles"].sum() * conflicts.height
    chance, hot = hot_spot_test(found["conflicts"].to_numpy(), expected.to_numpy(), passed.height)
    return found.with_columns(chance=chance).filter(hot).sort("chance", "x", "y").drop("chance").head(MOST_HOT_SPOTS)


def _paths(places: pl.DataFrame) -> dict[str, list[float | None]]:
    """The tracks, simplified (Douglas-Peucker), as one line with a null after each."""
    import shapely

    tracks, points = Runs.of(places["track"]), places.select("x", "y")
    chosen = np.flatnonzero(tracks.lengths > 1)
    lines = (shapely.linestrings(points.slice(tracks.starts[each], tracks.lengths[each]).to_numpy()) for each in chosen)
    corners = [
        shapely.get_coordinates(line.simplify(PATH_TOLERANCE_M, preserve_topology=False)).round(1) for line in lines
    ]
    return {name: [at for line in corners for at in (*line[:, axis].tolist(), None)] for axis, name in enumerate("xy")}


def _replays(
    recording: Recording, conflicts: pl.DataFrame, corner: complex, settings: Settings
) -> list[list[dict[str, Any]]]:
    """For each road user near each conflict, its box in every other frame. `step` counts frames from the closest."""
    replay, step, vehicle = pl.col("replay"), pl.col("step"), pl.col("vehicle_id")
    moments = (
        conflicts.select("frame", first="other_vehicle_id", second="vehicle_id", spot_x="x_m", spot_y="y_m")
        .with_row_index("replay")
        .join(pl.DataFrame({"step": REPLAY_STEPS}, {"step": pl.Int32}), how="cross")
        .with_columns(pl.col("frame") + step)
    )
    rows = _placed(recording, recording.frames.filter(pl.col("frame").is_in(moments["frame"].implode())))
    is_near = (pl.col("x_m") - pl.col("spot_x")) ** 2 + (pl.col("y_m") - pl.col("spot_y")) ** 2 < REPLAY_REACH_M**2
    is_party = (vehicle == pl.col("first")) | (vehicle == pl.col("second"))
    rows = (
        rows.join(moments, on="frame", maintain_order="left")
        .filter(is_party | (is_near & (step.abs() <= FRAME_RATE_HZ)).any().over(replay, vehicle))
        .sort(replay, maintain_order=True)
        .with_columns(track=pl.struct(replay, "track").rle_id(), lateral_speed_mps=0.0)
    )
    boxes = Movements(recording, rows, settings).boxes
    centre = boxes.centre - corner
    shapes = {"x": centre.real, "y": centre.imag, "angle": np.angle(boxes.heading)}
    sizes = {"length": 2 * boxes.half_length, "width": 2 * boxes.half_width}
    users = (
        rows.select(replay, vehicle, step, **shapes, **sizes)
        .filter(step % 2 == 0)
        .with_columns(pl.col(*shapes, *sizes).cast(pl.Float64).round(2))
        .group_by(replay, vehicle, maintain_order=True)
        .agg(step, *shapes, pl.first(*sizes))
        .rows_by_key("replay", named=True)
    )
    return [users[number] for number in range(conflicts.height)]

"""The vehicle ahead of each row, where the source names none."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.trajectories.merging.motion_samples import TELLING_SPEED_MPS
from fingerprint_dag.trajectories.runs import Flags, Floats, Rows, Runs, changes, periods
from fingerprint_dag.trajectories.traffic.network import ahead_in_network
from fingerprint_dag.trajectories.traffic.paths import Arcs

_COLUMNS = (
    *("frame", "track", "direction", "position_m", "lateral_m", "speed_mps", "lane"),
    *("x_m", "y_m", "heading_rad", "on_road"),
    *("edge", "edge_lane", "edge_position_m", "changes_lane"),
)
# A long recording is taken a period at a time, with a minute on either side to show routes and parked vehicles.
_PERIOD_ROWS = 1_500_000
_MARGIN_FRAMES = 600
_STANDING_MPS = 0.1  # SUMO's definition of halting
_OUT_OF_LANE_M = 2.5  # a vehicle on the line is half a lane from its middle, and tracking errs by less than the rest
_PARKED_SEEN_M = 50  # further back, a follower may yet change lane
# A vehicle further aside than this is on another road, whose lanes happen to have the same numbers.
_OTHER_ROAD_M = 5.0
_OTHER_ROAD_SHARE = 0.05


def vehicles_ahead(rows: pl.DataFrame, tracks: Runs, asked: Flags) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """For each asked row, the row of its leader, or -1; and the spacing."""
    frame, usable = rows["frame"].to_numpy(), tracks.spread(tracks.lengths > 1)  # a lone row has a bad id or time
    found, distance = np.full(rows.height, -1, dtype=np.int32), np.full(rows.height, np.nan, dtype=np.float32)
    needed = rows.select(name for name in _COLUMNS if name in rows)
    for first, last in periods(frame, _PERIOD_ROWS):
        seen = np.flatnonzero((frame >= first - _MARGIN_FRAMES) & (frame < last + _MARGIN_FRAMES))
        part, wanted = needed[seen], asked[seen]
        ahead, spacing = _ahead(part, wanted, usable[seen])
        if (parked := _parked(part, ahead, spacing)).any():
            ahead, spacing = _ahead(part, wanted & ~parked, usable[seen] & ~parked)
        kept = wanted & (ahead >= 0) & (frame[seen] >= first) & (frame[seen] < last)
        found[seen[kept]], distance[seen[kept]] = seen[ahead[kept]], spacing[kept]
    return found, distance


def _ahead(rows: pl.DataFrame, asked: Flags, usable: Flags) -> tuple[Rows, Floats]:
    if "edge_lane" in rows and "edge_position_m" in rows:
        return ahead_in_network(rows, usable)
    in_lane = np.zeros(rows.height, dtype=bool)
    ahead, spacing = np.full(rows.height, -1), np.full(rows.height, np.nan)
    if "lane" in rows and "position_m" in rows:
        rows = _without_stray_lanes(rows)
        known = pl.col("lane").is_not_null() & pl.col("position_m").is_not_null()
        in_lane = rows.select(known & (pl.col("on_road") if "on_road" in rows else True)).to_series().to_numpy()
        ahead, spacing = _ahead_in_lane(rows, in_lane & usable)
    if "x_m" in rows and not in_lane.all():
        followers = np.flatnonzero(asked & usable)
        found, distance = Arcs(rows).nearest_ahead(followers, usable)
        better = (found >= 0) & (~in_lane[followers] | ~in_lane[found]) & ~(spacing[followers] <= distance)
        ahead[followers[better]], spacing[followers[better]] = found[better], distance[better]
    return ahead, spacing


def _without_stray_lanes(rows: pl.DataFrame) -> pl.DataFrame:
    """A lane that only one frame gives may be a bad cell, which would put the vehicle in front of a stranger."""
    lane, track = pl.col("lane"), pl.col("track")
    before, after = (pl.when(track == track.shift(step)).then(lane.shift(step)) for step in (1, -1))
    is_stray = lane.ne_missing(before) & lane.ne_missing(after) & (before == after).fill_null(True)
    if "lateral_m" in rows:  # a vehicle on the line does flicker between the two lanes
        aside = (pl.col("lateral_m") - pl.col("lateral_m").median().over("direction", "lane")).abs()
        is_stray &= ((aside > _OUT_OF_LANE_M) | (pl.len().over("lane") == 1)).fill_null(True)
    return rows.with_columns(lane=pl.when(is_stray).then(pl.coalesce(before, after, lane)).otherwise(lane))


def _ahead_in_lane(rows: pl.DataFrame, usable: Flags) -> tuple[Rows, Floats]:
    lane = pl.col("lane").cast(pl.Int64) * 2 + (pl.col("direction") > 0)
    placed = (
        rows.select("position_m", place=pl.col("frame").cast(pl.Int64) * (1 << 18) + lane)
        .with_row_index("row")
        .filter(usable)
        .sort("place", "position_m", "row")
    )
    order, shared = placed["row"].to_numpy(), ~changes(placed["place"].to_numpy())[1:]
    following = np.full(rows.height, -1)
    following[order[:-1][shared]] = order[1:][shared]
    ahead, position = following.copy(), rows["position_m"].to_numpy()
    if "lateral_m" in rows:
        lateral, row = rows["lateral_m"].to_numpy(), np.flatnonzero(ahead >= 0)
        while len(row):
            allowed = _OTHER_ROAD_M + _OTHER_ROAD_SHARE * (position[ahead[row]] - position[row])
            row = row[np.abs(lateral[ahead[row]] - lateral[row]) > allowed]
            ahead[row] = following[ahead[row]]
            row = row[ahead[row] >= 0]
    return ahead, np.where(ahead >= 0, position[ahead] - position, np.nan)


def _parked(rows: pl.DataFrame, ahead: Rows, spacing: Floats) -> Flags:
    """The standstills that those behind drive past in the same lane, or approach well to one side."""
    speed, track = rows["speed_mps"].to_numpy(), rows["track"].to_numpy()
    standing = speed < _STANDING_MPS
    follower = np.flatnonzero((ahead >= 0) & standing[ahead] & (speed > TELLING_SPEED_MPS) & (spacing < _PARKED_SEEN_M))
    follower = follower[np.maximum(follower, ahead[follower]) < rows.height - 1]
    leader = ahead[follower]
    stops = Runs.starting(changes(track) | changes(standing))
    stop = stops.holding(leader)
    passed = (ahead[leader + 1] == follower + 1) & (track[follower + 1] == track[follower])
    parked = np.bincount(stop, passed, len(stops)) > 0
    if "lateral_m" in rows:
        lateral = rows["lateral_m"].to_numpy()
        offset = lateral[leader] - lateral[follower]
        drift = (lateral[follower + 1] - lateral[follower]) * FRAME_RATE_HZ * spacing[follower] / speed[follower]
        aside = np.minimum(np.abs(offset), np.abs(offset - drift)) > _OUT_OF_LANE_M
        if "edge" in rows:
            aside &= rows["edge"][follower].eq_missing(rows["edge"][leader]).to_numpy()
        parked |= 2 * np.bincount(stop, aside, len(stops)) > np.bincount(stop, minlength=len(stops))
    return stops.spread(parked)

"""The speed and density of the traffic around each frame."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.trajectories.runs import BLOCK_ROWS, Floats, periods


def surrounding_traffic(frames: pl.DataFrame, speed: pl.Series, reach: float) -> dict[str, NDArray[np.float32]]:
    """Row for row, the mean speed of the others on the carriageway, and their density in the vehicle's own lane.

    Only rows with `traffic_complete` count, and the others get NaN.
    """
    found = np.full((2, frames.height), np.nan, dtype=np.float32)
    counted = frames["traffic_complete"] & frames["position_m"].is_not_null()
    places = frames.select("frame", "lane", "position_m")
    frame, position = frames["frame"].to_numpy(), frames["position_m"].to_numpy()
    for direction in frames["direction"].filter(counted).unique():
        ours = counted & (frames["direction"] == direction)
        is_ours = ours.fill_null(False).to_numpy()
        ends = position.min(where=is_ours, initial=np.inf), position.max(where=is_ours, initial=-np.inf)
        for first, last in periods(frame[is_ours], BLOCK_ROWS):
            rows = np.flatnonzero(is_ours & (frame >= first) & (frame < last))
            found[:, rows] = _in_one_period(places[rows].with_columns(speed=speed[rows]), ends, reach)
    return {"traffic_speed_mps": found[0], "density_per_km": found[1]}


def _in_one_period(places: pl.DataFrame, ends: tuple[float, float], reach: float) -> tuple[Floats, Floats]:
    position, speed = places["position_m"].to_numpy() - ends[0], places["speed"].to_numpy()
    moment = places["frame"].to_numpy().astype(np.int64)
    moment -= moment.min()
    lane = places["lane"].fill_null(-1)
    lanes = lane.unique().sort().to_numpy()
    known = ~np.isnan(speed)
    count, total = _sums_nearby(moment, position, reach, known, np.where(known, speed, 0).astype(float))
    in_lane_then = moment * len(lanes) + np.searchsorted(lanes, lane.to_numpy())
    (in_lane,) = _sums_nearby(in_lane_then, position, reach, np.ones(len(position), dtype=bool))
    # Near the ends of the filmed road, part of the neighbourhood is out of sight.
    visible = np.minimum(position, reach) + np.minimum(ends[1] - ends[0] - position, reach)
    unknown = np.full(len(position), np.nan)
    has_lane = places["lane"].is_not_null().to_numpy()
    return (
        np.divide(total, count, out=unknown.copy(), where=count > 0),
        np.divide(1000 * in_lane, visible, out=unknown, where=has_lane & (visible > 0)),
    )


def _sums_nearby(group: NDArray[np.integer], position: Floats, reach: float, *columns: NDArray) -> Iterator[NDArray]:
    """For each column, its sum over the other members of the group within reach."""
    key = group * (position.max() + 2 * reach) + position
    order = np.argsort(key)
    key = key[order]
    behind, ahead = key.searchsorted(key - reach), key.searchsorted(key + reach, "right")
    for own in columns:
        running = np.cumulative_sum(own[order], include_initial=True)
        total = np.empty_like(running[1:])
        total[order] = running[ahead] - running[behind]
        yield total - own

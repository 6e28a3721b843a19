"""Sums over a stretch of frames. They are taken once per sub-window, and a segment's are added up from those."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import ACCELERATION_RATE_HZ, FRAME_RATE_HZ, ROUNDING, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.runs import BLOCK_ROWS

QUANTITIES = {
    "accel": "accel_mps2",
    "speed": "speed_mps",
    "lateral": "lateral_m",
    "space_headway": "spacing_m",
    "time_headway": "time_headway_s",
}
MOMENT_COLUMNS = [*QUANTITIES.values(), "lane_change", "length_m", "width_m", "frame"]  # all that is read of frames
_ACCEL_DETAIL = ["accel_squares", "accel_cubes", "accel_max", "accel_min", "hard_accel_frames", "hard_brake_frames"]


def window_moments(recording: Recording, windows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The moments of each row of `windows`, which is a whole result of `cut_windows`."""
    step = max(BLOCK_ROWS // settings.sub_window_frames, 1)
    blocks = (windows.slice(start, step) for start in range(0, max(windows.height, 1), step))
    moments = pl.concat((_moments(recording, block["row"].to_numpy(), settings) for block in blocks), rechunk=True)
    if recording.info.is_sampled_at(ACCELERATION_RATE_HZ):
        return moments
    return moments.with_columns(pl.lit(None, moments.schema[name]).alias(name) for name in _ACCEL_DETAIL)


def _moments(recording: Recording, rows: NDArray[np.integer], settings: Settings) -> pl.DataFrame:
    size = settings.sub_window_frames
    start, stop = (int(rows[0]), int(rows[-1]) + size) if len(rows) else (0, 0)
    # Sub-windows are in row order and never overlap, so a mask picks their frames, six times faster than a gather.
    inside = np.zeros(stop - start, dtype=bool)
    inside[rows[:, None] - start + np.arange(size)] = True
    frames = recording.frames[start:stop].select(*QUANTITIES.values(), "lane_change").filter(pl.Series(inside))

    def by_window(values: pl.Series) -> pl.Series:
        return values.reshape((len(rows), size))

    def count(condition: pl.Series) -> pl.Series:
        return by_window(condition.fill_null(False)).arr.sum().cast(pl.Int32)

    moments = {}
    for name, column in QUANTITIES.items():
        values = frames[column].fill_null(0).cast(pl.Float64)
        grouped = by_window(values)
        moments[f"{name}_frames"] = count(frames[column].is_not_null())
        moments[f"{name}_sum"] = grouped.arr.sum()
        moments[f"{name}_squares"] = grouped.arr.dot(grouped)
        if name == "accel":
            moments["accel_cubes"] = by_window(values * values).arr.dot(grouped)
    accel, hard = frames["accel_mps2"], settings.hard_accel_mps2 * (1 + ROUNDING)
    firsts = recording.frames.select("length_m", "width_m", "frame")[rows]
    return pl.DataFrame(moments).with_columns(
        accel_max=by_window(accel).arr.max(),
        accel_min=by_window(accel).arr.min(),
        space_headway_min=by_window(frames["spacing_m"]).arr.min(),
        time_headway_min=by_window(frames["time_headway_s"]).arr.min(),
        hard_accel_frames=count(accel > hard),
        hard_brake_frames=count(accel < -hard),
        critical_frames=count(frames["time_headway_s"] < settings.critical_headway_s * (1 - ROUNDING)),
        leader_frames=count(frames["spacing_m"].is_not_null() | frames["time_headway_s"].is_not_null()),
        lane_frames=count(frames["lane_change"].is_not_null()),
        lane_changes=count(frames["lane_change"]),
        first_length=firsts["length_m"],
        first_width=firsts["width_m"],
        first_clock_s=pl.lit(recording.info.clock_s, pl.Float64) + firsts["frame"] / FRAME_RATE_HZ,
        frames=pl.lit(size, pl.Int32),
    )


def pool_moments(moments: pl.DataFrame, members: NDArray[np.integer]) -> pl.DataFrame:
    """The moments of stretches made of sub-windows: `members[i]` lists the rows of `moments` in stretch i."""
    rows = pl.Series(members.ravel(), dtype=pl.UInt32)

    def pooled(column: pl.Series) -> pl.Series:
        if column.name.startswith("first_"):
            return column.gather(members[:, 0])
        parts = column.gather(rows).reshape(members.shape).arr
        if column.name.endswith(("_max", "_min")):
            return parts.max() if column.name.endswith("_max") else parts.min()
        return parts.sum().set(parts.first().is_null(), None) if column.has_nulls() else parts.sum()

    return pl.DataFrame(list(map(pooled, moments)))

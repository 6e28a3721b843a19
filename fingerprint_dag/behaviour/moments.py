"""Sums over a stretch of frames. They are taken once per sub-window, and a segment's are added up from those."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ, Recording
from fingerprint_dag.settings import Settings

QUANTITIES = {
    "accel": "accel_mps2",
    "speed": "speed_mps",
    "lateral": "lateral_m",
    "space_headway": "spacing_m",
    "time_headway": "time_headway_s",
}
MOMENT_COLUMNS = [*QUANTITIES.values(), "lane_change", "length_m", "width_m", "frame"]  # all that is read of frames
# Frames are 32-bit, so a value that equals a limit in the file can land just beyond it here.
ROUNDING = 1e-6


def window_moments(recording: Recording, windows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The moments of each row of `windows`."""
    size = settings.sub_window_frames
    rows = pl.Series((windows["row"].to_numpy()[:, None] + np.arange(size)).ravel(), dtype=pl.UInt32)
    frames = recording.frames.select(*QUANTITIES.values(), "lane_change")[rows]

    def by_window(values: pl.Expr) -> pl.expr.array.ExprArrayNameSpace:
        return values.reshape((windows.height, size)).arr

    def count(condition: pl.Expr) -> pl.Expr:
        return by_window(condition.fill_null(False).cast(pl.UInt8)).sum().cast(pl.Int32)

    def total(column: str, power: int) -> pl.Expr:
        return by_window(pl.col(column).fill_null(0).cast(pl.Float64) ** power).sum()

    accel, hard = pl.col("accel_mps2"), settings.hard_accel_mps2 * (1 + ROUNDING)
    sums = frames.select(
        **{f"{name}_frames": count(pl.col(column).is_not_null()) for name, column in QUANTITIES.items()},
        **{f"{name}_sum": total(column, 1) for name, column in QUANTITIES.items()},
        **{f"{name}_squares": total(column, 2) for name, column in QUANTITIES.items()},
        accel_cubes=total("accel_mps2", 3),
        accel_max=by_window(accel).max(),
        accel_min=by_window(accel).min(),
        space_headway_min=by_window(pl.col("spacing_m")).min(),
        time_headway_min=by_window(pl.col("time_headway_s")).min(),
        hard_accel_frames=count(accel > hard),
        hard_brake_frames=count(accel < -hard),
        critical_frames=count(pl.col("time_headway_s") < settings.critical_headway_s * (1 - ROUNDING)),
        lane_frames=count(pl.col("lane_change").is_not_null()),
        lane_changes=count(pl.col("lane_change")),
    )
    firsts = recording.frames.select("length_m", "width_m", "frame")[windows["row"]].select(
        first_length="length_m",
        first_width="width_m",
        first_clock_s=pl.lit(recording.info.clock_s, pl.Float64) + pl.col("frame") / FRAME_RATE_HZ,
        frames=pl.lit(size, pl.Int32),
    )
    return sums.hstack(firsts)


def pool_moments(moments: pl.DataFrame, members: NDArray[np.integer]) -> pl.DataFrame:
    """The moments of stretches made of sub-windows: `members[i]` lists the rows of `moments` in stretch i."""
    parts = [pl.Series(column, dtype=pl.UInt32) for column in members.T]

    def pooled(name: str) -> pl.Expr:
        values = [pl.col(name).gather(rows) for rows in parts]
        if name.startswith("first_"):
            return values[0]
        if name.endswith("_max"):
            return pl.max_horizontal(values)
        return pl.min_horizontal(values) if name.endswith("_min") else pl.sum_horizontal(values)

    return moments.select(pooled(name) for name in moments.columns)

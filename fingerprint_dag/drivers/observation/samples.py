"""The compact record of each vehicle that traits and car-following models are fitted to."""

import numpy as np
import polars as pl

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.trajectories.runs import Runs, row_keys

SAMPLE_FRAMES = 5
SAMPLE_S = SAMPLE_FRAMES / FRAME_RATE_HZ
CROSSING_M = 1.5  # a sideways sweep this wide is a lane change, whether or not the source has lanes

_KEPT = (
    *("vehicle", "track", "episode", "lane", "position_m", "lateral_m", "speed_mps", "accel_mps2"),
    *("lateral_speed_mps", "gap_m", "closing_mps", "leader_accel_mps2", "traffic_speed_mps", "density_per_km"),
    *("provoked", "sideways_mps2", "speed_limit_mps"),
)


def take_samples(studied: pl.DataFrame) -> pl.DataFrame:
    """Every fifth frame of each track."""
    tracks, spells, sweeps = (Runs.of(studied[name]) for name in ("track", "spell", "sweep"))
    by_track = pl.int_ranges(pl.Series(tracks.starts), pl.Series(tracks.ends + 1), SAMPLE_FRAMES, eager=True)
    rows = by_track.explode().drop_nulls().to_numpy()
    since = spells.starts[spells.holding(rows)]  # at a track's start, the leader may have been there for any time
    behind_leader_s = np.where(np.isin(since, tracks.starts), np.nan, (rows - since) / FRAME_RATE_HZ)
    swept_m = studied["lateral_m"][sweeps.ends] - studied["lateral_m"][sweeps.starts]
    return studied[*_KEPT, "direction", "frame", "lane_change"][rows].with_columns(
        pl.col("direction").fill_null(0),
        behind_leader_s=pl.Series(behind_leader_s, dtype=pl.Float32, nan_to_null=True),
        crossing=(swept_m.abs() > CROSSING_M)[sweeps.holding(rows)],
    )


def sample_rows(samples: pl.DataFrame, moments: pl.DataFrame) -> np.ndarray:
    """For each `vehicle` and `frame` of the moments, the last sample up to it."""
    sample_keys, keys = (row_keys(one["vehicle"].to_numpy(), one["frame"].to_numpy()) for one in (samples, moments))
    return np.searchsorted(sample_keys, keys, side="right") - 1


def with_chosen_changes(samples: pl.DataFrame, changes: pl.DataFrame, vehicles: pl.DataFrame) -> pl.DataFrame:
    """With the lane changes that no ramp forced. Each belongs to the last sample before it."""
    chosen = changes.filter(~pl.col("forced")).join(
        vehicles.select("vehicle_id").with_row_index("vehicle"), "vehicle_id"
    )
    totals = chosen.group_by(row=pl.Series(sample_rows(samples, chosen))).agg(
        count=pl.len(), gap=pl.min_horizontal("lead_time_gap_s", "lag_time_gap_s").min()
    )
    count, gap = np.zeros(samples.height, dtype=np.uint8), np.full(samples.height, np.nan, dtype=np.float32)
    rows = totals["row"].to_numpy()
    count[rows], gap[rows] = totals["count"].to_numpy(), totals["gap"].to_numpy()
    return samples.with_columns(
        chosen_changes=pl.when(pl.col("lane_change").is_not_null()).then(pl.Series(count)),
        accepted_gap_s=pl.Series(gap, nan_to_null=True),
    ).drop("lane_change")

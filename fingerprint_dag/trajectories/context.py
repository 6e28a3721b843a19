"""Smoothed motion, and what surrounds each frame: the leader's motion and the local traffic."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ, Recording
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.smoothing import smooth

MOVING_MPS = 1.0  # below this, a time gap means nothing
LEADER_JUMP_M = 1.5  # where leaders have no ids, a step in spacing this large in one frame is a new leader
SHORTEST_SPELL_FRAMES = 10  # a shorter look at a leader says nothing about its motion

Column = NDArray[np.float64]


def frame_context(recording: Recording, settings: ObservationSettings) -> pl.DataFrame:
    """The recording's frames, row for row, with smoothed motion in place of the reported, and their context.

    `spell` numbers the stretches of a track behind one leader, or behind none. `gap_m` is bumper to bumper, and null
    where vehicles overlap, which is a tracking fault. `traffic_speed_mps` and `density_per_km` need complete traffic.
    """
    frames, window = recording.frames, settings.smoothing_frames
    track, position = frames["track"].to_numpy(), frames["position_m"].to_numpy()
    lateral, spacing = frames["lateral_m"].to_numpy(), frames["spacing_m"].to_numpy()
    spell = _spells(frames)
    speed = np.maximum(smooth(position, track, window, 1) * FRAME_RATE_HZ, 0)
    accel = smooth(position, track, window, 2) * FRAME_RATE_HZ**2
    # The leader's motion comes from the spacing, so it is known even where the leader is not in the files.
    seen = np.where(np.bincount(spell)[spell] >= SHORTEST_SPELL_FRAMES, 1, np.nan)
    closing = -smooth(spacing, spell, window, 1) * FRAME_RATE_HZ * seen
    leader_length = _leader_lengths(frames).fill_null(settings.assumed_length_m).to_numpy()
    gap = np.where(np.isnan(closing), spacing, smooth(spacing, spell, window)) - leader_length
    traffic_speed, density = _traffic(recording, speed, settings.neighbourhood_m)
    measured = {
        "speed_mps": speed,
        "accel_mps2": accel,
        "lateral_m": smooth(lateral, track, window),
        "lateral_speed_mps": smooth(lateral, track, window, 1) * FRAME_RATE_HZ,
        "gap_m": np.where((gap > 0) & (spacing > leader_length), gap, np.nan),
        "closing_mps": closing,
        "leader_accel_mps2": accel + smooth(spacing, spell, window, 2) * FRAME_RATE_HZ**2 * seen,
        "traffic_speed_mps": traffic_speed,
        "density_per_km": density,
    }
    return frames.with_columns(
        *(pl.Series(name, values.astype(np.float32), nan_to_null=True) for name, values in measured.items()),
        position_m=pl.Series(np.where(np.isnan(speed), position, smooth(position, track, window)), nan_to_null=True),
        spell=pl.Series(spell, dtype=pl.UInt32),
    ).with_columns(time_gap_s=pl.when(pl.col("speed_mps") >= MOVING_MPS).then(pl.col("gap_m") / pl.col("speed_mps")))


def _spells(frames: pl.DataFrame) -> NDArray[np.uint32]:
    leader, spacing = pl.col("leader_id"), pl.col("spacing_m")
    new_leader = pl.coalesce(leader != leader.shift(), spacing.diff().abs() > LEADER_JUMP_M, False)
    starts = (pl.col("track") != pl.col("track").shift()) | (spacing.is_null() != spacing.is_null().shift())
    return frames.select((starts | new_leader).fill_null(False).cum_sum()).to_series().to_numpy()


def _leader_lengths(frames: pl.DataFrame) -> pl.Series:
    vehicles = frames.select("vehicle_id", "length_m").drop_nulls().filter(pl.col("vehicle_id").is_first_distinct())
    leaders = frames.select(vehicle_id="leader_id")
    return leaders.join(vehicles, on="vehicle_id", how="left", maintain_order="left")["length_m"]


def _traffic(recording: Recording, speed: Column, reach: float) -> tuple[Column, Column]:
    """The mean speed of the others on the carriageway, and their density in the vehicle's own lane."""
    frames = recording.frames
    unknown = np.full(frames.height, np.nan)
    if not recording.info.complete_traffic or frames.is_empty():
        return unknown, unknown
    moment = pl.col("frame").cast(pl.Int64) * 256 + pl.col("direction").fill_null(0)
    position = pl.col("position_m") - pl.col("position_m").min().over("direction")
    places = frames.select(
        position,
        road=moment.rank("dense"),
        lane=(moment * 65_536 + pl.col("lane").fill_null(-1)).rank("dense"),
        # Near the ends of the filmed road, part of the neighbourhood is out of sight.
        visible=position.clip(None, reach) + (position.max().over("direction") - position).clip(None, reach),
        lane_known=pl.col("lane").is_not_null(),
    )
    along, road, lane, visible, lane_known = (column.to_numpy() for column in places)
    known = ~np.isnan(speed)
    count, total = _sums_nearby(road, along, np.stack([known, np.where(known, speed, 0)]), reach)
    (in_lane,) = _sums_nearby(lane, along, np.ones((1, len(along))), reach)
    return (
        np.divide(total, count, out=unknown.copy(), where=count > 0),
        np.divide(1000 * in_lane, visible, out=unknown.copy(), where=lane_known & (visible > 0)),
    )


def _sums_nearby(group: NDArray[np.integer], position: Column, values: Column, reach: float) -> Column:
    """For each row of `values`, its sum over the other members of the group within reach; NaN without a position."""
    key = group * (np.nanmax(position, initial=0) + 2 * reach) + position
    order = np.argsort(key)[: np.count_nonzero(~np.isnan(key))]  # NaN sorts last
    key = key[order]
    behind, ahead = key.searchsorted(key - reach), key.searchsorted(key + reach, "right")
    sums = np.full_like(values, np.nan)
    for total, own in zip(sums, values, strict=True):
        running = np.r_[0, own[order].cumsum()]
        total[order] = running[ahead] - running[behind]
    return sums - values

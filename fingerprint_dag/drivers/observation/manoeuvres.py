"""Following episodes and lane changes, from the frames' context."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import ENGINE, FRAME_RATE_HZ, LANE_CHANGE_RATE_HZ, PLACE, RecordingInfo
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.runs import Runs

SIDEWAYS_MPS = 0.2  # a lane change lasts while the vehicle moves sideways faster than this


def mark_manoeuvres(context: pl.DataFrame, settings: ObservationSettings) -> pl.DataFrame:
    """Add `episode`, null outside following episodes, and `sweep`, which numbers spells of steady sideways motion."""
    following = (pl.col("gap_m") <= settings.following_gap_m).fill_null(False)
    sideways, change, track = pl.col("lateral_speed_mps"), pl.col("lane_change"), pl.col("track")
    heading = pl.when(sideways.abs() > SIDEWAYS_MPS).then(sideways.sign().cast(pl.Int64)).otherwise(0)
    long_enough = pl.len().over("episode") >= settings.shortest_episode_s * FRAME_RATE_HZ
    return context.with_columns(
        episode=(pl.col("spell").cast(pl.Int64) * 2 + following).rle_id(),
        sweep=(track.cast(pl.Int64) * 3 + heading).rle_id(),
        lane_change=pl.when(change.is_not_null()).then(change & track.eq_missing(track.shift())),
    ).with_columns(episode=pl.when(following & long_enough).then("episode"))


def following_episodes(studied: pl.DataFrame) -> pl.DataFrame:
    """One row for each unbroken spell behind one leader."""
    return (
        studied.lazy()
        .drop_nulls("episode")
        .group_by("episode", maintain_order=True)
        .agg(
            pl.col("vehicle_id").first(),
            pl.col("leader_id").drop_nulls().first(),
            start_frame=pl.col("frame").first(),
            end_frame=pl.col("frame").last(),
            duration_s=pl.len() / FRAME_RATE_HZ,
            position_m=pl.col("position_m").first(),
            distance_m=pl.col("position_m").last() - pl.col("position_m").first(),
            lane=pl.col("lane").first(),
            mean_speed_mps=pl.col("speed_mps").mean(),
            mean_gap_m=pl.col("gap_m").mean(),
            min_gap_m=pl.col("gap_m").min(),
            median_time_gap_s=pl.col("time_gap_s").median(),
            min_time_gap_s=pl.col("time_gap_s").min(),
            min_ttc_s=pl.col("ttc_s").min(),
        )
        .drop("episode")
        .collect(engine=ENGINE)
    )


def own_lane_changes(studied: pl.DataFrame, info: RecordingInfo) -> pl.DataFrame:
    """One row for each lane change, with the gap ahead on its first frame in the new lane."""
    on_ramp = pl.col("on_ramp") | pl.col("lane").is_in(pl.lit(list(info.ramp_lanes), pl.List(pl.Int16)))
    rows = studied["lane_change"].arg_true()
    before = studied["lane", "on_ramp"][rows - 1].with_columns(on_ramp)
    return studied[rows].select(
        "vehicle_id",
        "frame",
        "position_m",
        before["lane"].alias("from_lane"),
        pl.col("lane").alias("to_lane"),
        (on_ramp | before["on_ramp"]).fill_null(False).alias("forced"),
        pl.when(info.is_sampled_at(LANE_CHANGE_RATE_HZ)).then(_durations_s(studied, rows.to_numpy())),
        "speed_mps",
        "leader_id",
        "traffic_complete",
        *PLACE,
        lead_gap_m="gap_m",
        lead_time_gap_s="time_gap_s",
    )


def followers(context: pl.DataFrame, moments: pl.DataFrame) -> pl.DataFrame:
    """Who is behind each `vehicle_id` of `moments` at its `frame`, and how far."""
    if "follower_id" in context:  # a restored table brings them
        return context.filter("lane_change").select("frame", "vehicle_id", "follower_id", "lag_gap_m", "lag_time_gap_s")
    return (
        context.select(
            "frame", vehicle_id="leader_id", follower_id="vehicle_id", lag_gap_m="gap_m", lag_time_gap_s="time_gap_s"
        )
        .filter(pl.col("frame").is_in(moments["frame"].implode()))
        .join(moments, ["vehicle_id", "frame"], "semi", maintain_order="left")
    )


def with_followers(changes: pl.DataFrame, behind: pl.DataFrame) -> pl.DataFrame:
    """The lane changes with the nearest of their `followers`. One that overlaps has no gap, and is the nearest."""
    nearest = behind.sort("lag_gap_m", maintain_order=True).unique(["frame", "vehicle_id"], keep="first")
    return changes.join(nearest, ["frame", "vehicle_id"], "left", maintain_order="left")


def _durations_s(context: pl.DataFrame, changes: NDArray[np.integer]) -> pl.Series:
    """Seconds for each lane crossed; null where the track shows only part of the move, or no sideways motion."""
    sweeps, tracks = Runs.of(context["sweep"]), Runs.of(context["track"])
    sweep, track = sweeps.holding(changes), tracks.holding(changes)
    whole = (sweeps.starts[sweep] > tracks.starts[track]) & (sweeps.ends[sweep] < tracks.ends[track])
    moving = np.abs(context["lateral_speed_mps"][changes].to_numpy()) > SIDEWAYS_MPS
    seconds = sweeps.lengths[sweep] / np.bincount(sweep)[sweep] / FRAME_RATE_HZ
    return pl.Series("duration_s", np.where(whole & moving, seconds, np.nan), nan_to_null=True)

"""Following episodes and lane changes, from the frames' context."""

import polars as pl

from fingerprint_dag.schema import ENGINE, FRAME_RATE_HZ, LANE_CHANGE_RATE_HZ, PLACE, RecordingInfo
from fingerprint_dag.settings.observation import ObservationSettings

SIDEWAYS_MPS = 0.2  # a lane change lasts while the vehicle moves sideways faster than this


def frames_since(happened: pl.Expr) -> pl.Expr:
    """Frames since this was last true in the same track; null before the first time."""
    row = pl.int_range(pl.len())
    last = pl.when(happened).then(row).forward_fill()
    return pl.when(pl.col("track").gather(last) == pl.col("track")).then(row - last)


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


def following_episodes(context: pl.DataFrame) -> pl.DataFrame:
    """One row for each unbroken spell of a studied vehicle behind one leader."""
    return (
        context.lazy()
        .filter("studied", pl.col("episode").is_not_null())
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


def own_lane_changes(context: pl.DataFrame, info: RecordingInfo) -> pl.DataFrame:
    """One row for each lane change of a studied vehicle, with the gap ahead on its first frame in the new lane."""
    on_ramp = pl.col("on_ramp") | pl.col("lane").is_in(pl.lit(list(info.ramp_lanes), pl.List(pl.Int16)))
    changes = context.with_columns(
        from_lane=pl.col("lane").shift(), forced=(on_ramp | on_ramp.shift()).fill_null(False)
    ).filter("studied", "lane_change")
    return changes.join(_sweep_durations(context, changes["sweep"]), "sweep", "left", maintain_order="left").select(
        "vehicle_id",
        "frame",
        "position_m",
        "from_lane",
        pl.col("lane").alias("to_lane"),
        "forced",
        pl.when(info.is_sampled_at(LANE_CHANGE_RATE_HZ)).then("duration_s"),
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


def _sweep_durations(context: pl.DataFrame, sweeps: pl.Series) -> pl.DataFrame:
    """Seconds for each lane crossed; null where the track shows only part of the move, or no sideways motion."""
    track = pl.col("track")
    inside = ((track == track.shift()) & (track == track.shift(-1))).fill_null(False)
    whole = (pl.col("inside") & (pl.col("lateral_speed_mps").abs() > SIDEWAYS_MPS).fill_null(False)).all()
    return (
        context.select("sweep", "lateral_speed_mps", "lane_change", inside=inside)
        .filter(pl.col("sweep").is_in(sweeps.implode()))
        .group_by("sweep")
        .agg(duration_s=pl.when(whole).then(pl.len() / pl.col("lane_change").sum() / FRAME_RATE_HZ))
    )

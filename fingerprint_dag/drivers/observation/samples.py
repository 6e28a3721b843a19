"""The compact record of a passage that traits and car-following models are fitted to."""

import polars as pl

from fingerprint_dag.drivers.observation.manoeuvres import frames_since
from fingerprint_dag.schema import ENGINE, FRAME_RATE_HZ

SAMPLE_FRAMES = 5
SAMPLE_S = SAMPLE_FRAMES / FRAME_RATE_HZ
CROSSING_M = 1.5  # a sideways sweep this wide is a lane change, whether or not the source has lanes

_KEPT = (
    *("vehicle", "track", "episode", "lane", "position_m", "lateral_m", "speed_mps", "accel_mps2"),
    *("lateral_speed_mps", "gap_m", "closing_mps", "leader_accel_mps2", "traffic_speed_mps", "density_per_km"),
    "provoked",
)


def take_samples(studied: pl.LazyFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """Every fifth frame of each track. A chosen lane change belongs to the last sample before it."""
    track, spell, lateral = pl.col("track"), pl.col("spell"), pl.col("lateral_m")
    place = frames_since(track.ne_missing(track.shift()))
    new_leader = (spell != spell.shift()) & (track == track.shift())
    marked = studied.select(
        *_KEPT,
        pl.col("direction").fill_null(0),
        "vehicle_id",
        "frame",
        place=place,
        behind_leader_s=(frames_since(new_leader) / FRAME_RATE_HZ).cast(pl.Float32),
        crossing=((lateral.last() - lateral.first()).abs() > CROSSING_M).over("sweep"),
    ).collect(engine=ENGINE)
    chosen = (
        changes.filter(~pl.col("forced"))
        .join(marked.select("vehicle_id", "frame", "place"), on=["vehicle_id", "frame"])
        .group_by("vehicle_id", (pl.col("frame") - pl.col("place") % SAMPLE_FRAMES).cast(pl.Int32))
        .agg(
            chosen_changes=pl.len().cast(pl.UInt8),
            accepted_gap_s=pl.min_horizontal("lead_time_gap_s", "lag_time_gap_s").min(),
        )
    )
    return (
        marked.filter(pl.col("place") % SAMPLE_FRAMES == 0)
        .join(chosen, on=["vehicle_id", "frame"], how="left", maintain_order="left")
        .with_columns(pl.when(pl.col("lane").is_not_null()).then(pl.col("chosen_changes").fill_null(0)))
        .drop("vehicle_id", "place")
    )

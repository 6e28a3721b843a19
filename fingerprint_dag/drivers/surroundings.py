"""The `trajectories` table, with what its vehicles saw of others. Read back, it is scored as its source is."""

import polars as pl

from fingerprint_dag.drivers.observation.manoeuvres import followers, with_followers
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.sources.formats.cleaned import SURROUNDINGS
from fingerprint_dag.trajectories.traffic.context import context_blocks


def trajectory_table(recording: Recording, settings: ObservationSettings) -> pl.DataFrame:
    """Vehicles that were not studied have no rows, but they are still the traffic, leaders and followers of these."""
    frames, info = recording.frames, recording.info
    moments = frames.filter("studied", "lane_change").select("vehicle_id", "frame")
    traffic, behind = [], []
    for block in context_blocks(recording, settings):
        traffic.append(block.filter("studied").select("traffic_speed_mps", "density_per_km", "leader_aside_m"))
        behind.append(followers(block, moments))
    lengths = frames.select(leader_id="vehicle_id", leader_length_m="length_m").unique("leader_id", keep="first")
    rows = recording.table().drop(SURROUNDINGS, strict=False).hstack(pl.concat(traffic))
    return (
        with_followers(rows, pl.concat(behind))
        .join(lengths, "leader_id", "left", maintain_order="left")
        .with_columns(
            ramp_lane=pl.col("lane").is_in(pl.lit(list(info.ramp_lanes), pl.List(pl.Int16))),
            speed_derived=info.speed_derived,
            own_road=info.of_vehicle("own_road", pl.String),
        )
    )

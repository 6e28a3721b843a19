"""From a recording to everything that profiling needs of it."""

from dataclasses import dataclass

import polars as pl

from fingerprint_dag.drivers.observation.events import EVENT_KINDS, find_events, mark_safety
from fingerprint_dag.drivers.observation.manoeuvres import following_episodes, lane_changes, mark_manoeuvres
from fingerprint_dag.drivers.observation.samples import take_samples
from fingerprint_dag.schema import ENGINE, FRAME_RATE_HZ, Recording, RecordingInfo
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.context import frame_context


@dataclass(frozen=True)
class Observations:
    """What the studied vehicles of one recording did. No fitted model has touched it."""

    info: RecordingInfo
    events: pl.DataFrame
    following_episodes: pl.DataFrame
    lane_changes: pl.DataFrame
    vehicles: pl.DataFrame  # one row a studied vehicle: its key, exposure and event rates
    samples: pl.DataFrame  # motion and context twice a second; `vehicle` is a row of `vehicles`


def observe(recording: Recording, settings: ObservationSettings) -> Observations:
    return observe_marked(mark_frames(recording, settings), recording.info, settings)


def mark_frames(recording: Recording, settings: ObservationSettings) -> pl.DataFrame:
    """The frames with their context, manoeuvres and safety measures, none of which depends on who is studied."""
    return mark_safety(mark_manoeuvres(frame_context(recording, settings), settings), settings)


def observe_marked(context: pl.DataFrame, info: RecordingInfo, settings: ObservationSettings) -> Observations:
    changes = lane_changes(context, info.ramp_lanes)
    events = find_events(context, changes, settings)
    studied = context.lazy().filter("studied").with_columns(vehicle=pl.col("vehicle_id").rle_id())
    tables = (events, following_episodes(context), changes, _vehicles(studied, events, changes, info))
    keyed_events, episodes, keyed_changes, vehicles = map(info.keyed, tables)
    return Observations(info, keyed_events, episodes, keyed_changes, vehicles, take_samples(studied, changes))


def _vehicles(studied: pl.LazyFrame, events: pl.DataFrame, changes: pl.DataFrame, info: RecordingInfo) -> pl.DataFrame:
    """Rates leave out what was forced, and are null where the data could not have shown the event."""
    speed = pl.col("speed_mps").cast(pl.Float64)
    exposure = studied.group_by("vehicle", maintain_order=True).agg(
        pl.col("vehicle_id").first(),
        first_frame=pl.col("frame").first(),
        last_frame=pl.col("frame").last(),
        duration_s=pl.len() / FRAME_RATE_HZ,
        distance_km=speed.sum() / FRAME_RATE_HZ / 1000,
        following_s=pl.col("episode").count() / FRAME_RATE_HZ,
        mean_speed_mps=speed.mean(),
        traffic_speed_mps=pl.col("traffic_speed_mps").cast(pl.Float64).mean(),
        median_time_gap_s=pl.col("time_gap_s").median().cast(pl.Float64),
        saw_leader=pl.col("gap_m").count() > 0,
        saw_lanes=pl.col("lane").count() > 0,
    )
    own = pl.concat(
        [
            events.select("vehicle_id", "kind", "duration_s", "forced"),
            changes.select("vehicle_id", kind=pl.lit("lane_change"), duration_s=0.0, forced="forced"),
        ]
    ).filter(~pl.col("forced"))
    kinds = [*(kind.name for kind in EVENT_KINDS), "lane_change"]
    lasting = [kind for kind in kinds if kind not in ("cut_in", "lane_change")]
    totals = own.group_by("vehicle_id").agg(
        *((pl.col("kind") == kind).sum().alias(f"{kind}_per_km") for kind in kinds),
        *(((pl.col("kind") == kind) * pl.col("duration_s")).sum().alias(f"{kind}_exposed_s") for kind in lasting),
    )
    lanes, distance = pl.col("saw_lanes"), pl.col("distance_km")
    # In a subset, a lane change with no follower in the files may still have cut somebody off.
    unwitnessed = changes.filter(pl.col("follower_id").is_null(), not info.complete_traffic)["vehicle_id"]
    visible = dict.fromkeys(kinds, pl.col("saw_leader")) | {
        "hard_braking": pl.col("mean_speed_mps").is_not_null(),
        "cut_in": lanes & ~pl.col("vehicle_id").is_in(unwitnessed.implode()),
        "lane_change": lanes,
    }
    return (
        exposure.collect(engine=ENGINE)
        .join(totals, on="vehicle_id", how="left", maintain_order="left")
        .with_columns(
            *(pl.when(visible[k] & (distance > 0)).then(pl.col(f"{k}_per_km").fill_null(0) / distance) for k in kinds),
            *(pl.when(visible[k]).then(pl.col(f"{k}_exposed_s").fill_null(0)) for k in lasting),
        )
        .drop("vehicle", "saw_leader", "saw_lanes")
    )

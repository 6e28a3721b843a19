"""One row for each studied vehicle: who it is, how much of its driving was seen, and its rates of events."""

import polars as pl

from fingerprint_dag.drivers.observation.cornering import STEERING_MPS
from fingerprint_dag.drivers.observation.events import EVENT_KINDS, SPEEDING
from fingerprint_dag.schema import DAY_S, FRAME_RATE_HZ, RecordingInfo
from fingerprint_dag.settings.observation import ObservationSettings

WESTMOST_ZONE_S = -10.5 * 3600  # the time of day gives a zone's offset only to within a day


def exposure(studied: pl.DataFrame) -> pl.DataFrame:
    """What each vehicle's frames add up to. The `saw_` columns say which events they could have shown."""
    speed = pl.col("speed_mps").cast(pl.Float64)
    limited, steered = pl.col("speed_limit_mps").is_not_null(), pl.col("sideways_mps2").count()
    return (
        studied.group_by("vehicle", maintain_order=True)
        .agg(
            pl.col("vehicle_id").first(),
            pl.col("vehicle_class").first().cast(pl.String),
            pl.col("length_m").first().cast(pl.Float64),
            main_lane=pl.col("lane").drop_nulls().mode().min(),
            first_frame=pl.col("frame").first(),
            last_frame=pl.col("frame").last(),
            duration_s=pl.len() / FRAME_RATE_HZ,
            distance_km=pl.when(speed.count() > 0).then(speed.sum() / FRAME_RATE_HZ / 1000),
            speeding_distance_km=pl.when(limited.any()).then((speed * limited).sum() / FRAME_RATE_HZ / 1000),
            following_s=pl.col("episode").count() / FRAME_RATE_HZ,
            mean_speed_mps=speed.mean(),
            traffic_speed_mps=pl.col("traffic_speed_mps").cast(pl.Float64).mean(),
            median_time_gap_s=pl.col("time_gap_s").median().cast(pl.Float64),
            saw_leader=pl.col("gap_m").count() > 0,
            saw_lanes=pl.col("lane_change").count() > 0,
            saw_place=2 * pl.coalesce("lateral_m", "heading_deg").count() >= pl.len(),
            saw_accel=2 * pl.col("event_accel_mps2").count() >= pl.len(),
            saw_corners=2 * steered > (speed > STEERING_MPS).sum(),
        )
        .drop("vehicle")
    )


def with_starts(vehicles: pl.DataFrame, info: RecordingInfo) -> pl.DataFrame:
    """When each vehicle was first seen, and the local date then. With UTC times and no `time_zone`, it is UTC's."""
    epoch_s, clock_s, naive_s = (info.of_vehicle(fact, pl.Float64) for fact in ("epoch_s", "clock_s", "naive_s"))
    offset_s = (clock_s - epoch_s - WESTMOST_ZONE_S) % DAY_S + WESTMOST_ZONE_S
    seconds = pl.coalesce(epoch_s + offset_s, epoch_s, naive_s) + pl.col("first_frame") / FRAME_RATE_HZ
    day = (seconds // DAY_S).cast(pl.Int32).cast(pl.Date)
    return vehicles.with_columns(start_time=info.time_of("first_frame"), start_date=day)


def with_rates(
    vehicles: pl.DataFrame,
    events: pl.DataFrame,
    changes: pl.DataFrame,
    saw_conflicts: bool,
    settings: ObservationSettings,
) -> pl.DataFrame:
    """Rates leave out what was forced. They are null where the data could not show the event, or is too short."""
    own = pl.concat(
        [
            events.select("vehicle_id", "kind", "duration_s", "forced"),
            changes.select("vehicle_id", kind=pl.lit("lane_change"), duration_s=0.0, forced="forced"),
        ]
    ).filter(~pl.col("forced"))
    kinds = [*(kind.name for kind in EVENT_KINDS), "lane_change"]
    lasting = [kind for kind in kinds if kind not in ("cut_in", "conflict", "lane_change")]
    totals = own.group_by("vehicle_id").agg(
        *((pl.col("kind") == kind).sum().alias(f"{kind}_per_km") for kind in kinds),
        *(((pl.col("kind") == kind) * pl.col("duration_s")).sum().alias(f"{kind}_exposed_s") for kind in lasting),
    )
    lanes = pl.col("saw_lanes")
    km = {kind.name: pl.col(kind.exposure) for kind in EVENT_KINDS} | {"lane_change": pl.col("distance_km")}
    # Where vehicles are missing, a lane change with no follower in the files may still have cut somebody off.
    unwitnessed = changes.filter(pl.col("follower_id").is_null(), ~pl.col("traffic_complete"))["vehicle_id"]
    visible = {
        **dict.fromkeys(kinds, pl.col("saw_leader")),
        **dict.fromkeys(("hard_braking", "hard_acceleration"), pl.col("saw_accel")),
        "hard_cornering": pl.col("saw_corners"),
        "speeding": pl.col(SPEEDING.exposure).is_not_null(),
        "cut_in": lanes & ~pl.col("vehicle_id").is_in(unwitnessed.implode()),
        "conflict": pl.col("saw_place") & saw_conflicts,
        "lane_change": lanes,
    }
    lasts = pl.col("duration_s") >= settings.shortest_exposure_s
    enough = {k: lasts & (km[k] >= settings.shortest_exposure_m / 1000) for k in kinds}
    return (
        vehicles.join(totals, on="vehicle_id", how="left", maintain_order="left")
        .with_columns(
            *(pl.when(visible[k] & enough[k]).then(pl.col(f"{k}_per_km").fill_null(0) / km[k]) for k in kinds),
            *(pl.when(visible[k]).then(pl.col(f"{k}_exposed_s").fill_null(0)) for k in lasting),
        )
        .drop("saw_leader", "saw_lanes", "saw_place", "saw_accel", "saw_corners")
    )


def with_facts(vehicles: pl.DataFrame, facts: pl.DataFrame) -> pl.DataFrame:
    """With `driver` and `file` after the id, and the attributes last. One that has a column's name gets a suffix."""
    joined = vehicles.join(facts, "vehicle_id", "left", suffix="_attribute", maintain_order="left")
    first = ["vehicle_id", "driver", "file"]
    return joined.select(*first, pl.exclude(first))

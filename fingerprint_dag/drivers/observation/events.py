"""Surrogate safety measures for each frame, and the events in which they pass a threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from fingerprint_dag.conflicts.encounters import LEAST_TTC_S, TYRE_LIMIT_MPS2
from fingerprint_dag.drivers.observation.manoeuvres import SIDEWAYS_MPS
from fingerprint_dag.schema import ENGINE, FRAME_RATE_HZ, PLACE, ROUNDING, RecordingInfo
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.traffic.context import CLOSING_MPS

SHARP_SHARE = 2 / 3  # a leader that brakes at this share of the hard-braking threshold forces its follower to react
NEAR_S = 3.0  # and does so only within this time gap
LULL_S = 2  # a log's noise splits a manoeuvre that stays near its threshold, into spells up to this far apart
# The least severity of an event. A log's acceleration is a difference of 32-bit speeds, and may equal its threshold.
_BEYOND = 1 + 10 * ROUNDING
IN_LINE = (pl.col("leader_aside_m") < 0).fill_null(True)
_ACCEL, _SIDEWAYS = pl.col("event_accel_mps2"), pl.col("sideways_mps2").abs()
_TTC, _DRAC = pl.col("ttc_s"), pl.col("drac_mps2")


@dataclass(frozen=True)
class EventKind:
    name: str
    label: str
    measure: str  # what `peak` holds, in words
    unit: str
    exposure: str = "distance_km"  # the column of `drivers` with the distance over which it could be seen

    @property
    def rate(self) -> str:
        """Its column of `drivers`, which is null where the data could not show this kind."""
        return f"{self.name}_per_km"

    @property
    def count(self) -> pl.Expr:
        """The events behind that rate."""
        return (pl.col(self.rate) * pl.col(self.exposure)).round().cast(pl.Int64)

    @property
    def total(self) -> str:
        """The column of `people` and `scorecard` with their sum."""
        return f"{self.name}_events"


SPEEDING = EventKind("speeding", "speeding", "margin", "m/s", "speeding_distance_km")
EVENT_KINDS = (
    EventKind("tailgating", "tailgating", "time gap", "s"),
    EventKind("low_ttc", "low time to collision", "time to collision", "s"),
    EventKind("high_drac", "high deceleration needed to avoid a crash", "needed deceleration", "m/s²"),
    EventKind("hard_braking", "hard braking", "deceleration", "m/s²"),
    EventKind("cut_in", "cutting in", "time gap left to the follower", "s"),
    EventKind("hard_acceleration", "hard acceleration", "peak", "m/s²"),
    EventKind("hard_cornering", "hard cornering", "sideways acceleration", "m/s²"),
    SPEEDING,
    EventKind("conflict", "entering another's way", "time margin", "s"),
)


def unmeasured_kinds(drivers: pl.DataFrame | Mapping[str, Any]) -> list[EventKind]:
    """The kinds of event that could be measured for none of these rows of `drivers`, or not for this one row."""
    if isinstance(drivers, pl.DataFrame):
        return [kind for kind in EVENT_KINDS if kind.rate not in drivers or not drivers[kind.rate].count()]
    return [kind for kind in EVENT_KINDS if drivers.get(kind.rate) is None]


def unmeasured_words(kinds: Sequence[EventKind]) -> str:
    return ", ".join(kind.label for kind in kinds)


def mark_safety(context: pl.DataFrame, settings: ObservationSettings) -> pl.DataFrame:
    """Add time to collision, the deceleration needed to avoid a crash, and whether someone else forced the moment.

    A gap that is steady or opening has no time to collision and needs no deceleration. An overlap has neither,
    and nor has a leader that is being passed, with room between the two across the road.
    """
    if not context["gap_m"].count():
        unknown = pl.lit(None, pl.Float32)
        return context.with_columns(ttc_s=unknown, drac_mps2=unknown, cut_off=False, provoked=False)
    gap, track, leader = pl.col("gap_m"), pl.col("track"), pl.col("leader_id")
    closing = pl.when(IN_LINE).then(pl.col("closing_mps") * (pl.col("closing_mps") > CLOSING_MPS))
    nearer_leader = (
        (pl.col("spell") != pl.col("spell").shift())
        & (track == track.shift())
        & (leader != leader.shift()).fill_null(True)
        & (gap < gap.shift().fill_null(float("inf")))
    )
    own_move = pl.coalesce("lane_change", pl.col("lateral_speed_mps").abs() > 2 * SIDEWAYS_MPS, False)
    leader_brakes = (pl.col("leader_accel_mps2") < -SHARP_SHARE * settings.hard_braking_mps2) & (
        gap < NEAR_S * pl.col("speed_mps")
    )
    return context.with_columns(
        ttc_s=pl.when(closing > 0).then(gap / closing),
        drac_mps2=closing**2 / (2 * gap),
        cut_off=_lately(nearer_leader & ~own_move, settings.reaction_s),
        provoked=_lately(leader_brakes, settings.reaction_s),
    ).with_columns(pl.col("provoked") | pl.col("cut_off"))


def _lately(happened: pl.Expr, seconds: float) -> pl.Expr:
    """Whether this was true in the same track, less than so long ago."""
    frame, track = (pl.col(name) - pl.when(happened).then(name).forward_fill() for name in ("frame", "track"))
    return ((track == 0) & (frame < seconds * FRAME_RATE_HZ)).fill_null(False)


class _Threshold(NamedTuple):
    kind: str
    measure: pl.Expr
    severity: pl.Expr  # how many times beyond the threshold the measure is
    within: str  # the column whose change ends an event
    excuse: str | pl.Expr
    shortest_s: pl.Expr


def _thresholds(settings: ObservationSettings) -> list[_Threshold]:
    excess, never = pl.col("speed_mps") - pl.col("speed_limit_mps"), pl.lit(False)
    time_gap, brief = pl.when(IN_LINE).then("time_gap_s"), pl.lit(settings.shortest_event_s)
    tailgates, speeds = pl.lit(settings.shortest_tailgating_s), pl.lit(settings.shortest_speeding_s)
    approach = pl.when("leader_lost").then(0).otherwise(brief)
    rules = [
        ("tailgating", time_gap, settings.tailgating_s / time_gap, "spell", "cut_off", tailgates),
        ("low_ttc", _TTC, settings.low_ttc_s / _TTC, "spell", "provoked", approach),
        ("high_drac", _DRAC, _DRAC / settings.high_drac_mps2, "spell", "provoked", approach),
        ("hard_braking", -_ACCEL, -_ACCEL / settings.hard_braking_mps2, "track", "provoked", brief),
        ("hard_acceleration", _ACCEL, _ACCEL / settings.hard_acceleration_mps2, "track", never, brief),
        ("hard_cornering", _SIDEWAYS, _SIDEWAYS / settings.hard_cornering_mps2, "track", "provoked", brief),
        ("speeding", excess, excess / settings.speeding_mps, "track", never, speeds),
    ]
    return list(map(_Threshold._make, rules))


def frames_beyond(studied: pl.DataFrame, info: RecordingInfo, settings: ObservationSettings) -> pl.DataFrame:
    """The few marked frames that are beyond any threshold."""
    # A radar loses its leader as one of the two swerves, so an approach that ends then may have gone on.
    lost = (pl.col("spell") != pl.col("spell").shift(-1)).fill_null(True) & info.own_sensors
    beyond = pl.any_horizontal(threshold.severity > _BEYOND for threshold in _thresholds(settings))
    return studied.with_columns(leader_lost=lost).filter(beyond)


def lasting_events(beyond: pl.DataFrame, info: RecordingInfo, settings: ObservationSettings) -> pl.DataFrame:
    """The spells among `frames_beyond`. `severity` is how many times over its threshold the worst frame was.

    An approach that nobody could have stopped in, and in which the driver did not even brake, is a tracking `fault`.
    So is a motion that no tyre allows. In a vehicle's own log, either may be a crash, and is kept.
    """
    by_kind = pl.concat(
        beyond.lazy()
        .filter(threshold.severity > _BEYOND)
        .select(
            *("vehicle_id", "frame", "position_m", "lane", "speed_mps", "leader_id", *PLACE),
            *("ttc_s", "drac_mps2", "event_accel_mps2", "sideways_mps2"),
            kind=pl.lit(threshold.kind),
            peak=threshold.measure,
            severity=threshold.severity.cast(pl.Float32),
            within=threshold.within,
            forced=threshold.excuse,
            shortest_s=threshold.shortest_s.cast(pl.Float64),
        )
        for threshold in _thresholds(settings)
    ).collect(engine=ENGINE)
    kind, within, frame = pl.col("kind"), pl.col("within"), pl.col("frame")
    lull = kind.str.starts_with("hard_") * (LULL_S * FRAME_RATE_HZ * info.own_sensors)
    starts = (frame.diff() > 1 + lull) | (kind != kind.shift()) | (within != within.shift())
    hopeless = kind.is_in(["low_ttc", "high_drac"]) & pl.col("hopeless") & ~pl.col("brakes").fill_null(False)
    unreal = ~kind.is_in(["tailgating", "speeding"]) & pl.col("unreal")
    return (
        by_kind.group_by(event=starts.fill_null(True).cum_sum().set_sorted(), maintain_order=True)
        .agg(
            pl.col("vehicle_id", "kind", "position_m", "lane", "speed_mps", *PLACE).first(),
            pl.col("shortest_s").min(),
            pl.col("severity").max(),
            pl.col("peak").get(pl.col("severity").arg_max()),
            pl.col("forced").mean() >= 0.5,
            hopeless=((_TTC < LEAST_TTC_S) | (_DRAC > TYRE_LIMIT_MPS2)).any(),
            brakes=-_ACCEL.min() > settings.hard_braking_mps2,
            unreal=(pl.max_horizontal(_ACCEL.abs(), _SIDEWAYS) > TYRE_LIMIT_MPS2).any(),
            start_frame=frame.first(),
            end_frame=frame.last(),
            duration_s=(frame.last() - frame.first() + 1) / FRAME_RATE_HZ,
            beyond_s=pl.len() / FRAME_RATE_HZ,
            other_vehicle_id=pl.col("leader_id").first(),
        )
        .filter(pl.col("beyond_s") >= pl.col("shortest_s") - 1e-9)
        .with_columns(fault=(hopeless | unreal) & (not info.own_sensors))
    )


def all_events(
    found: list[pl.DataFrame], changes: pl.DataFrame, info: RecordingInfo, settings: ObservationSettings
) -> pl.DataFrame:
    """The `events` table: the events that were found, and the lane changes that cut somebody off."""
    cut_ins = changes.filter(pl.col("lag_time_gap_s") < settings.cut_in_s).select(
        "vehicle_id",
        pl.lit("cut_in").alias("kind"),
        pl.col("frame").alias("start_frame"),
        pl.col("frame").alias("end_frame"),
        pl.lit(1 / FRAME_RATE_HZ).alias("duration_s"),
        "position_m",
        pl.col("to_lane").alias("lane"),
        "speed_mps",
        (settings.cut_in_s / pl.col("lag_time_gap_s")).cast(pl.Float32).alias("severity"),
        pl.col("lag_time_gap_s").alias("peak"),
        "forced",
        pl.col("follower_id").alias("other_vehicle_id"),
        *PLACE,
    )
    events = pl.concat([*(each.select(cut_ins.columns) for each in found), cut_ins])
    events = events.sort("vehicle_id", "start_frame", "kind", "other_vehicle_id")
    return events.select(pl.exclude(*PLACE), info.time_of("start_frame"), *PLACE)

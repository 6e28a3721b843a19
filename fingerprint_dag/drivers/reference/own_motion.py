"""The traits of a log that shows no other traffic: each manoeuvre against others of its kind.

How much a driver speeds up, brakes and turns is the route's doing. How hard they do it is their own.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from fingerprint_dag.drivers.observation.samples import SAMPLE_S
from fingerprint_dag.drivers.reference.situations import centred, halting, moving, speed, with_situations
from fingerprint_dag.drivers.reference.traits import TRAITS, Trait, sustained, swing
from fingerprint_dag.schema import ENGINE

CHANGING_MPS2 = 0.15  # a change of speed lasts while the sustained acceleration is beyond this
LEAST_CHANGE_MPS = 1.5  # a speedometer in whole km/h, or a receiver's noise, makes smaller ones
FULL_CHANGE_MPS = 10
WIDEST_CORNER_M = 150  # in radius; in wider bends the limit sets the speed
LEAST_TURN_RAD = np.radians(30)
CORNERING_MPS = 2  # a receiver's heading is unsound at a walking pace
CRUISING_MPS2 = 0.3
HELD_UP_SHARE = 0.7  # of the limit; a slower driver is taken to be held up
FASTEST_SHARE = 0.3  # of a trip's cruising. Its middle is the 85th percentile, the usual measure of free speed.
FAST_ROAD_MPS = 25  # 90 km/h, over the limits of towns and of most country roads
NEAR_SAMPLES = 30
PACE_SAMPLES = 120
USUAL_SPREAD = 0.06  # Chicago's household cars differ by 0.04 to 0.07 in these traits

sideways, limit = pl.col("sideways_mps2"), pl.col("speed_limit_mps")
# The speed that the road invites: its limit, else that of others who drove the same route.
invited_speed = pl.coalesce(pl.when(limit > 0).then(limit), "road_speed_mps")
cruising = ~halting & (sustained.abs() < CRUISING_MPS2) & (speed > 0.9 * pl.col("fastest_near"))


def with_manoeuvres(samples: pl.DataFrame) -> pl.DataFrame:
    """With the kind of driving around each sample, and each manoeuvre's measures on the sample where it peaks."""
    curvature = pl.when(speed > CORNERING_MPS).then(sideways / speed**2)
    return (
        with_situations(samples)
        .lazy()
        .with_columns(
            change=_spells(sustained, CHANGING_MPS2),
            corner=_spells(curvature, 1 / WIDEST_CORNER_M),
            pace=speed.rolling_mean(**centred(PACE_SAMPLES)).over("track"),
            fastest_near=speed.rolling_max(**centred(NEAR_SAMPLES)).over("track"),
            slowest_near=speed.rolling_min(**centred(NEAR_SAMPLES)).over("track"),
        )
        .with_columns(
            slower_end=speed.min().over("change"),
            faster_end=speed.max().over("change"),
            peak_accel=_at_peak(sustained, "change", sustained.abs() > CHANGING_MPS2),
            turn_rad=(curvature * speed * SAMPLE_S).sum().over("corner").abs(),
            corner_m=(speed * SAMPLE_S).sum().over("corner"),
            peak_sideways=_at_peak(sideways, "corner", curvature.abs() > 1 / WIDEST_CORNER_M).abs(),
        )
        .collect(engine=ENGINE)
    )


def _spells(signed: pl.Expr, least: float) -> pl.Expr:
    """Numbers each stretch of a track in which the value stays beyond `least` on one side, or within it."""
    side = (signed.sign() * (signed.abs() > least)).fill_null(0).cast(pl.Int64)
    return (3 * pl.col("track").cast(pl.Int64) + side).rle_id()


def _at_peak(signed: pl.Expr, spell: str, wanted: pl.Expr) -> pl.Expr:
    peaks = wanted & (signed.abs() == signed.abs().max().over(spell))
    return pl.when(peaks & pl.when(peaks).then(spell).is_first_distinct()).then(signed)


change = pl.col("faster_end") - pl.col("slower_end")
peak_accel = pl.when(change > LEAST_CHANGE_MPS).then("peak_accel")
radius = pl.col("corner_m") / pl.col("turn_rad")

CONDITIONS = {
    "speed": speed,
    "slower_end": pl.col("slower_end"),
    "log_change": change.clip(LEAST_CHANGE_MPS).log(),
    "log_radius": radius.clip(1, WIDEST_CORNER_M).log(),
    "turn_rad": pl.col("turn_rad"),
    "halting": halting,
    "pace": pl.col("pace"),
    "speed_range": pl.col("fastest_near") - pl.col("slowest_near"),
    "usual_speed": invited_speed,
    "speed_limit": limit,
    "position_m": pl.when(limit.is_null()).then("position_m"),
}

_NAMED = {trait.name: trait for trait in TRAITS}


def _habit(name: str, value: pl.Expr, conditions: tuple[str, ...], weight: pl.Expr | None = None) -> Trait:
    """The trait of that name, as a logarithm. Such traits define aggressiveness where no traffic is seen."""
    measured = replace(_NAMED[name], value=value, conditions=conditions, weight=weight, limit=0.8, drift=0)
    return replace(
        measured,
        usual_spread=USUAL_SPREAD,
        loading=(0.8, 0.08),
        trusted_loading=0.9,
        defining=True,
        from_acceleration=False,
    )


def _fastest(speeds: pl.Expr) -> pl.Expr:
    return pl.when(speeds >= speeds.quantile(1 - FASTEST_SHARE).over("vehicle")).then(speeds.log())


_CHANGE, _SIZE = ("slower_end", "log_change", "pace"), (change / FULL_CHANGE_MPS).clip(None, 1)
_cornering = pl.when(pl.col("turn_rad") > LEAST_TURN_RAD).then(pl.col("peak_sideways").log())
_against_usual = _fastest(pl.when(cruising & (speed > HELD_UP_SHARE * invited_speed)).then(speed / invited_speed))
_on_fast_road = _fastest(pl.when(cruising & invited_speed.is_null() & (speed > FAST_ROAD_MPS)).then(speed))

OWN_MOTION_TRAITS = (
    _habit("acceleration_intensity", pl.when(peak_accel > 0).then(peak_accel.log()), _CHANGE, _SIZE),
    _habit("braking_intensity", pl.when(peak_accel < 0).then((-peak_accel).log()), _CHANGE, _SIZE),
    _habit("cornering", _cornering, ("log_radius", "turn_rad", "halting")),
    replace(_habit("relative_speed", _against_usual, ("usual_speed", "position_m")), limit=0.3, signal="speed limit"),
    replace(
        _NAMED["cruising_speed"],
        value=_on_fast_road,
        limit=0.3,
        usual_spread=USUAL_SPREAD,
        loading=(0.6, 0.1),  # it is partly the road's
    ),
    replace(
        _NAMED["unsteady_speed"],
        value=pl.when(moving & sustained.is_not_null()).then(swing.abs().clip(None, 100).sqrt()),
        conditions=("speed", "pace", "speed_range"),
        weight=None,
        usual_spread=USUAL_SPREAD,
        loading=(0.85, 0.05),
        trusted_loading=0.5,  # it repeats much of what acceleration and braking say
    ),
)

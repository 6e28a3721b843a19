"""Where events cluster, per distance driven there, on a map that is drawn from the logs' own fixes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.report.plotting import columns_of
from fingerprint_dag.report.privacy import PrivacyZones, trip_ends
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording
from fingerprint_dag.sources.geodesy import DEGREE_M, square_of
from fingerprint_dag.stats.rates import hot_spot_test

FINEST_M = 50  # roads are drawn through squares of this size, or of its doubles where they would be too many
MOST_STROKES = 20_000  # each takes about 10 bytes of the page
SPOT_M = 250  # events are counted in squares of this size
MOST_SPOTS = 400  # of one kind of event
SQUARE, FIX = ["north", "east"], ["latitude", "longitude"]
NEXT = [f"next_{name}" for name in FIX]
ALL = "all"


@dataclass(frozen=True)
class Paths:
    """What the map needs of one table of logs, which is far less than its frames."""

    ends: pl.DataFrame
    strokes: pl.DataFrame  # from a FIX to the NEXT
    driven: pl.DataFrame  # a FIX for each small square, with the km there on which each kind was measured


def paths_of(recording: Recording, drivers: pl.DataFrame) -> Paths | None:
    """`drivers` are the recording's rows of that table. None where it has no fixes."""
    if "latitude" not in recording.frames:
        return None
    measured = drivers.select("vehicle_id", *(pl.col(kind.rate).is_not_null().alias(kind.name) for kind in EVENT_KINDS))
    fixes = (
        recording.frames.select("vehicle_id", "frame", "track", "studied", "speed_mps", *FIX)
        .filter("studied", pl.col("frame") % FRAME_RATE_HZ == 0)
        .drop_nulls(FIX)
        .join(measured, on="vehicle_id", maintain_order="left")
    )
    km = pl.col("speed_mps").cast(pl.Float64) / 1000  # in the second that a fix stands for
    # Some logs have a fix only now and then, and a line across such a gap is no road.
    steps = fixes.with_columns(pl.col(*FIX, "frame", "track").shift(-1).name.prefix("next_")).filter(
        pl.col("next_track") == pl.col("track"), pl.col("next_frame") - pl.col("frame") == FRAME_RATE_HZ
    )
    distances = fixes.select(*FIX, km.alias(ALL), *(pl.col(kind.name) * km for kind in EVENT_KINDS))
    driven = distances.group_by(*square_of(FINEST_M), maintain_order=True).agg(pl.mean(*FIX), pl.exclude(FIX).sum())
    return Paths(trip_ends(recording.frames), _merged(steps, FINEST_M), driven.drop(SQUARE))


def event_map(paths: Sequence[Paths], events: pl.DataFrame, radius_m: float) -> dict[str, Any] | None:
    """For static/event_map.js, in km from the middle of what is shown. `events` are the logs', each with a `number`."""
    if not paths or (driven := pl.concat(one.driven for one in paths)).is_empty():
        return None
    zones = PrivacyZones(pl.concat(one.ends for one in paths), radius_m)
    total_km, events = driven[ALL].sum(), events.drop_nulls(FIX)
    driven, public = driven.filter(zones.allow(driven)), events.filter(zones.allow(events))
    facts = {"radius": radius_m, "km": total_km, "shownKm": driven[ALL].sum()}
    facts |= {"events": events.height, "shownEvents": public.height}
    if (strokes := _roads(pl.concat(one.strokes for one in paths), zones)).is_empty():
        return facts | {"roads": None}
    latitude, longitude = strokes.select((pl.col(FIX).min() + pl.col(FIX).max()) / 2).row(0)

    def in_km(prefix: str = "") -> list[pl.Expr]:
        x = (pl.col(f"{prefix}longitude") - longitude) * np.cos(np.radians(latitude))
        y = pl.col(f"{prefix}latitude") - latitude
        return [(each * DEGREE_M / 1000).alias(prefix + name) for name, each in (("x", x), ("y", y))]

    kinds = [ALL, *(kind.name for kind in EVENT_KINDS if (public["kind"] == kind.name).any())]
    return facts | {
        "roads": columns_of(strokes.select(*in_km(), *in_km("next_"))),
        "spotSize": SPOT_M,
        "kinds": {kind: _spots(public, driven, kind, in_km()) for kind in kinds},
    }


def _merged(strokes: pl.DataFrame, size_m: float) -> pl.DataFrame:
    """One stroke for each pair of squares that any join, between the means of their ends in each square."""
    following = pl.col(NEXT).name.map(lambda name: name.removeprefix("next_"))
    ends = pl.concat([strokes.select(FIX), strokes.select(following)])
    north, east = square_of(size_m)
    ends = ends.with_columns(square=north.cast(pl.Int64) * 2**32 + east).with_columns(pl.mean(*FIX).over("square"))
    first, second = pl.col("square"), pl.col("next_square")
    return (
        ends.head(strokes.height)
        .hstack(ends.tail(strokes.height).select(pl.all().name.prefix("next_")))
        .filter(first != second)
        .with_columns(square=pl.min_horizontal(first, second), next_square=pl.max_horizontal(first, second))
        .unique(["square", "next_square"], keep="first", maintain_order=True)
        .select(*FIX, *NEXT)
    )


def _roads(strokes: pl.DataFrame, zones: PrivacyZones) -> pl.DataFrame:
    """Hidden strokes go before merging, so that they pull no mean, and again after, as a mean may lie anywhere."""

    def public(strokes: pl.DataFrame) -> pl.DataFrame:
        north, east = (pl.col(name) - pl.col(other) for name, other in zip(FIX, NEXT, strict=True))
        length_m = DEGREE_M * (north**2 + (east * pl.col("latitude").radians().cos()) ** 2).sqrt()
        middles = strokes.select(pl.mean_horizontal(pair).alias(pair[0]) for pair in zip(FIX, NEXT, strict=True))
        return strokes.filter(zones.allow(middles, strokes.select(length_m / 2).to_series().to_numpy()))

    strokes, size_m = _merged(public(strokes), FINEST_M), FINEST_M
    while strokes.height > MOST_STROKES:
        size_m *= 2
        strokes = _merged(strokes, size_m)
    return public(strokes)


def _spots(events: pl.DataFrame, driven: pl.DataFrame, kind: str, place: Sequence[pl.Expr]) -> dict[str, Any]:
    """The squares with events, each at its worst one, and the least likely first had the rate been even (Poisson)."""
    exposure = driven.group_by(*square_of(SPOT_M), maintain_order=True).agg(km=pl.sum(kind)).filter(pl.col("km") > 0)
    spots = (
        (events if kind == ALL else events.filter(kind=kind))
        .sort("severity", descending=True, maintain_order=True)
        .group_by(*square_of(SPOT_M), maintain_order=True)
        .agg(*(each.first() for each in place), worst=pl.first("number"), events=pl.len(), trips=pl.n_unique("row"))
        .join(exposure, on=SQUARE, maintain_order="left")
    )
    usual = float(spots["events"].sum()) / float(exposure["km"].sum()) if spots.height else 0
    chance, significant = hot_spot_test(spots["events"].to_numpy(), usual * spots["km"].to_numpy(), exposure.height)
    hot = pl.lit(pl.Series(significant)) & (pl.col("trips") > 1)  # one trip's bad minute says nothing of the place
    ranked = spots.with_columns(hot=hot, chance=chance).sort(~pl.col("hot"), "chance", maintain_order=True)
    # A square that one trip grazes can have any rate. An exponential prior around the mean keeps it pale.
    count, km = pl.col("events"), pl.col("km")
    rates = {"rate": count / km, "shrunk": usual * (count + 1) / (usual * km + 1)}
    shown = ranked.head(MOST_SPOTS).select(cs.exclude(*SQUARE, "chance"), **rates)
    return {"usual": usual, "squares": spots.height, "hot": ranked["hot"].sum(), "spots": columns_of(shown)}

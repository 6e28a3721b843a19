"""Any other table, described by the `column_map` setting. With no `vehicle` column, it is the log of one trip."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import cast
from zoneinfo import ZoneInfo

import polars as pl

from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources import units
from fingerprint_dag.sources.decoding.numbers import EMPTY_CELLS
from fingerprint_dag.sources.formats.classes import class_codes
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
from fingerprint_dag.sources.formats.timed import TICK_S, clock_seconds, runs_of, with_ticks
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import BadContentError, plain_ids, plain_text, require_rate, with_those_present
from fingerprint_dag.sources.report import Conventions

_PLACES = ("position", "lateral", "x", "y")
_DISTANCES = ("length", "width", "spacing", "gap")
_SPEEDS = ("speed", "leader_speed", "range_rate", "speed_limit")
_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("vehicle", "leader", "class", "recording", "driver"), pl.String),
    **dict.fromkeys(("time", "latitude", "longitude", *_PLACES), pl.Float64),
    **dict.fromkeys(("accel", "time_headway", *_SPEEDS, *_DISTANCES), pl.Float32),
    **dict.fromkeys(("heading", "lateral_accel", "yaw_rate", "pedal", "brake", "steering"), pl.Float32),
    "frame": pl.Int32,
    "lane": pl.Int16,
}
# A sensor that sees no leader writes 0, -1, or a number beyond its range such as 999.
_SENSOR_RANGE_M = 250
_UNIX_S = (1e8, 1e10)
_UNIX_MS = r"^\s*1\d{12}(\.\d*)?\s*$"  # the years 2001 to 2033; in seconds it would be no date
_ISO = "%Y-%m-%d %H:%M:%S%.f"
_CLOCK = r"^\s*\d+:\d\d:\d\d([.,]\d+)?\s*$"
_DATE_OR_CLOCK = r"\d-\d\d-|\d:\d\d"


def layout(settings: SourceSettings) -> Layout:
    """It fits only the tables that have every mapped column, so other formats can share a home with it."""
    spellings = {name: [column] for name, column in settings.column_map.items()}
    return Layout("the column map", spellings, [[name] for name in spellings], read)


def read(source: MatchedTable) -> None:
    settings, timed, trip = source.settings, "time" in source.columns, "vehicle" not in source.columns
    if not timed:
        require_rate(1 / settings.map_rate_hz)
    conventions = Conventions(
        format="mapped",
        tick_s=TICK_S if timed else 1 / settings.map_rate_hz,
        centred=settings.map_reference == "centre",
        signed=not trip or "position" in source.columns,
        trip=trip,
        whole_traffic=False if trip else None,
    )
    table = source.part(settings.site or UNKNOWN_SITE, conventions)
    midnights: dict[str, float | None] = {}
    for batch in _batches(source):
        for part, rows in runs_of(batch, table):
            if timed:
                if part.run not in midnights:
                    midnights[part.run] = _midnight_s(cast(float, rows["time"].quantile(0.05)), settings)
                rows = with_ticks(rows.with_columns(pl.col("time") - (midnights[part.run] or 0)), source.out)
            if midnights.get(part.run):
                dated = conventions.model_copy(update={"dated": True, "clock_s": 0 if settings.time_zone else None})
                dated = dated.model_copy(update={"epoch_s": midnights[part.run]})
                part = part.model_copy(update={"conventions": dated})
            source.out.write(part, rows)


def _batches(source: MatchedTable) -> Iterator[pl.DataFrame]:
    """Rows in SI units, each with a vehicle, a time or frame, and the `run` that it belongs to."""
    timed, trip = "time" in source.columns, "vehicle" not in source.columns
    types = {name: dtype for name, dtype in _TYPES.items() if not (timed and name == "frame")}
    times = source.table.sample(source.columns["time"]) if timed else pl.Series(dtype=pl.String)
    is_text, is_clock = times.str.contains(_DATE_OR_CLOCK).any(), times.str.contains(_CLOCK).any()
    factors = _factors(source) | ({"time": 1.0} if is_text else {})
    if factors.get("time") == 1 and times.str.contains(_UNIX_MS).any():
        factors["time"] = units.TIME["ms"]
    driver = None
    for rows in source.batches(types | ({"time": pl.String} if is_text else {})):
        if is_text:
            rows = rows.with_columns(
                time=clock_seconds(pl.col("time")) if is_clock else _unix_time(rows["time"], source.settings)
            )
        keys = ["time" if timed else "frame", *([] if trip else ["vehicle"])]
        rows = source.out.keyed(rows if trip else plain_ids(rows), *keys).rename({"recording": "run"}, strict=False)
        if rows.is_empty():
            continue
        if trip:
            rows = rows.with_columns(vehicle=pl.lit(""))
        if trip and "driver" in rows.columns:  # each driver in the file made a trip, and may be named only at its start
            named = plain_text(pl.col("driver")).replace("", None).forward_fill().fill_null(pl.lit(driver, pl.String))
            run = plain_text(pl.selectors.by_name("run", require_all=False))
            rows = rows.with_columns(named).with_columns(
                run=pl.concat_str(run, "driver", separator=" ", ignore_nulls=True)
            )
            driver = rows["driver"][-1]
        yield _interpreted(rows.with_columns(pl.col(name) * size for name, size in factors.items()), source.settings)


def _factors(source: MatchedTable) -> dict[str, float]:
    """What turns each column into SI units. A unit in the column's own name wins over the settings."""
    settings = source.settings
    metres = units.LENGTH[settings.map_length_unit]
    kinds = {
        **dict.fromkeys((*_PLACES, *_DISTANCES), (units.LENGTH, metres)),
        **dict.fromkeys(_SPEEDS, (units.SPEED, units.SPEED.get(settings.map_speed_unit or "", metres))),
        **dict.fromkeys(("accel", "lateral_accel"), (units.ACCELERATION, metres)),
        **dict.fromkeys(("yaw_rate", "steering"), ({}, math.pi / 180)),
        "time": (units.TIME, units.TIME[settings.map_time_unit]),
    }
    return {
        name: units.stated_size(source.header(name), known) or usual
        for name, (known, usual) in kinds.items()
        if name in source.columns
    }


def _interpreted(rows: pl.DataFrame, settings: SourceSettings) -> pl.DataFrame:
    """With class codes, and with null where a logger wrote a stand-in for "nothing"."""
    has_fix = (pl.col("latitude") != 0) | (pl.col("longitude") != 0)
    sees_leader = pl.col("gap").is_between(0, _SENSOR_RANGE_M, closed="none") if "gap" in rows.columns else pl.lit(True)
    meanings = {
        "class": class_codes(pl.col("class"), settings.map_classes),
        "leader": pl.col("leader").fill_null(""),
        "heading": (90 - pl.col("heading")).radians(),
        "latitude": pl.when(has_fix).then("latitude"),
        "longitude": pl.when(has_fix).then("longitude"),
        "gap": pl.when(sees_leader).then("gap"),
        "leader_speed": pl.when(sees_leader.fill_null(True)).then("leader_speed"),
    }
    return with_those_present(rows, meanings)


def _unix_time(text: pl.Series, settings: SourceSettings) -> pl.Series:
    """ISO dates and times, in seconds. Those with no offset are in `time_zone`."""
    iso, zone = text.str.strip_chars().str.replace("T", " ", literal=True), settings.time_zone or "UTC"
    local = iso.str.to_datetime(_ISO, time_zone=zone, strict=False, ambiguous="null")
    others = iso.set(local.is_not_null(), None)
    times = local.fill_null(others.str.to_datetime(f"{_ISO}%#z", time_zone=zone, strict=False))
    if (bad := times.is_null() & ~others.str.to_lowercase().is_in(EMPTY_CELLS)).any():
        raise BadContentError(
            f"its time {text.filter(bad)[0][:40]!r} is not one certain moment. Write times as numbers, or like "
            "2024-05-31 17:45:00.1, with an offset such as +02:00 in the hour that repeats when the clocks go back."
        )
    return times.dt.epoch("ms") / 1000


def _midnight_s(first_s: float, settings: SourceSettings) -> float | None:
    """Where times are Unix times, the midnight before the first. Frames count from there."""
    if not _UNIX_S[0] < first_s < _UNIX_S[1]:
        return None
    start = datetime.fromtimestamp(first_s, ZoneInfo(settings.time_zone or "UTC"))
    return round(first_s - (start - start.replace(hour=0, minute=0, second=0, microsecond=0)).total_seconds(), 3)

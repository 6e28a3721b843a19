"""Any other table, described by the `column_map` setting."""

from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl

from fingerprint_dag.schema import METRES_PER_FOOT
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.decoding.numbers import EMPTY_CELLS
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
from fingerprint_dag.sources.formats.timed import TICK_S, require_fine_steps, runs_of, with_ticks
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import CLASS_CODES, BadContentError, class_codes, plain_ids, require_rate
from fingerprint_dag.sources.report import Conventions, Part

FORMAT = "the column map"
_PLACES = ("position", "lateral", "x", "y")
_LENGTHS = ("accel", "length", "width", "spacing")
_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("vehicle", "leader", "class", "recording"), pl.String),
    **dict.fromkeys(("time", *_PLACES), pl.Float64),
    **dict.fromkeys(("speed", "time_headway", *_LENGTHS), pl.Float32),
    "frame": pl.Int32,
    "lane": pl.Int16,
}
_METRES = {"metres": 1.0, "feet": METRES_PER_FOOT}
_METRES_PER_SECOND = {"m/s": 1.0, "km/h": 1 / 3.6, "ft/s": METRES_PER_FOOT, "mph": 0.44704}
_SECONDS = {"s": 1.0, "ms": 0.001}
_UNIX_S = (1e8, 1e10)
_ISO = "%Y-%m-%d %H:%M:%S%.f"
_DATE_OR_CLOCK = r"\d-\d\d-|\d:\d\d"


def layout(settings: SourceSettings) -> Layout:
    """It fits only the tables that have every mapped column, so other formats can share a home with it."""
    columns = settings.column_map
    return Layout(FORMAT, {name: [column] for name, column in columns.items()}, [[name] for name in columns], read)


def read(source: MatchedTable) -> None:
    settings, timed = source.settings, "time" in source.columns
    if not timed:
        require_rate(1 / settings.map_rate_hz)
    types = {name: dtype for name, dtype in _TYPES.items() if not (timed and name == "frame")}
    dated = timed and source.table.sample(source.columns["time"]).str.contains(_DATE_OR_CLOCK).any()
    part, midnight_s = None, None
    for batch in source.batches(types | ({"time": pl.String} if dated else {})):
        rows = batch.with_columns(time=_unix_time(batch["time"], settings)) if dated else batch
        rows = _in_si_units(source.out.keyed(plain_ids(rows), "vehicle", "time" if timed else "frame"), settings)
        if rows.is_empty():
            continue
        if timed:
            midnight_s = midnight_s if part else _midnight_s(rows["time"].sort()[0], settings)
            rows = with_ticks(rows.with_columns(pl.col("time") - (midnight_s or 0)))
            if not part:
                require_fine_steps(rows)
        conventions = Conventions(
            format="mapped",
            tick_s=TICK_S if timed else 1 / settings.map_rate_hz,
            centred=settings.map_reference == "centre",
            signed=True,
            clock_s=0 if midnight_s and settings.time_zone else None,
            dated=midnight_s is not None,
        )
        part = Part(
            name=source.name, site=settings.site or UNKNOWN_SITE, conventions=conventions, recording=source.name
        )
        for run in runs_of(rows.rename({"recording": "run"}, strict=False), part):
            source.out.write(*run)


def _in_si_units(rows: pl.DataFrame, settings: SourceSettings) -> pl.DataFrame:
    metres = _METRES[settings.map_length_unit]
    factors = dict.fromkeys((*_PLACES, *_LENGTHS), metres) | {
        "speed": _METRES_PER_SECOND.get(settings.map_speed_unit or "", metres),
        "time": _SECONDS[settings.map_time_unit],
    }
    rows = rows.with_columns(pl.col(name) * factor for name, factor in factors.items() if name in rows.columns)
    if "class" in rows.columns:
        rows = rows.with_columns(
            class_codes(pl.col("class"), {name: name for name in CLASS_CODES} | settings.map_classes)
        )
    if "leader" in rows.columns:
        rows = rows.with_columns(pl.col("leader").fill_null(""))
    return rows


def _unix_time(text: pl.Series, settings: SourceSettings) -> pl.Series:
    """ISO dates and times, in the map's unit. Those with no offset are in `time_zone`."""
    iso, zone = text.str.strip_chars().str.replace("T", " ", literal=True), settings.time_zone or "UTC"
    local = iso.str.to_datetime(_ISO, time_zone=zone, strict=False, ambiguous="null")
    others = iso.set(local.is_not_null(), None)
    times = local.fill_null(others.str.to_datetime(f"{_ISO}%#z", time_zone=zone, strict=False))
    if (bad := times.is_null() & ~others.str.to_lowercase().is_in(EMPTY_CELLS)).any():
        raise BadContentError(
            f"its time {text.filter(bad)[0][:40]!r} is not one certain moment. Write times as numbers, or like "
            "2024-05-31 17:45:00.1, with an offset such as +02:00 in the hour that repeats when the clocks go back."
        )
    return times.dt.epoch("ms") / 1000 / _SECONDS[settings.map_time_unit]


def _midnight_s(first_s: float, settings: SourceSettings) -> float | None:
    """Where times are Unix times, the midnight before the first. Frames count from there."""
    if not _UNIX_S[0] < first_s < _UNIX_S[1]:
        return None
    start = datetime.fromtimestamp(first_s, ZoneInfo(settings.time_zone or "UTC"))
    return round(first_s - (start - start.replace(hour=0, minute=0, second=0, microsecond=0)).total_seconds(), 3)

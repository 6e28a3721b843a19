"""Which rows are studied. The others stay as surrounding traffic."""

import polars as pl

from fingerprint_dag.schema import FRAME_RATE_HZ, RecordingInfo
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.sources.formats.sites import site_name

_DAY_S = 86_400


def is_selected(info: RecordingInfo, settings: CleaningSettings) -> pl.Expr:
    """A row whose lane or position is unknown fails a selection by it."""
    kind = pl.col("vehicle_class").fill_null("car")
    tests = [pl.any_horizontal(kind == name for name in settings.vehicle_classes)]
    if settings.sites:
        tests.append(pl.lit(info.site.lower() in {site_name(site).lower() for site in settings.sites}))
    if settings.lanes:
        tests.append(pl.col("lane").cast(pl.Int64).is_in(settings.lanes))
    along_road = pl.col("position") * pl.col("direction")
    if settings.start_position_m is not None:
        tests.append(along_road >= settings.start_position_m)
    if settings.end_position_m is not None:
        tests.append(along_road <= settings.end_position_m)
    if settings.start_time or settings.end_time:
        time = (pl.col("frame").cast(pl.Int64) + round((info.clock_s or 0) * FRAME_RATE_HZ)) % (_DAY_S * FRAME_RATE_HZ)
        start, end = _frames(settings.start_time or "00:00"), _frames(settings.end_time or "24:00")
        tests.append((time >= start) & (time < end) if start <= end else (time >= start) | (time < end))
    return pl.all_horizontal(tests).fill_null(False)


def _frames(time_of_day: str) -> int:
    return FRAME_RATE_HZ * sum(
        int(part) * unit for part, unit in zip(time_of_day.split(":"), (3600, 60, 1), strict=False)
    )

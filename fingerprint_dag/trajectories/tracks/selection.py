"""Which rows are studied. The others stay as surrounding traffic."""

from math import inf

import polars as pl

from fingerprint_dag.schema import DAY_S, FRAME_RATE_HZ, RecordingInfo
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.sources.formats.sites import site_name


def selection_tests(info: RecordingInfo, settings: CleaningSettings, has_classes: bool) -> dict[str, pl.Expr]:
    """By what they select, the tests that a studied frame passes. An unknown lane or position fails a test of it."""
    tests = {}
    if has_classes or "car" not in settings.vehicle_classes:
        kind = pl.col("vehicle_class").fill_null("car")
        tests["class"] = pl.any_horizontal(kind == name for name in settings.vehicle_classes)
    if settings.sites:
        tests["site"] = pl.lit(info.site.lower() in {site_name(site).lower() for site in settings.sites})
    if settings.lanes:
        tests["lane"] = pl.col("lane").cast(pl.Int64).is_in(settings.lanes)
    start_m, end_m = settings.start_position_m, settings.end_position_m
    if start_m is not None or end_m is not None:
        along_road = pl.col("position_m") * pl.col("direction")
        tests["position"] = along_road.is_between(-inf if start_m is None else start_m, inf if end_m is None else end_m)
    if settings.start_time or settings.end_time:
        time = (pl.col("frame").cast(pl.Int64) + round((info.clock_s or 0) * FRAME_RATE_HZ)) % (DAY_S * FRAME_RATE_HZ)
        start, end = _frames(settings.start_time or "00:00"), _frames(settings.end_time or "24:00")
        tests["time"] = (time >= start) & (time < end) if start <= end else (time >= start) | (time < end)
    return {name: test.fill_null(False) for name, test in tests.items()}


def _frames(time_of_day: str) -> int:
    return FRAME_RATE_HZ * sum(
        int(part) * unit for part, unit in zip(time_of_day.split(":"), (3600, 60, 1), strict=False)
    )

"""One drive in closed form, and what a logger would write of it."""

import numpy as np
import polars as pl

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import load_one

SECONDS = 150
BRAKING_S = 60
BRAKING_MPS2 = 5
RADIUS_M = 900
DEGREE_M = (110_852, 96_486)  # of latitude and longitude, at 30° north
GPS = ("latitude", "longitude")


def drive(time):
    """Round a wide bend at about 22 m/s, with 3 s of hard braking, and then gently up to speed again."""
    slowed, regained = np.clip(time - BRAKING_S, 0, 3), np.clip(time - 70, 0, 15)
    speed = 22 + np.sin(time / 5) - BRAKING_MPS2 * slowed + regained
    accel = np.cos(time / 5) / 5 - BRAKING_MPS2 * ((slowed > 0) & (slowed < 3)) + ((regained > 0) & (regained < 15))
    lost = BRAKING_MPS2 * slowed * (time - BRAKING_S - slowed / 2) - regained * (time - 70 - regained / 2)
    return with_fixes(
        pl.DataFrame({"time": time, "speed": speed, "accel": accel}), 22 * time - 5 * np.cos(time / 5) + 5 - lost
    )


def with_fixes(table, distance):
    angle = distance / RADIUS_M
    north, east = RADIUS_M * np.sin(angle), RADIUS_M * (1 - np.cos(angle))
    return table.with_columns(distance=distance, latitude=30 + north / DEGREE_M[0], longitude=9 + east / DEGREE_M[1])


DISTANCE_KM = drive(np.array([SECONDS], dtype=float))["distance"].item() / 1000


def logged(rate_hz=10):
    return drive(np.arange(SECONDS * rate_hz + 1) / rate_hz)


def held(table, columns, period_s, repeated=True):
    """With these columns updated only so often. In between they are repeated, or empty."""
    updated = ((pl.col("time") + 1e-9) // period_s).diff().fill_null(1) != 0
    cells = pl.when(updated).then(pl.col(columns))
    return table.with_columns(cells.forward_fill() if repeated else cells)


def during(table, start_s, end_s, **values):
    inside = pl.col("time").is_between(start_s, end_s, closed="left")
    return table.with_columns(pl.when(inside).then(value).otherwise(name).alias(name) for name, value in values.items())


def stop_and_go(*stops_s):
    """At 1 Hz: these stops, and between each two a drive of 60 s and 500 m."""
    leg = np.minimum(np.minimum(np.arange(60), np.arange(60, 0, -1)), 10)
    speed = np.append(np.concatenate([part for stop_s in stops_s for part in (leg, np.zeros(stop_s))][1:]), 0)
    table = pl.DataFrame({"time": np.arange(len(speed), dtype=float), "speed": speed})
    return with_fixes(table, speed.cumsum() - speed / 2)


def seen(table, *columns, **settings):
    """The recording of a log with these columns, what was observed of it, and its counts."""
    column_map = {name: name for name in ("time", *columns)}
    recording, counts = load_one(
        table.select(*column_map), column_map=column_map, **{"map_speed_unit": "m/s"} | settings
    )
    return recording, observe(recording, Settings()), counts

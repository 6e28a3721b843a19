"""A stated unit is converted or refused, and a speed needs one."""

import math

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.errors import InputError
from fingerprint_dag_tests.sources.logs import assert_is_drive, drive, parts_of, rows_of

DRIVE = drive(30).drop("lat", "lon")
KNOT = 1852 / 3600


def value_of(name, header, cell, **settings):
    table = DRIVE.with_columns(pl.lit(cell).alias(header))
    return rows_of(table, column_map={"time": "time", "speed": "speed_mps", name: header}, **settings)[name][0]


@pytest.mark.parametrize(
    ("header", "size"),
    [
        *((header, 1 / 3.6) for header in ("v (km/hr)", "SpeedKmh", "SPEEDKMH", "speed_km_h", "kph", "speed_kmh_gps")),
        *((header, 1 / 3.6) for header in ("Speed (OBD)(km/h)", "v [km h-1]", "v in kilometres per hour", "v (Km/H)")),
        *((header, 1) for header in ("speed_ms", "v [m/s] raw", "Speed (Meters/second)", "speed_m_per_s")),
        *(("SpeedMPH", 0.44704), ("v (mi/hr)", 0.44704), ("sog_kn", KNOT), ("v (cm/s)", 0.01), ("v_fps", 0.3048)),
    ],
)
def test_the_unit_in_a_name_wins_over_the_setting(header, size):
    assert value_of("speed", header, 10.0, map_speed_unit="knots") == pytest.approx(10 * size)


@pytest.mark.parametrize(
    ("name", "header", "cell", "expected"),
    [
        ("accel", "ax (G)", 0.5, 4.903325),
        ("accel", "a [ft/s²]", 10.0, 3.048),
        ("accel", "a (km/h/s)", 3.6, 1),
        ("accel", "a (front)", 2.0, 2),
        ("lateral_accel", "ay_g", -0.1, -0.980665),
        ("gap", "gap (yd)", 10.0, 9.144),
        ("gap", "gap (s)", 2.0, 30),
        ("gap", "gap_min", 2.0, 2),
        ("gap", "gap", "65,6 ft", 19.99488),
        ("time_headway", "thw_ms", 1500.0, 1.5),
        ("yaw_rate", "yaw", 90.0, math.pi / 2),
        ("yaw_rate", "yaw (rad/s)", 0.2, 0.2),
        ("steering", "wheel [°]", 180.0, math.pi),
        ("heading", "course", 0.0, math.pi / 2),
        ("heading", "course", "90°", 0),
        ("heading", "course", -1.0, None),
        ("pedal", "pedal [%]", 40.0, 0.4),
        ("brake", "brake", True, 1),
        ("brake", "brake (bar)", 12.0, 12),
        ("speed_limit", "limit_mph", 50.0, 22.352),
        ("speed_limit", "limit_mph", "none posted", None),
        ("range_rate", "closing (km/h)", -36.0, -10),
    ],
)
def test_each_quantity_arrives_in_si(name, header, cell, expected):
    assert value_of(name, header, cell) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("speed", "v (furlong/week)"),
        ("speed", "v (0.1 km/h)"),
        ("speed", "v [%]"),
        ("gap", "gap (m/s)"),
        ("accel", "a (m)"),
    ],
)
def test_a_unit_that_does_not_fit_is_refused_whatever_the_usual_one(name, header):
    with pytest.raises(InputError, match=f"no known unit of `{name}`.*map_units"):
        value_of(name, header, 10.0, map_speed_unit="km/h")


def test_map_units_names_what_no_column_states():
    assert value_of("accel", "ax", 1.0, map_units={"accel": "g"}) == pytest.approx(9.80665)
    assert value_of("gap", "gap (left/right)", 10.0, map_units={"gap": "ft"}) == pytest.approx(3.048)
    with pytest.raises(InputError, match="'kg' in map_units"):
        value_of("gap", "gap", 10.0, map_units={"gap": "kg"})


def test_a_speed_limit_has_the_unit_of_the_speed_unless_that_cannot_be():
    table = DRIVE.select("time", speed_kmh=pl.col("speed_mps") * 3.6, speed_limit=90)
    assert rows_of(table)["speed_limit"][0] == pytest.approx(25)
    with pytest.raises(InputError, match=r'map_units = \{ speed_limit = "km/h" \}'):
        rows_of(DRIVE.with_columns(speed_limit=90))


def test_a_speed_with_no_unit_is_refused_or_left_to_the_positions():
    nameless = drive().rename({"speed_mps": "speed"})
    with pytest.raises(InputError, match='Add map_speed_unit = "km/h"'):
        rows_of(nameless.drop("lat", "lon"))
    stated = [parts_of(table)[0][0][0].conventions.speed_unit_stated for table in (nameless, drive())]
    assert stated == [False, True]
    np.testing.assert_allclose(rows_of(nameless, map_speed_unit="knots")["speed"], nameless["speed"] * KNOT, rtol=1e-6)


def test_each_cell_may_have_its_own_unit():
    in_kmh = pl.format("{} km/h", (pl.col("speed_mps") * 3.6).round(3))
    speed = pl.when(pl.col("time") < 9).then(in_kmh).otherwise(pl.format("{}m/s", pl.col("speed_mps").round(3)))
    table = DRIVE.select(pl.format("{} s", "time"), speed=speed, lat=pl.lit("33.5° S"), lon=pl.lit("70.1 W"))
    rows = rows_of(table.write_csv())
    assert_is_drive(rows, DRIVE)
    assert rows.select("latitude", "longitude").row(0) == (-33.5, -70.1)

"""A file that contradicts itself is read right where the evidence settles it, and is otherwise refused."""

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.errors import InputError
from fingerprint_dag_tests.scenes import as_ngsim, as_sumo, load_all, load_one, scene

ROWS = scene(6, 20)
TABLE = as_ngsim(ROWS)


def assert_headways_of_the_scene(recording):
    np.testing.assert_allclose(recording.frames["spacing_m"], ROWS["spacing"], atol=0.15)
    np.testing.assert_allclose(recording.frames["time_headway_s"], ROWS["spacing"] / ROWS["speed"], atol=0.02)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (pl.col("Local_Y") * 0.3048, "0.30 times .* positions were in metres"),
        (pl.col("v_Vel") * 0.6818, "1.47 times .* mph"),
        (pl.col("v_Vel") * 1.0973, "0.91 times .* km/h"),
        (pl.col("v_Vel") * 0, "speed of 0"),
    ],
)
def test_positions_that_contradict_speeds_are_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        load_all(TABLE.with_columns(change))


def test_a_mapped_speed_in_km_h_names_its_setting():
    columns = {"vehicle": "vehicle", "time": "time", "position": "position", "speed": "speed"}
    with pytest.raises(InputError, match=r"as if speeds were in km/h\. Check map_speed_unit"):
        load_all(ROWS.with_columns(pl.col("speed") * 3.6), column_map=columns, map_speed_unit="m/s")


@pytest.mark.parametrize("without", [[], ["Preceding"], ["v_Length"]])
def test_a_bumper_gap_given_as_spacing_is_found_out(without):
    gaps = as_ngsim(ROWS.with_columns(pl.col("spacing") - pl.col("ahead_length")))
    recording, counts = load_one(gaps.drop(without))
    assert_headways_of_the_scene(recording)
    assert counts["spacing_contradicted"] == 1


@pytest.mark.parametrize("change", [pl.col("Space_Headway") * 0.3048, pl.col("Time_Headway") * 0.8])
def test_one_column_is_outvoted_by_positions_and_speeds(change):
    assert_headways_of_the_scene(load_one(TABLE.with_columns(change))[0])


def test_a_spacing_against_positions_alone_is_refused():
    with pytest.raises(InputError, match="spacing contradicts the positions"):
        load_all(TABLE.with_columns(pl.col("Space_Headway") * 0.3048).drop("v_Vel"))


def test_spacings_that_put_cars_inside_each_other_are_refused():
    with pytest.raises(InputError, match="spacings contradict its sizes"):
        load_all(TABLE.drop("Local_Y").with_columns(pl.col("Space_Headway") / 20))


@pytest.mark.parametrize("factor", [0, -1, 1 / 32.2, 0.3048])
def test_an_acceleration_that_contradicts_the_speeds_is_derived_anew(factor):
    recording, _ = load_one(TABLE.with_columns(pl.col("v_Acc") * factor))
    assert np.median(np.abs(recording.frames["accel_mps2"] - ROWS["accel"])) < 0.02


@pytest.mark.parametrize("swapped", [False, True])
def test_degrees_given_as_metres_are_projected(swapped):
    east, north = pl.col("vehicle_x") / 78_847 + 9, pl.col("vehicle_y") / 111_132 + 45
    table = as_sumo(ROWS).with_columns(vehicle_x=north if swapped else east, vehicle_y=east if swapped else north)
    assert_headways_of_the_scene(load_one(table)[0])


def test_degrees_with_no_speed_to_confirm_them_are_refused():
    table = ROWS.select("vehicle", "time", x=pl.col("position") / 78_847 + 9, y=45.0)
    with pytest.raises(InputError, match="Map them as longitude and latitude"):
        load_all(table, column_map={name: name for name in table.columns})


def trip(*columns, **changes):
    leader_speed = pl.col("speed").shift().over("step", "lane")
    rows = ROWS.with_columns(gap="spacing", leader_speed=leader_speed).filter(vehicle=6).with_columns(**changes)
    return load_one(rows, column_map={name: name for name in ("time", "speed", *columns)}, map_speed_unit="m/s")


def test_a_trip_too_fast_for_its_unit_is_refused():
    with pytest.raises(InputError, match=r"half its speeds are 7. m/s or more"):
        trip(speed=pl.col("speed") * 3.6)


@pytest.mark.parametrize("factor", [-1, 1 / 9.81, 3.28])
def test_a_trips_accelerometer_that_contradicts_its_speed_is_set_aside(factor):
    assert trip("accel")[1]["accel_contradicted"] == 0
    recording, counts = trip("accel", accel=pl.col("accel") * factor)
    assert (counts["accel_contradicted"], recording.info.acceleration_derived) == (1, True)
    assert np.median(np.abs(recording.frames["accel_mps2"] - ROWS.filter(vehicle=6)["accel"])) < 0.05


def test_a_relative_speed_given_as_the_leaders_is_set_aside():
    assert trip("gap", "leader_speed")[0].frames["leader_speed_mps"].null_count() == 0
    recording, counts = trip("gap", "leader_speed", leader_speed=pl.col("leader_speed") - pl.col("speed"))
    assert (counts["leader_speed_contradicted"], recording.frames["leader_speed_mps"].count()) == (1, 0)


def test_a_sound_file_is_left_as_it_is():
    _, counts = load_one(TABLE)
    assert not [name for name in counts if "contradict" in name and counts[name]]

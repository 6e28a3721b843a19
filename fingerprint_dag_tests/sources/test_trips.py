"""Logs of single trips, OpenACC's platoons, and what the names of files say."""

import gzip
import zipfile

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from fingerprint_dag.errors import InputError
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.geodesy import east_north
from fingerprint_dag_tests.scenes import as_ngsim, as_tgsim, load_all, load_one, saved, scene

MAP = {"time": "t", "speed": "v", "gap": "radar"}
IN_MPS = {"map_speed_unit": "m/s"}
PLATOON = scene(5, 20).filter(pl.col("vehicle").is_in([1, 3, 5]))


def trip(number=1, rate_hz=10):
    rows = scene(number, 20, rate_hz).filter(vehicle=number)
    return rows.select(t="time", v="speed", radar=20 + pl.col("time") / 10, s="position")


def write_trips(folder, *names):
    for number, name in enumerate(names, start=1):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        saved(trip(number), folder / name)


def vehicles_in(source, **settings):
    return pl.concat(recording.vehicles for recording, _ in load_all(source, **settings))


@pytest.mark.parametrize("rate_hz", [1, 10, 60])
def test_a_file_of_time_speed_and_gap_is_one_trip_named_after_it(rate_hz, tmp_path):
    recording, _ = load_one(saved(trip(rate_hz=rate_hz), tmp_path / "run 1.5.csv"), **IN_MPS, column_map=MAP)
    assert recording.info.name == "run 1.5"
    assert recording.vehicles.rows() == [("run 1.5", None, "run 1.5.csv")]
    assert recording.frames["vehicle_id"].unique().to_list() == ["run 1.5"]
    np.testing.assert_allclose(recording.frames["speed_mps"], trip()["v"], atol=0.05)


def test_files_of_one_name_stay_apart_and_copies_count_once(tmp_path):
    write_trips(tmp_path, "anna/trip.csv", "bert/trip.csv", "bert/other.csv")
    (tmp_path / "bert/other (1).csv").write_bytes((tmp_path / "bert/other.csv").read_bytes())
    (tmp_path / "bert/other.csv.gz").write_bytes(gzip.compress((tmp_path / "bert/other.csv").read_bytes()))
    assert vehicles_in(tmp_path, **IN_MPS, column_map=MAP).select("vehicle_id", "file").rows() == [
        ("anna/trip", "anna/trip.csv"),
        ("bert/trip", "bert/trip.csv"),
        ("other", "other.csv"),
    ]


@pytest.mark.parametrize("archived", [False, True])
def test_driver_and_attributes_come_from_the_names_of_folders_and_files(archived, tmp_path):
    write_trips(tmp_path, "anna/rain_1.csv", "bert/sun_day_2.csv", "bert/odd.csv")
    if archived:
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
            for path in tmp_path.glob("*/*.csv"):
                archive.write(path, path.relative_to(tmp_path))
    source = tmp_path / "all.zip" if archived else tmp_path
    found = vehicles_in(source, **IN_MPS, column_map=MAP, name_pattern="{driver}/{weather}_*.csv")
    assert found.select("vehicle_id", "driver", "weather").rows() == [
        ("odd", None, None),
        ("rain_1", "anna", "rain"),
        ("sun_day_2", "bert", "sun"),
    ]


@pytest.mark.parametrize("pattern", ["driver", "{driver}/{driver}", "{site}_*", "{driver"])
def test_a_name_pattern_that_cannot_work_is_refused(pattern):
    with pytest.raises(ValidationError, match="name_pattern"):
        Settings(name_pattern=pattern)


def test_each_driver_in_one_file_makes_a_trip(tmp_path):
    first_row = pl.int_range(pl.len()) == 0
    trips = [trip(n).with_columns(who=pl.when(first_row).then(pl.lit(who))) for n, who in ((1, "anna"), (2, "bert "))]
    found = vehicles_in(saved(pl.concat(trips), tmp_path / "all.csv"), **IN_MPS, column_map=MAP | {"driver": "who"})
    assert found.select("vehicle_id", "driver").rows() == [("all run anna", "anna"), ("all run bert", "bert")]


def test_attributes_have_one_value_a_vehicle_or_none():
    ids, frame = pl.col("Vehicle_ID"), pl.col("Frame_ID")
    table = as_ngsim(scene(3, 5)).with_columns(
        age=pl.when(frame != 7).then(30.0 + ids).otherwise(99), mood=pl.when(ids == 2).then(frame).otherwise(0)
    )
    recording, counts = load_one(table, attributes=["Age", "mood", "v_Class", "hat"])
    assert recording.vehicles.select("Age", "mood", "v_Class", "hat").rows() == [
        ("31", "0", "2", None),
        ("32", None, "2", None),
        ("33", "0", "2", None),
    ]
    assert counts["attributes_changing"] == counts["attributes_absent"] == 1


def test_tgsim_says_which_cars_are_automated():
    table = as_tgsim(scene(3, 5)).with_columns(acc=pl.when(id=1).then(pl.lit("Yes")).otherwise("acc"))
    assert load_one(table)[0].vehicles["automated"].to_list() == ["no", "yes", "no"]


def test_a_degree_has_its_length_on_the_ellipsoid():
    east, north = east_north(np.array([45, 45.01, 45]), np.array([179.995, 179.995, -179.995]))
    assert (north[1] - north[0], east[2] - east[0]) == pytest.approx((1111.32, 788.47), abs=0.02)


def test_latitude_and_longitude_are_projected_and_a_lost_fix_is_no_place():
    fix = ~pl.col("t").is_between(5, 5.25)
    table = trip().with_columns(lat=45.0 * fix, lon=(9 + pl.col("s") / 78_847) * fix)
    frames = load_one(table, **IN_MPS, column_map=MAP | {"latitude": "lat", "longitude": "lon"})[0].frames
    assert np.ptp(frames["position_m"].drop_nulls().to_numpy()) == pytest.approx(np.ptp(table["s"].to_numpy()), abs=0.1)


def test_units_and_clock_times_are_read_as_the_logger_writes_them():
    clock = pl.time(8, 15, pl.col("t").floor(), (pl.col("t") % 1 * 10).round() * 100_000).dt.to_string("%T%.3f")
    table = trip().select(clock.alias("clock"), (pl.col("v") * 3.6).alias("speed (km/h)"))
    frames = load_one(table, column_map={"time": "clock", "speed": "speed"})[0].frames
    np.testing.assert_allclose(frames["speed_mps"], trip()["v"], atol=1e-4)


@pytest.mark.parametrize("write", ["write_csv", "write_excel"])
def test_a_row_of_units_under_the_header_counts(write, tmp_path):
    table = trip().select(pl.col("t") * 1000, pl.col("v") * 3.6, "radar").cast(pl.String)
    getattr(pl.concat([pl.DataFrame({"t": ["ms"], "v": ["[km/h]"], "radar": ["m"]}), table]), write)(
        tmp_path / "a.xlsx"
    )
    np.testing.assert_allclose(
        load_one(tmp_path, **IN_MPS, column_map=MAP)[0].frames["speed_mps"], trip()["v"], atol=1e-4
    )


def test_a_logger_may_stamp_unevenly_miss_its_leader_and_dip_below_0():
    jitter = np.random.default_rng(0).integers(-20, 20, 201)
    table = trip().with_columns(
        t=(1.7e12 + pl.col("t") * 1000 + pl.Series(jitter)).cast(pl.Int64),
        v=pl.when(pl.col("t") < 2).then(-0.02).otherwise(pl.col("t") - 2),
        radar=pl.when(pl.col("t").is_between(5, 8)).then(999).otherwise("radar"),
    )
    frames = load_one(table, **IN_MPS, column_map=MAP)[0].frames
    assert (frames["track"].n_unique(), frames["speed_mps"].min()) == (1, 0)
    assert frames["gap_m"].max() < 22.1
    assert frames["gap_m"].null_count() == pytest.approx(31, abs=2)


def test_recordings_in_one_file_may_lie_months_apart():
    runs = [trip(day + 1).with_columns(pl.col("t") + 1.7e9 + day * 4e6, day=day) for day in (0, 1)]
    found = load_all(pl.concat(runs), **IN_MPS, column_map=MAP | {"recording": "day"})
    assert [(each.info.name, each.frames.height) for each, _ in found] == [("table run 0", 201), ("table run 1", 201)]


def test_rows_from_before_the_loggers_clock_was_set_are_dropped():
    table = trip().with_columns(pl.col("t") + 1.7e9 * (pl.col("t") > 0.15))
    recording, counts = load_one(table, **IN_MPS, column_map=MAP)
    assert (recording.frames.height, counts["file:dropped_stray_time"]) == (199, 2)


def test_a_log_under_1_hz_is_refused():
    with pytest.raises(InputError, match="every 2 s, which is too coarse"):
        load_all(trip(rate_hz=1).with_columns(pl.col("t") * 2), **IN_MPS, column_map=MAP)


def write_openacc(path):
    cars = PLATOON.partition_by("vehicle")
    columns = {"Time": cars[0]["time"] + 500}
    for place, car in enumerate(cars, start=1):
        columns |= {f"Speed{place}": car["speed"], f"E{place}": car["position"], f"N{place}": car["position"] * 0}
    columns |= {f"IVS{place}": cars[place - 1]["position"] - cars[place]["position"] - 4.5 for place in (1, 2)}
    table = pl.DataFrame(columns).with_columns(pl.when(pl.col("Time") >= 505).then(pl.col("Speed3", "E3", "N3")))
    header = "Date,9,10,2019\nVehicle_order,LEAD,VAN,VAN,\nNumber_of_vehicles,3\nACC,1\nDistance_setting,L\n"
    path.write_text(header + table.write_csv())
    return path


def test_an_openacc_car_is_a_vehicle_and_its_driver(tmp_path):
    recording, _ = load_one(write_openacc(tmp_path / "part3.csv"))
    assert (recording.info.site, recording.info.name, recording.info.complete_traffic) == ("openacc", "part3", False)
    assert recording.vehicles.select(
        "vehicle_id", "driver", "platoon_place", "acc", "distance_setting", "date"
    ).rows() == [
        (name, name, str(place), "1", "L", "2019-10-09") for place, name in enumerate(["LEAD", "VAN", "VAN (2)"], 1)
    ]
    cars = recording.frames.group_by("vehicle_id").agg(pl.len(), pl.col("leader_id").first()).sort("vehicle_id")
    assert cars.rows() == [("LEAD", 201, None), ("VAN", 201, "LEAD"), ("VAN (2)", 151, "VAN")]


def test_the_real_openacc_runs_hold_24_manual_trips_of_followers(reference_data):
    manual = [reference_data / "openacc" / f"handling_part{run}.csv.gz" for run in (22, 26, 35, 40)]
    recordings = [recording for recording, _ in load_all(manual)]
    assert {value for each in recordings for value in each.vehicles["acc"]} == {"0"}
    following = pl.concat(each.table() for each in recordings).drop_nulls("spacing_m")
    assert following.select(pl.struct("recording", "vehicle_id").n_unique()).item() >= 24

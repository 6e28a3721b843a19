"""Each sensor of a log has its own clock and its own faults, and none of them changes the drive."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fingerprint_dag.drivers.explain import score_sentences
from fingerprint_dag.drivers.observation.events import EVENT_KINDS, unmeasured_kinds
from fingerprint_dag.errors import InputError
from fingerprint_dag_tests.scenes import features, load_one, with_cells
from fingerprint_dag_tests.trajectories.drives import (
    BRAKING_MPS2,
    BRAKING_S,
    DEGREE_M,
    DISTANCE_KM,
    GPS,
    RADIUS_M,
    SECONDS,
    during,
    held,
    logged,
    seen,
    stop_and_go,
)

FAST, SLOW = logged(10), logged(1)
NOISE = np.random.default_rng(0).normal(size=(2, FAST.height))
ALL = ("speed", *GPS)


def shifted(table, metres):
    north, east = (metres * NOISE[axis, : table.height] / DEGREE_M[axis] for axis in (0, 1))
    return table.with_columns(pl.col("latitude") + north, pl.col("longitude") + east)


LOGS = {
    "a held speed": (held(FAST, ["speed"], 1), ["speed"]),
    "held fixes": (held(FAST, GPS, 1), GPS),
    "both held, on two clocks": (held(held(FAST, GPS, 1), ["speed"], 0.7), ALL),
    "a speed in every tenth row": (held(FAST, ["speed"], 1, repeated=False), ["speed"]),
    "whole km/h": (held(FAST, ["speed"], 1).with_columns((pl.col("speed") * 3.6).round() / 3.6), ["speed"]),
    "a poll missed while braking": (during(held(FAST, ["speed"], 1), 62, 63, speed=SLOW["speed"][61]), ["speed"]),
    "missed fixes": (SLOW.filter(pl.col("time") % 20 != 1), ALL),
    "a tunnel": (during(SLOW, 20, 50, latitude=None, longitude=None), ALL),
    "a frozen receiver": (during(SLOW, 20, 50, latitude=SLOW["latitude"][20], longitude=SLOW["longitude"][20]), ALL),
    "a speed of -1": (during(SLOW, 55, 75, speed=-1), ALL),
    "a speed of 0 while moving": (during(SLOW, 20, 40, speed=0), ALL),
    "a speed of 0 for a moment, with no fixes": (during(SLOW, 20, 25, speed=0), ["speed"]),
    "a stuck speedometer": (during(SLOW, 55, 80, speed=SLOW["speed"][55]), ALL),
    "a speedometer stuck at 255 km/h": (during(SLOW, 20, 999, speed=255 / 3.6), ALL),
    "a dead speedometer": (SLOW.with_columns(speed=0.0), ALL),
    "a slow speedometer beside good fixes": (held(SLOW, ["speed"], 5, repeated=False), ALL),
    "a spike in the speed": (during(SLOW, 30, 31, speed=pl.col("speed") + 5), ["speed"]),
    "fixes stamped as they arrive": (FAST.with_columns(pl.col("time") + np.abs(NOISE[0]).clip(0, 2) / 60), GPS),
    "wild fixes": (during(SLOW, 30, 33, latitude=31), GPS),
    "fixes that shift for good": (during(SLOW, 30, 999, latitude=pl.col("latitude") + 0.001), GPS),
    "noisy fixes beside a good speed": (shifted(SLOW, 8), ALL),
    "fixes of nowhere beside a good speed": (shifted(SLOW.with_columns(latitude=30.0, longitude=9.0), 3), ALL),
    "a tilted accelerometer": (FAST.with_columns(pl.col("accel") - 2.9), ["speed", "accel"]),
    "an accelerometer that dies": (during(FAST, 50, 999, accel=0), ["speed", "accel"]),
    "an accelerometer that only shakes": (FAST.with_columns(accel=4 * NOISE[0]), ["speed", "accel"]),
    "100 rows a second": (held(logged(100), ALL, 0.2), [*ALL, "accel"]),
}


@pytest.mark.parametrize("name", LOGS)
def test_the_drive_is_one_track_with_one_hard_braking(name):
    table, columns = LOGS[name]
    recording, observed, _ = seen(table, *columns)
    (vehicle,), (event,) = observed.vehicles.to_dicts(), observed.events.to_dicts()
    assert recording.frames["track"].n_unique() == 1
    assert (vehicle["distance_km"], vehicle["duration_s"]) == pytest.approx((DISTANCE_KM, SECONDS), rel=0.01)
    assert (event["kind"], event["start_frame"] / 10) == ("hard_braking", pytest.approx(BRAKING_S, abs=1))
    assert event["peak"] == pytest.approx(BRAKING_MPS2, rel=0.15)


@pytest.mark.parametrize(("column", "size"), [("speed", 0.5), ("speed", 2), ("accel", 1), ("accel", 3)])
def test_noise_is_neither_a_glitch_nor_braking(column, size):
    _, observed, counts = seen(FAST.with_columns(pl.col(column) + size * NOISE[0]), *{"speed", column})
    assert (observed.events["start_frame"].to_list(), counts["speed_spikes"]) == ([pytest.approx(600, abs=10)], 0)


def test_a_sensors_own_rate_says_which_features_it_has():
    recording, _, _ = seen(held(FAST, ["speed"], 1), "speed")
    assert (recording.info.rate_hz, features(recording)["accel_var"].count()) == (1, 0)


def test_a_spike_as_the_logger_starts_is_no_speed():
    recording, observed, counts = seen(with_cells(SLOW, "speed", [0, 1], 70), "speed")
    assert (counts["speed_spikes"], recording.frames["frame"][0], observed.events.height) == (2, 20, 1)


def test_a_speed_that_jumps_for_good_ends_the_track_and_is_no_braking():
    recording, observed, counts = seen(during(FAST, 0, 30, speed=pl.col("speed") + 20), "speed")
    assert (counts["jumps"], recording.frames["track"].n_unique(), observed.events.height) == (1, 2, 1)


def test_a_speed_that_is_repeated_after_a_pause_is_stale():
    table = during(held(FAST, ["speed"], 1), 50, 68, speed=SLOW["speed"][50])
    recording, observed, _ = seen(table.filter(~pl.col("time").is_between(51, 65)), "speed")
    assert (recording.frames["track"].n_unique(), observed.events.height) == (2, 0)


def test_an_accelerometer_shows_a_jab_at_the_brake_that_the_speed_is_too_slow_for():
    jab = pl.col("time").is_between(30, 30.55)
    table = FAST.with_columns(pl.col("accel") - 4.5 * jab + 1, pl.col("speed") - (0.45 * jab).cum_sum())
    table = held(table, ["speed"], 1)
    assert (seen(table, "speed")[1].events["start_frame"] // 100).to_list() == [6]
    assert seen(table, "speed", "accel")[1].events["peak"].to_list() == pytest.approx([4.3, 4.8], abs=0.3)


@pytest.mark.parametrize(
    ("table", "columns"), [(held(SLOW, ["speed"], 4, repeated=False), ["speed"]), (shifted(SLOW, 4), GPS)]
)
def test_a_sensor_too_slow_or_too_noisy_gives_the_distance_and_leaves_braking_unmeasured(table, columns):
    _, observed, counts = seen(table, *columns)
    vehicle = observed.vehicles.row(0, named=True)
    assert (vehicle["distance_km"], observed.events.height) == (pytest.approx(DISTANCE_KM, rel=0.02), 0)
    assert unmeasured_kinds(observed.vehicles) == list(EVENT_KINDS)
    assert counts["accel_unmeasured_rows"] == counts["rows_kept"]
    unscored = vehicle | {"aggressiveness_score": None, "unscored_reason": "why"}
    assert "not measured" in score_sentences(unscored, [], None)[-1]


def test_an_explanation_names_the_kinds_that_were_not_measured():
    vehicle = seen(SLOW[:50], "speed")[1].vehicles.row(0, named=True)
    *_, found, unmeasured = score_sentences(vehicle | {"aggressiveness_score": None, "unscored_reason": ""}, [], None)
    assert found == "No safety event was recorded of the kinds that were measured."
    assert unmeasured.startswith("Not measured: tailgating")
    assert "hard braking" not in unmeasured


def test_a_range_rate_shows_an_approach_that_the_radar_sees_for_a_moment():
    table = FAST.with_columns(gap=pl.lit(None, pl.Float64), range_rate=pl.lit(None, pl.Float64))
    table = during(table, 20, 20.6, gap=10 - 6 * (pl.col("time") - 20), range_rate=-6)
    event = seen(held(table, ["speed"], 1), "speed", "gap", "range_rate")[1].events.row(0, named=True)
    assert (event["kind"], event["start_frame"], event["peak"]) == ("low_ttc", 200, pytest.approx(7 / 6, abs=0.01))


def test_a_speed_in_another_unit_than_stated_is_refused():
    with pytest.raises(InputError, match="as if speeds were in km/h"):
        seen(held(FAST.with_columns(pl.col("speed") * 3.6), ALL, 1), *ALL)


def test_two_cars_in_one_trip_are_refused_in_degrees_too():
    with pytest.raises(InputError):
        seen(pl.concat([SLOW, SLOW.with_columns(pl.col("latitude") + 0.009)]).sort("time"), *GPS)


@pytest.mark.parametrize("columns", [["speed"], GPS, ALL])
@pytest.mark.parametrize("rows_while_standing", [True, False])
@pytest.mark.parametrize(
    ("stops_s", "durations_s", "tracks"),
    [((0, 90, 0), [210], 1), ((120, 90, 600), [210], 1), ((0, 125, 0), [120], 2), ((0, 400, 0), [60, 60], 2)],
    ids=["a red light", "parked before and after", "parked on the way", "two trips"],
)
def test_a_wait_is_driving_and_parking_is_not(stops_s, durations_s, tracks, rows_while_standing, columns):
    table = stop_and_go(*stops_s)
    if not rows_while_standing:
        table = table.filter(pl.col("speed").rolling_max(3, center=True, min_samples=1) > 0)
    table = table.with_columns(vehicle=pl.lit("car"), driver=pl.lit("ada"))
    recording, observed, _ = seen(table, "vehicle", "driver", *columns)
    vehicles = observed.vehicles
    assert vehicles["vehicle_id", "driver"].rows() == [("car", "ada"), ("car#2", "ada")][: len(durations_s)]
    assert vehicles["duration_s"].to_list() == pytest.approx(durations_s, abs=4)
    assert (recording.frames["track"].n_unique(), vehicles["distance_km"].sum()) == (tracks, pytest.approx(1, abs=0.01))


def test_a_parked_receivers_flicker_is_no_driving():
    table = pl.DataFrame({"time": np.arange(600), "speed": np.abs(0.3 * NOISE[0, :600])})
    recording, _, counts = seen(table, "speed")
    assert (recording.frames.height, counts["dropped_parked"], counts["vehicles_left_out_parked"]) == (0, 600, 1)


def test_frames_and_events_keep_their_place_and_time():
    table = SLOW.with_columns(pl.col("time") + 1_700_000_000)
    recording, observed, _ = seen(table, *ALL)
    rows, event = recording.table(), observed.events.row(0, named=True)
    assert_allclose(rows[GPS].gather_every(10), SLOW[GPS], atol=1e-9)
    assert rows["time"].dt.epoch("ms").gather_every(10).to_list() == (table["time"] * 1000).to_list()
    assert_allclose(rows["heading_deg"][::10], np.degrees(SLOW["distance"] / RADIUS_M), atol=1)
    assert_allclose(np.hypot(rows["x_m"].diff(), rows["y_m"].diff())[1:].sum(), 1000 * DISTANCE_KM, rtol=0.001)
    assert event["time"].timestamp() == pytest.approx(1_700_000_000 + BRAKING_S, abs=0.3)
    assert (event["latitude"], event["longitude"]) == pytest.approx(SLOW[GPS].row(BRAKING_S), abs=1e-4)
    restored = load_one(rows)[0]
    assert restored.table().equals(rows)
    assert restored.info.own_sensors


def test_a_drive_across_the_date_line_stays_on_it():
    east = (pl.col("longitude") - 9 + 179.995 + 180) % 360 - 180
    recording, observed, _ = seen(SLOW.with_columns(east), *GPS)
    assert recording.frames["longitude"].abs().is_between(179.9, 180).all()
    assert observed.vehicles["distance_km"].item() == pytest.approx(DISTANCE_KM, rel=0.01)


def test_the_other_signals_are_carried_each_on_its_own_clock():
    table = SLOW.with_columns(
        speed_limit=pl.when(pl.col("time") < 75).then(25.0).otherwise(13.9), pedal=pl.col("time") / 200
    )
    frames = seen(table, "speed", "speed_limit", "pedal")[0].frames
    assert frames["speed_limit_mps"].unique(maintain_order=True).to_list() == pytest.approx([25, 13.9])
    assert_allclose(frames["pedal"], frames["frame"] / 2000, atol=1e-6)
    assert "latitude" not in frames

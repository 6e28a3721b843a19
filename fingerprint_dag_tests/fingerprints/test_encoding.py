from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fingerprint_dag.fingerprints.driving import DrivingSignals
from fingerprint_dag.fingerprints.encoding import encode_recording, fingerprints
from fingerprint_dag.fingerprints.tables import FINGERPRINTS, pool_fingerprints, vector_column, vectors
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.fingerprints.trips import recording, trip
from fingerprint_dag_tests.scenes import as_ngsim, scene

SETTINGS = Settings()


def encoded(*trips):
    return fingerprints(recording(*trips), SETTINGS)


def test_ten_seconds_give_a_fingerprint_and_nine_give_null():
    table = encoded(*(trip("ada", 0, seconds) for seconds in (9, 10, 31, 200)))
    assert table.schema == FINGERPRINTS
    assert table["fingerprint"].is_null().to_list() == [True, False, False, False]
    assert_allclose(table["seconds"], [9, 10, 31, 200], atol=0.5)
    assert np.isfinite(vectors(table)[1:]).all()


def test_a_parked_car_has_no_fingerprint_and_waiting_is_not_counted():
    driven = trip("ada", 0, 100)
    waits = driven.with_columns(speed=pl.when(pl.col("time") < 60).then("speed").otherwise(0.0))[:750]
    table = encoded(driven.with_columns(speed=0.0, gap=3.0)[:150], waits)
    assert table["fingerprint"].is_null().to_list() == [True, False]
    assert_allclose(table["seconds"], [0, 60], atol=0.5)


def test_a_fingerprint_does_not_depend_on_the_other_trips():
    alone, among = encoded(trip("bob", 1)), encoded(trip("ada", 1, 25), trip("bob", 1), trip("dee", 2))
    assert_allclose(vectors(alone)[0], vectors(among)[1], atol=1e-4)


def test_a_named_trip_has_the_windows_of_an_unnamed_one():
    trips = [trip("ada", 0, seconds) for seconds in (9, 20, 40, 70, 200)]
    named, unnamed = (
        encode_recording(recording(*trips, drivers=drivers), SETTINGS).windows
        for drivers in (["ada", "ada", None, "ada", "ada"], None)
    )
    assert named["vehicle_id"].equals(unnamed["vehicle_id"])
    assert_allclose(named["seconds"], unnamed["seconds"])
    assert_allclose(vectors(named), vectors(unnamed), atol=1e-4)


def test_the_best_signals_are_used_that_a_quarter_of_the_driving_has():
    def seen_for(seconds):
        return trip("ada", 0, 100).with_columns(gap=pl.when(pl.col("time") < seconds).then("gap"))

    table = encoded(seen_for(40), seen_for(15))
    assert table["signals"].to_list() == ["gap", "speed alone"]
    assert_allclose(table["seconds"], [40, 100], atol=0.5)


def with_controls(rows):
    accel = pl.col("speed").diff().fill_null(0) * 10
    return rows.with_columns(
        pedal=(0.2 + accel / 2).clip(0, 1), brake=(accel < -0.5).cast(float), steering=3 * (pl.col("time") * 2).sin()
    )


def test_any_subset_of_the_controls_is_used_and_a_dead_sensor_is_not():
    rows = with_controls(trip("ada", 0, 60))
    dead = rows.with_columns(pedal=0.3, steering=0.0)
    table = encoded(rows, rows.drop("gap", "brake"), rows.drop("pedal", "brake"), dead)
    assert table["signals"].to_list() == [
        "gap, pedal, steering, brake",
        "pedal, steering",
        "gap, steering",
        "gap, brake",
    ]
    other_hands = encoded(rows.with_columns(steering=(pl.col("time") / 3).sin() / 2))
    assert np.linalg.norm(vectors(other_hands)[0] - vectors(table)[0]) > 1


def test_a_loggers_own_scale_and_zero_do_not_matter():
    rows = with_controls(trip("ada", 0, 60))
    other = rows.with_columns(
        pedal=14 + 70 * pl.col("pedal"), brake=300 * pl.col("brake"), steering=pl.col("steering") - 9
    )
    assert_allclose(vectors(encoded(rows)), vectors(encoded(other)), atol=0.02)


def test_a_fast_log_is_slowed_to_what_a_slow_logger_sees():
    rows = trip("ada", 0, 60.1)
    slow, slowed = (
        DrivingSignals.of(recording(rows.gather_every(10)), SETTINGS),
        DrivingSignals.of(recording(rows), SETTINGS, 1),
    )
    assert slow.rate_hz.tolist() == slowed.rate_hz.tolist() == [1]
    for name in ("speed", "gap"):
        assert_allclose(slowed.signals[name], slow.signals[name], atol=1e-3)


def test_signals_from_a_video_source_are_the_scenes_own():
    rows = scene()
    ((video, _),) = load_recordings(as_ngsim(rows), SETTINGS)
    assert set(fingerprints(video, SETTINGS)["signals"]) == {"gap, lateral", "lateral"}
    driving = DrivingSignals.of(video, SETTINGS)
    own = driving.vehicle == driving.vehicle_ids.index_of("6")
    true, ahead = (rows.filter(pl.col("step") < 150, vehicle=each) for each in (6, 4))
    for found, wanted in (
        (driving.signals["gap"], true["spacing"] - 12),
        (driving.signals["leader_speed"], ahead["speed"]),
    ):
        assert_allclose(found[own][:75], wanted.to_numpy().reshape(-1, 2).mean(axis=1), atol=0.15)


def test_a_recording_with_no_studied_vehicle_gives_empty_tables():
    whole = recording(trip("ada", 0, 20))
    nobody = replace(whole, frames=whole.frames.with_columns(studied=False))
    assert fingerprints(nobody, SETTINGS).schema == FINGERPRINTS
    assert all(table.is_empty() for table in encode_recording(nobody, SETTINGS))


@pytest.mark.parametrize(
    "changed",
    [
        lambda: trip("ada", 1, speed=5),
        lambda: trip("ada", 1, speed=28),
        lambda: trip("ada", 1).gather_every(10),
        lambda: trip("ada", 1).with_columns(pl.col("speed") + np.random.default_rng(0).normal(0, 0.05, 1500)),
        lambda: trip("ada", 1).with_columns(gap=pl.when(pl.col("time") % 25 > 3).then("gap")),
    ],
    ids=["slow", "fast", "1 Hz", "noisy", "drop-outs"],
)
def test_a_driver_stays_nearer_to_themselves_than_to_another_driver(changed):
    (new,), known = vectors(encoded(changed())), vectors(encoded(*(trip(name, 0) for name in ("ada", "bob", "dee"))))
    assert np.linalg.norm(known - new, axis=1).argmin() == 0


def test_pooling_weights_by_seconds_and_needs_two_trips_for_a_spread():
    rows = np.zeros((5, 64))
    rows[:, 0] = [0, 4, 7, np.nan, 99]
    signals = ["gap", "gap", "gap", None, "speed alone"]
    trips = pl.DataFrame({"driver": list("aabba"), "seconds": [30.0, 10, 20, 5, 35], "signals": signals})
    people = pool_fingerprints(trips.with_columns(vector_column(rows)))
    assert_allclose(vectors(people)[:, 0], [1, 7])
    assert people["fingerprint_spread"].to_list() == [pytest.approx(np.std([0, 4], ddof=1)), None]
    assert people["fingerprint_error"][0] == pytest.approx((8 * (0.75**2 + 0.25**2)) ** 0.5)

"""One car's speed and gap, with no position, lane or leader id."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fingerprint_dag.drivers.observation.observe import mark_frames, observe
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import braking, features, load_one, times, with_cells

SETTINGS = Settings()


def trip(time):
    """The leader's speed is 20 + 2 sin(t / 4), and the follower's lags behind it."""
    return pl.DataFrame(
        {"time": time, "speed": 20 + 2 * np.sin(time / 4) - np.cos(time / 4), "gap": 25 + 4 * np.sin(time / 4)}
    )


def read(table):
    return load_one(table, column_map={name: name for name in table.columns}, map_speed_unit="m/s")


@pytest.mark.parametrize("rate_hz", [1, 2, 10, 25])
def test_speed_and_gap_give_distance_following_and_the_leaders_speed(rate_hz):
    recording, _ = read(trip(times(16 * np.pi, rate_hz)))
    marked, seen = mark_frames(recording, SETTINGS), observe(recording, SETTINGS).vehicles.row(0, named=True)
    assert recording.info.rate_hz == rate_hz
    assert_allclose(marked["leader_speed_mps"], 20 + 2 * np.sin(marked["frame"] / 40), atol=0.1)
    assert seen["distance_km"] == pytest.approx(0.02 * seen["duration_s"], rel=0.01)
    assert seen["following_s"] == seen["duration_s"]
    assert seen["median_time_gap_s"] == pytest.approx(1.25, abs=0.02)


def test_a_measured_leaders_speed_is_used_in_place_of_a_noisy_gaps_change():
    time, noise = times(40), np.random.default_rng(0).normal(0, 0.5, 400)
    recording, _ = read(trip(time).with_columns(pl.col("gap") + noise, leader_speed=20 + 2 * np.sin(time / 4)))
    marked = mark_frames(recording, SETTINGS)
    assert_allclose(marked["closing_mps"], -np.cos(time / 4), atol=0.05)
    assert marked["spell"].n_unique() == 1


def test_measured_speed_is_used_where_the_position_is_noisier():
    time = times(60)
    table = pl.DataFrame({"time": time, "position": 20 * time + np.random.default_rng(0).normal(0, 1.5, 600)})
    assert mark_frames(read(table)[0], SETTINGS)["accel_mps2"].count() == 0
    assert_allclose(mark_frames(read(table.with_columns(speed=20.0))[0], SETTINGS)["accel_mps2"], 0, atol=1e-3)


def test_a_speed_just_below_zero_is_a_standstill():
    time = times(30)
    speed = braking(time, 10, 2, 10)[1] - 0.2 * (time > 16) * (np.sin(3 * time) > 0)
    recording, counts = read(pl.DataFrame({"time": time, "speed": speed}))
    assert (counts["rows_kept"], recording.frames["speed_mps"][160:].max()) == (300, 0)


@pytest.mark.parametrize("column", ["speed", "gap"])
@pytest.mark.parametrize("value", [None, 0, 90])
def test_a_short_drop_out_or_spike_is_bridged(column, value):
    table = trip(times(40))
    spoilt, clean = (read(one)[0] for one in (with_cells(table, column, [100, 101, 102], value), table))
    assert_allclose(
        spoilt.frames["speed_mps", "gap_m", "track"], clean.frames["speed_mps", "gap_m", "track"], atol=0.02
    )


def test_a_long_drop_out_of_the_gap_ends_the_episode_and_of_the_speed_the_track():
    for column, back, tracks in (("gap", 120, 1), ("speed", 210, 2)):
        recording, _ = read(with_cells(trip(times(40)), column, list(range(100, back)), None))
        episodes = observe(recording, SETTINGS).following_episodes
        assert episodes["start_frame", "end_frame"].rows() == [(0, 99), (back, 399)]
        assert recording.frames["track"].n_unique() == tracks


@pytest.mark.parametrize("rate_hz", [1, 2, 10])
def test_a_vehicle_that_cuts_in_is_not_closed_in_on(rate_hz):
    time = times(40, rate_hz)
    recording, _ = read(pl.DataFrame({"time": time, "speed": 20.0, "gap": np.where(time < 20, 26.0, 15.0)}))
    assert_allclose(mark_frames(recording, SETTINGS)["closing_mps"], 0, atol=1e-3)


def test_a_fast_approach_is_one_leader():
    time = times(8)
    driven, speed = braking(time, 30, 8, 3)
    recording, _ = read(pl.DataFrame({"time": time, "speed": speed, "gap": 150 - driven}))
    assert {"low_ttc", "high_drac", "hard_braking"} == set(observe(recording, SETTINGS).events["kind"])


@pytest.mark.parametrize(("rate_hz", "spread"), [(1, False), (2, False), (5, True)])
def test_what_the_rate_cannot_show_is_null(rate_hz, spread):
    time = times(40, rate_hz)
    recording, _ = read(pl.DataFrame({"time": time, "speed": 5 + braking(time, 20, 5, 10)[1], "gap": 8.0}))
    seen, table = observe(recording, SETTINGS), features(recording)
    assert seen.vehicles["tailgating_per_km"].item() > 0
    assert seen.vehicles["hard_braking_per_km"].item() is not None
    assert "hard_braking" in seen.events["kind"]
    assert table["accel_mean"][0] == pytest.approx(-20 / 30, abs=0.01)
    for name in ("accel_var", "accel_min", "accel_skew", "hard_brake_pct"):
        assert (table[name][0] is not None) == spread


@pytest.mark.parametrize(("seconds", "speed"), [(0.4, 20.0), (4.9, 20.0), (60, 0.5)])
def test_too_little_driving_gives_no_rates(seconds, speed):
    recording, _ = read(pl.DataFrame({"time": times(seconds), "speed": speed, "gap": 5.0}))
    assert set(observe(recording, SETTINGS).vehicles.select("^.*_per_km$").row(0)) == {None}


def test_a_speed_that_was_derived_is_not_smoothed_twice():
    time = times(20)
    position = 10 * time + braking(time, 10, 5, 8)[0]
    (event,) = observe(read(pl.DataFrame({"time": time, "position": position}))[0], SETTINGS).events.to_dicts()
    assert event["peak"] == pytest.approx(5, abs=0.05)

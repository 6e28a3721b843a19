from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from pydantic import ValidationError

from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.traffic.context import frame_context
from fingerprint_dag_tests.drivers.scenes import pair, scene, seconds, without

T = seconds(10)


def context_of(recording, vehicle_id="follower", **settings):
    return frame_context(recording, Settings(**settings)).filter(vehicle_id=vehicle_id)


def test_steady_acceleration_is_exact_to_the_ends_of_a_track():
    context = context_of(pair(10 * T + 0.4 * T**2, 30 - 2 * T + 0.1 * T**2))
    assert_allclose(context["speed_mps"], 10 + 0.8 * T, atol=1e-4)
    assert_allclose(context["accel_mps2"], 0.8, atol=1e-4)
    assert_allclose(context["gap_m"], 30 - 2 * T + 0.1 * T**2, atol=1e-4)
    assert_allclose(context["speed_mps"] - context["closing_mps"], 8 + T, atol=1e-4)
    assert_allclose(context["leader_accel_mps2"], 1, atol=1e-4)


def test_smoothing_shifts_nothing_in_time():
    context = context_of(pair(10 * T + 3 * np.tanh(T - 5), 30))
    assert context["speed_mps"].arg_max() == 50


def test_an_even_window_is_refused():
    with pytest.raises(ValidationError, match="odd"):
        Settings(smoothing_frames=20)


@pytest.mark.parametrize("missing", [(), ("leader_id",)])
def test_a_new_leader_is_not_mistaken_for_motion(missing):
    cutter = {"position_m": 10 * T + 20, "lane": np.where(T < 5, 2, 1)}
    recording = scene({"follower": {"position_m": 10 * T}, "far": {"position_m": 10 * T + 50}, "cutter": cutter})
    context = context_of(without(recording, *missing))
    assert context["spell"].rle().struct.field("len").to_list() == [50, 50]
    assert_allclose(context["closing_mps"], 0, atol=1e-4)


def test_a_leader_of_unknown_length_gets_the_assumed_one():
    context = context_of(without(pair(10 * T, 20), "length_m"), assumed_length_m=4)
    assert_allclose(context["gap_m"], 21, atol=1e-4)


def test_a_crawl_has_no_time_gap_and_an_overlap_no_gap():
    assert context_of(pair(0.9 * T, 3))["time_gap_s"].count() == 0
    assert_allclose(context_of(pair(1.5 * T, 3))["time_gap_s"], 2, atol=1e-4)
    assert context_of(pair(10 * T, -1))["gap_m"].count() == 0


def traffic(**info):
    return scene(
        {
            "follower": {"position_m": 500 + 10 * T},
            "ahead": {"position_m": 530 + 12 * T, "studied": False},
            "beside": {"position_m": 490 + 16 * T, "lane": 2},
            "oncoming": {"position_m": 500 + 30 * T, "direction": -1},
            "far behind": {"position_m": 5 * T},
            "far ahead": {"position_m": 1000 + 5 * T},
        },
        **info,
    )


def test_surrounding_traffic_is_the_others_nearby_on_the_same_carriageway():
    context = context_of(traffic())
    assert_allclose(context["traffic_speed_mps"], 14, atol=1e-4)
    assert_allclose(context["density_per_km"], 5)
    assert context_of(traffic(), "oncoming")["traffic_speed_mps"].count() == 0


def test_a_subset_has_leaders_but_no_surrounding_traffic():
    context = context_of(traffic(complete_traffic=False))
    assert context["traffic_speed_mps"].count() == context["density_per_km"].count() == 0
    assert_allclose(context["speed_mps"] - context["closing_mps"], 12, atol=1e-4)


def test_a_blank_position_leaves_the_traffic_of_others_alone():
    recording = traffic()
    blank = (pl.col("vehicle_id") == "far ahead") & (pl.col("frame") == 50)
    blanked = replace(recording, frames=recording.frames.with_columns(pl.when(~blank).then("position_m")))
    assert_frame_equal(context_of(blanked), context_of(recording))
    unknown = frame_context(blanked, Settings()).filter(blank)
    assert unknown.select("position_m", "traffic_speed_mps", "density_per_km").row(0) == (None, None, None)

from dataclasses import fields

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories import runs
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag.trajectories.traffic import traffic
from fingerprint_dag_tests.drivers.scenes import pair, scene, seconds, without

SETTINGS = Settings()
T = seconds(20)


def events_of(recording, vehicle_id="follower", **settings):
    return observe(recording, Settings(**settings)).events.filter(vehicle_id=vehicle_id)


def row_of(recording, vehicle_id):
    return observe(recording, SETTINGS).vehicles.row(by_predicate=pl.col("vehicle_id") == vehicle_id, named=True)


def braking(rate):
    """Cruise at 25 m/s, and brake from 8 s to 12 s."""
    slowing = np.clip(T - 8, 0, 4)
    return 25 * T - rate * (slowing**2 / 2 + 4 * np.clip(T - 12, 0, None))


def test_tailgating_is_measured_bumper_to_bumper():
    recording = pair(20 * T, 8)
    (event,) = events_of(recording).to_dicts()
    assert (event["kind"], event["other_vehicle_id"], event["forced"]) == ("tailgating", "leader", False)
    assert (event["peak"], event["severity"], event["duration_s"]) == pytest.approx((0.4, 1.5, 20), rel=1e-4)
    row = row_of(recording, "follower")
    assert (row["tailgating_per_km"], row["tailgating_exposed_s"], row["low_ttc_per_km"]) == pytest.approx((2.5, 20, 0))


def test_time_to_collision_and_needed_deceleration_match_their_closed_forms():
    t = seconds(5)
    events = events_of(pair(20 * t, 53.5 - 10 * t))
    ttc, drac = (events.row(by_predicate=pl.col("kind") == kind, named=True) for kind in ("low_ttc", "high_drac"))
    # The gap falls under 20 m after 3.35 s, under 100 / 6.7 m after 3.86 s, and ends at 4.5 m.
    assert (ttc["start_frame"], ttc["end_frame"], ttc["peak"]) == pytest.approx((34, 49, 0.45), rel=1e-4)
    assert (drac["start_frame"], drac["end_frame"], drac["peak"]) == pytest.approx((39, 49, 100 / 9), rel=1e-4)


@pytest.mark.parametrize(
    ("follower", "gap"),
    [(0 * T, 0.5), (2 * T, 2 + 5 * T), (20 * T, -1 - 0.1 * T)],
    ids=["standstill", "opening gap", "overlap"],
)
def test_no_event_comes_from(follower, gap):
    assert events_of(pair(follower, gap)).is_empty()


def test_a_spell_shorter_than_the_setting_is_no_event():
    assert events_of(pair(20 * T, 8), shortest_tailgating_s=20).height == 1
    assert events_of(pair(20 * T, 8), shortest_tailgating_s=20.1).is_empty()


def test_braking_behind_a_braking_leader_is_not_held_against_the_follower():
    recording = pair(braking(4), 20)
    (own,), (forced,) = (events_of(recording, name).to_dicts() for name in ("leader", "follower"))
    assert (own["kind"], own["peak"]) == ("hard_braking", pytest.approx(4, rel=1e-4))
    assert (own["forced"], forced["forced"]) == (False, True)
    assert row_of(recording, "leader")["hard_braking_per_km"] > 0
    assert row_of(recording, "follower")["hard_braking_per_km"] == 0


def test_a_distant_leader_excuses_nothing():
    assert events_of(pair(braking(4), 90))["forced"].to_list() == [False]


def cutting_in(**info):
    across = 5.6 - 0.9 * np.clip(T - 8, 0, 4)
    cutter = {"position_m": 20 * T + 11 + 3 * np.clip(T - 11, 0, None), "lateral_m": across, "lane": 1 + (T < 10)}
    return scene({"follower": {"position_m": 20 * T}, "cutter": cutter, "far": {"position_m": 20 * T + 76}}, **info)


def test_a_lane_change_has_its_duration_and_both_gaps():
    (change,) = observe(cutting_in(), Settings(smoothing_frames=5)).lane_changes.to_dicts()
    names = ("vehicle_id", "frame", "from_lane", "to_lane", "forced", "leader_id", "follower_id")
    assert [change[name] for name in names] == ["cutter", 100, 2, 1, False, "far", "follower"]
    assert (change["lead_gap_m"], change["lag_gap_m"], change["lag_time_gap_s"]) == pytest.approx(
        (60, 6, 0.3), rel=1e-4
    )
    assert change["duration_s"] == pytest.approx(4, abs=0.2)


def test_a_cut_in_belongs_to_the_cutter_and_excuses_the_follower():
    events = observe(cutting_in(), SETTINGS).events.select("vehicle_id", "kind", "forced", "other_vehicle_id")
    assert events.rows() == [("cutter", "cut_in", False, "follower"), ("follower", "tailgating", True, "cutter")]


def test_a_move_from_a_ramp_is_forced_and_enters_no_rate():
    assert row_of(cutting_in(), "cutter")["lane_change_per_km"] > 0
    recording = cutting_in(ramp_lanes=(2,))
    observations, row = observe(recording, SETTINGS), row_of(recording, "cutter")
    assert observations.lane_changes["forced"].to_list() == [True]
    assert row["lane_change_per_km"] == row["cut_in_per_km"] == observations.samples["chosen_changes"].sum() == 0


def test_a_new_leader_starts_a_new_episode():
    episodes = observe(cutting_in(), SETTINGS).following_episodes.filter(vehicle_id="follower")
    assert episodes.select("leader_id", "start_frame", "end_frame").rows() == [("far", 0, 99), ("cutter", 100, 199)]
    assert episodes["mean_gap_m"][0] == pytest.approx(71)


def test_what_the_data_cannot_show_is_null_rather_than_zero():
    row = row_of(without(cutting_in(), "lane", "lane_change", "spacing_m", "leader_id"), "cutter")
    assert row["tailgating_per_km"] is row["cut_in_per_km"] is row["lane_change_per_km"] is None
    assert row["hard_braking_per_km"] == 0
    subset = cutting_in(complete_traffic=False)
    alone = Recording(subset.info, subset.frames.filter(vehicle_id="cutter"))
    assert row_of(alone, "cutter")["cut_in_per_km"] is None


@pytest.mark.parametrize("rows", [0, 1, 2, 7])
def test_a_few_frames_give_the_same_columns(rows, observations, reference, drivers):
    whole = cutting_in()
    few = observe(Recording(whole.info, whole.frames.head(rows)), SETTINGS)
    for field in fields(few)[1:]:
        assert getattr(few, field.name).schema == getattr(observations, field.name).schema
    described = reference.describe(few)
    assert (described.height, described.schema) == (min(rows, 1), drivers.schema)


def test_real_hard_braking_is_mostly_noise_that_smoothing_removes(us101_files):
    ((recording, _),) = load_recordings(us101_files[:1], SETTINGS)
    everybody = Recording(recording.info, recording.frames.with_columns(studied=True))
    events = [observe(everybody, Settings(smoothing_frames=n, shortest_event_s=0)).events for n in (3, 11, 21)]
    rough, light, default = (table.filter(kind="hard_braking")["vehicle_id"].n_unique() for table in events)
    assert rough == 149
    assert light == pytest.approx(107, abs=3)
    assert default == pytest.approx(7, abs=2)


def test_vehicles_carry_their_driver_file_class_lane_and_attributes():
    whole = cutting_in()
    facts = pl.DataFrame({"vehicle_id": "cutter", "driver": "P7", "file": "a.csv", "wet": "no", "duration_s": "long"})
    frames = whole.frames.with_columns(pl.col("vehicle_class").fill_null("truck")).filter(pl.col("frame") < 150)
    row = row_of(Recording(whole.info, frames, facts), "cutter")
    names = ("driver", "file", "vehicle_class", "main_lane", "wet", "duration_s", "duration_s_attribute")
    assert [row[name] for name in names] == ["P7", "a.csv", "truck", 2, "no", 15, "long"]


def test_a_recording_taken_in_blocks_gives_the_same_observations(monkeypatch):
    whole = observe(cutting_in(), SETTINGS)
    monkeypatch.setattr(runs, "BLOCK_ROWS", 150)
    monkeypatch.setattr(traffic, "BLOCK_ROWS", 150)
    blocks = observe(cutting_in(), SETTINGS)
    for field in fields(whole)[1:]:
        ours, expected = (getattr(one, field.name) for one in (blocks, whole))
        assert_frame_equal(ours.drop("episode", strict=False), expected.drop("episode", strict=False), abs_tol=1e-4)
    assert blocks.samples["episode"].rle_id().equals(whole.samples["episode"].rle_id())

"""Files of simulators and traffic data sets, as their makers document them, with their known results."""

import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.traffic.context import frame_context
from fingerprint_dag_tests.scenes import load_one


@pytest.fixture
def case(reference_data):
    return lambda name: load_one(reference_data.parent / "cases" / "traffic" / name)[0]


def test_vissims_two_carriageways_have_their_own_speeds(case):
    rows = frame_context(case("vissim_two_carriageways.fzp.gz"), Settings())
    speeds = rows.group_by(pl.col("speed_mps") > 20).agg(pl.col("traffic_speed_mps").median()).sort("speed_mps")
    assert speeds["traffic_speed_mps"].to_list() == pytest.approx([6, 30], abs=0.1)


def test_vissims_routes_rejoin_smoothly(case):
    assert case("vissim_two_routes_2m.fzp.gz").frames["accel_mps2"].abs().max() < 0.2


@pytest.mark.parametrize(("leader", "expected"), [("bicycle", []), ("bus", [("tailgating", pytest.approx(0.4))])])
def test_vissims_leaders_have_their_own_lengths(leader, expected, case):
    assert observe(case(f"vissim_behind_a_{leader}.fzp"), Settings()).events["kind", "peak"].rows() == expected


def test_foggy_bottoms_polygons_are_no_lanes(case):
    frames = case("foggy_straight_through.csv.gz").frames
    assert not frames["lane_change"].any()
    assert frames["leader_id"].is_not_null().mean() == pytest.approx(0.87, abs=0.005)


def test_a_sample_of_sumos_vehicles_is_a_subset(case):
    recording = case("sumo_probability")
    assert (recording.info.complete_traffic, recording.frames["leader_id"].count()) == (False, 0)


def test_sumos_trucks_by_inheritance_are_trucks(case):
    trucks = case("sumo_refid").frames.filter(pl.col("vehicle_id").str.starts_with("hgv"))
    assert trucks.select("vehicle_class", "length_m", "studied").unique().rows() == [("truck", 16, False)]


def test_exids_merges_are_forced(case):
    assert observe(case("exid_on_ramp"), Settings()).lane_changes["forced"].to_list() == [True] * 20


def test_openaccs_person_and_cruise_control_have_a_profile_each(case):
    recording = case("openacc_highway_mixed.csv.gz")
    second = recording.vehicles.filter(platoon_place="2").join(observe(recording, Settings()).vehicles, "vehicle_id")
    assert sorted(second["control"]) == ["ACC", "Human"]
    assert second["distance_km"].to_list() == pytest.approx([3.75] * 2, abs=0.01)
    assert recording.frames["lateral_m"].count() == 0

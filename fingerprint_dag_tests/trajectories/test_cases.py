"""Files that were met in the wild, in which a jump was taken for motion or the leader or lane was wrong."""

import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import load_one


@pytest.fixture
def case(reference_data):
    def read(name):
        recording, counts = load_one(reference_data.parent / "cases" / name)
        return recording.frames, counts, observe(recording, Settings())

    return read


def test_a_last_position_of_zero_is_dropped(case):
    frames, counts, _ = case("ngsim_last_position_zero.csv")
    assert (counts["dropped_jump"], frames["direction"].unique().to_list()) == (1, [1])


def test_a_lane_change_in_one_step_is_no_acceleration(case):
    frames, _, seen = case("sumo_town_lane_change.csv")
    assert frames["accel_mps2"].abs().max() < 0.01
    assert (seen.events.height, seen.lane_changes.height) == (0, 1)
    assert seen.vehicles.filter(vehicle_id="a")["distance_km"].item() == pytest.approx(0.280, abs=5e-4)


def test_tracks_go_on_across_two_links(case):
    frames, _, _ = case("vissim_two_links.fzp")
    assert frames["track"].value_counts()["count"].to_list() == [400] * 8
    assert (frames["spacing_m"].min(), frames["spacing_m"].max()) == pytest.approx((45, 53), abs=0.1)


def test_junctions_are_no_lanes_and_a_side_street_is_measured_along_itself(case):
    _, _, seen = case("ngsim_arterial.csv")
    crossing = seen.vehicles.filter(vehicle_id="4").select("mean_speed_mps", "distance_km").row(0)
    assert seen.lane_changes.is_empty()
    assert crossing == pytest.approx((9.144, 0.073), abs=5e-4)


@pytest.mark.parametrize("name", ["ngsim_standing_queue.csv", "sumo_parked_car.csv", "sumo_crossing_leader.csv"])
def test_there_are_no_events_in(name, case):
    assert case(name)[2].events.is_empty()


@pytest.mark.parametrize("vehicle", ["east", "west"])
def test_a_car_that_never_moves_leads_in_either_direction(vehicle, case):
    peaks = dict(case("sumo_standing_westbound.csv")[2].events.filter(vehicle_id=vehicle)["kind", "peak"].rows())
    assert (peaks["low_ttc"], peaks["high_drac"]) == pytest.approx((1.12, 3.73), abs=0.005)


def test_a_simulator_has_no_flicker(case):
    assert case("sumo_two_lanes_at_once.csv")[2].lane_changes.height == 2


def test_a_new_lanelet_is_no_lane_change(case):
    frames, counts, _ = case("exid_layout.csv")
    assert (counts["vehicles_studied"], frames.filter(pl.col("lane_change")).height) == (3, 0)

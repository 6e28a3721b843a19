"""Scenes whose times are known in closed form, and real traffic."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag import api
from fingerprint_dag.conflicts.boxes import intersecting
from fingerprint_dag.drivers.observation import encounters
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.conflicts.junctions import simulate
from fingerprint_dag_tests.conflicts.scenes import (
    LENGTH_M,
    TIME,
    WIDTH_M,
    as_ind,
    cornering,
    observed,
    slowing,
    straight,
)
from fingerprint_dag_tests.scenes import as_ngsim, load_one, scene

pytestmark = pytest.mark.filterwarnings("ignore::fingerprint_dag.trajectories.load.FindingWarning")
placings = pytest.mark.parametrize("placing", [{}, {"turn_deg": 37}, {"turn_deg": 200, "mirrored": True}], ids=str)
CLEAR_M = (LENGTH_M + WIDTH_M) / 2  # from the middle of a square crossing to the centre of a car that just touches it


def exactly(seconds):
    return pytest.approx(seconds, abs=0.002)


def rows(seen, *columns):
    return seen.conflicts.select("vehicle_id", "other_vehicle_id", "kind", *columns).rows()


@placings
def test_a_square_crossing_has_the_time_from_one_rear_to_the_other_front(placing):
    seen = observed({"a": straight(12, 8), "b": straight(7j, 9.53)}, **placing)
    pet = 1.53 - CLEAR_M / 12 - CLEAR_M / 7
    assert rows(seen, "pet_s", "min_ttc_s", "frame") == [("b", "a", "crossing", exactly(pet), None, 91)]


@placings
@pytest.mark.parametrize("angle", np.radians([40, 135]))
def test_an_oblique_crossing_has_the_least_time_on_any_spot(angle, placing):
    seen = observed({"a": straight(10, 8), "b": straight(10 * np.exp(1j * angle), 9.7)}, **placing)
    pet = 1.7 - (LENGTH_M + WIDTH_M * np.tan(angle / 2)) / 10
    assert rows(seen, "pet_s") == [("b", "a", "crossing", exactly(pet))]


@placings
def test_a_driver_who_stops_short_has_a_time_to_collision_and_no_post_encroachment_time(placing):
    # From 10 m/s at 4 m/s², ending 2 m short. Gap over speed is least at 4 m/s, 4 m short, while the other is across.
    stopping = 1j * (slowing(10, 4, 8) - 12.5 - 2 - CLEAR_M)
    seen = observed({"a": straight(10, 10.5), "b": stopping}, **placing)
    assert rows(seen, "pet_s", "min_ttc_s", "encroacher_id") == [("b", "a", "crossing", None, exactly(1), "b")]


@placings
def test_closing_in_on_the_leader_is_rear_end(placing):
    # Closing at 8 m/s, braking at 2 m/s², down to a gap of 1 m: the least time is the root of twice 1 m over 2 m/s².
    follower = slowing(18, 2, 6, to=10) - 16 - 1 - LENGTH_M + 0j
    seen = observed({"a": straight(10, 6), "b": follower}, **placing)
    assert rows(seen, "min_ttc_s", "pet_s", "encroacher_id") == [("b", "a", "rear_end", exactly(1), None, None)]
    # The row describes that moment, at which the follower is still 2 m/s faster.
    assert seen.conflicts["speed_mps", "other_speed_mps"].row(0) == pytest.approx((12, 10), abs=0.21)
    assert "conflict" not in seen.events["kind"]


@placings
def test_a_cut_in_counts_for_the_one_who_changed_lane(placing):
    aside = 3.5j * (1 + np.cos(np.pi * ((TIME - 8) / 4).clip(0, 1))) / 2
    seen = observed({"a": straight(20, 8) + aside, "b": straight(20, 8.4 + LENGTH_M / 20)}, **placing)
    assert rows(seen, "pet_s", "encroacher_id") == [("b", "a", "lane_change", pytest.approx(0.4, abs=0.01), "a")]
    assert seen.events.filter(kind="conflict")["vehicle_id", "forced"].rows() == [("a", False), ("b", True)]
    assert (seen.vehicles["conflict_per_km"] > 0).to_list() == [True, False]


def test_a_swerve_at_a_neighbour_is_found_though_they_share_no_spot():
    aside = 1j * (3.5 - 1.5 * np.exp(-(((TIME - 10) / 1.2) ** 2)))
    seen = observed({"a": straight(20, 8) + aside, "b": straight(20, 8.1)})
    assert rows(seen, "pet_s", "encroacher_id") == [("b", "a", "lane_change", None, "a")]


@placings
def test_a_turn_into_the_others_road_is_merging(placing):
    seen = observed({"a": cornering(8 * (TIME - 8), 10), "b": 10 + 10j + straight(8j, 11.5)}, **placing)
    assert rows(seen) == [("b", "a", "merging")]


@placings
@pytest.mark.parametrize("radius_m", [6, 40])
def test_following_round_a_corner_and_meeting_in_it_are_no_conflicts(radius_m, placing):
    cars = {name: cornering(7 * (TIME - start_s), radius_m) for name, start_s in (("a", 8), ("b", 9.4))}
    oncoming = cornering(7 * (9 - TIME) + radius_m, radius_m + 3.2) - 3.2j
    assert rows(observed(cars | {"c": oncoming}, **placing)) == []


def test_a_pedestrian_is_a_party_but_has_no_profile():
    seen = observed({"car": straight(10, 8), "walker": straight(1.5j, 10)})
    pet = 2 - (LENGTH_M + 0.5) / 2 / 10 - (WIDTH_M + 0.5) / 2 / 1.5
    assert rows(seen, "pet_s", "encroacher_id") == [("walker", "car", "crossing", exactly(pet), "car")]
    assert seen.vehicles["vehicle_id"].to_list() == seen.events["vehicle_id"].to_list() == ["car"]


@pytest.mark.parametrize("other", [straight(10j, 8.1), straight(18, 8)], ids=["across", "from behind"])
def test_boxes_that_pass_through_each_other_are_a_fault_and_no_event(other):
    seen = observed({"a": straight(10, 8), "b": other})
    assert seen.faults.height > 0
    assert rows(seen) == []
    assert not {"conflict", "low_ttc", "high_drac"} & set(seen.events["kind"])


@pytest.mark.parametrize(("pairs", "left"), [(1, [("b", "a", "crossing")]), (2, [])])
def test_where_pairs_keep_passing_through_each_other_is_a_bridge(pairs, left):
    cars = {"a": straight(20, 13), "b": straight(15j, 14)}
    for number in range(pairs):
        cars |= {f"under{number}": straight(20, 4 + 4 * number), f"over{number}": straight(15j, 4.1 + 4 * number)}
    assert rows(observed(cars)) == left


def test_braking_for_one_who_pulls_out_is_forced():
    seen = observed({"a": straight(3j, 10), "b": slowing(14, 5, 8, to=4) - 32 + 0j})
    assert seen.events.filter(vehicle_id="b")["kind", "forced"].sort("kind").rows() == [
        ("conflict", True),
        ("hard_braking", True),
    ]


def test_walking_up_to_a_standing_car_is_no_conflict():
    walker = 1j * (slowing(1.5, 1.5, 10) - 0.75 - 1.5) - 1
    assert rows(observed({"car": slowing(8, 2, 1) - 16 + 0j, "walker": walker})) == []


def test_neighbours_whose_ground_overlaps_by_a_hair_are_no_conflict():
    aside = 1j * (3.2 - 1.5 * np.exp(-(((TIME - 10) / 1.5) ** 2)))
    assert rows(observed({"a": straight(20, 8) + aside, "b": straight(20, 8.6)})) == []


def test_a_waiting_drivers_critical_gap_lies_between_the_longest_let_pass_and_the_one_taken():
    waits = 1j * (slowing(4, 4, 0) - 8 + (TIME - 9).clip(0, 5) ** 2 + 10 * (TIME - 14).clip(0))
    passing = {name: straight(15, at_s) for name, at_s in (("a", 2), ("b", 7), ("c", 16))}
    gaps = observed({"waits": waits, **passing}).samples.drop_nulls("critical_gap_s")
    assert gaps["critical_gap_s"].to_list() == [pytest.approx((5 + 9) / 2, abs=0.1)]


@pytest.mark.parametrize("height", [5, len(TIME)])
def test_one_vehicle_alone_has_none(height):
    assert api.conflicts(as_ind({"a": straight(10, 8)}).head(height)).is_empty()


def test_a_side_street_is_crossed_where_the_source_measures_along_one_road():
    cars = {1: straight(12, 8), 2: straight(12, 3), 3: straight(7j, 9.5)}
    table = pl.concat(
        pl.DataFrame({"vehicle": name, "time": TIME, "position": front.real, "lateral": front.imag})
        for name, front in cars.items()
    )
    settings = {"column_map": {name: name for name in table.columns}}
    expected = [("3", "1", "crossing", exactly(1.5 - (LENGTH_M + WIDTH_M / 2) / 12 - WIDTH_M / 2 / 7))]
    for found in (api.conflicts(table, **settings), api.conflicts(api.read(table, **settings))):
        assert found["vehicle_id", "other_vehicle_id", "kind", "pet_s"].rows() == expected


def test_with_no_plane_the_table_is_empty_and_a_warning_says_why():
    log = pl.DataFrame({"id": 1, "t": TIME, "v": 10 + np.sin(TIME)})
    mapped = {"column_map": {"vehicle": "id", "time": "t", "speed": "v"}, "map_speed_unit": "m/s"}
    with pytest.warns(api.FindingWarning, match="No conflicts were sought where vehicles that log themselves"):
        table = api.conflicts(log, **mapped)
    assert table.is_empty()
    assert table.schema == api.conflicts(as_ind({"a": straight(10, 8), "b": straight(7j, 9.53)})).schema


def test_a_lateral_position_that_is_the_same_in_all_lanes_is_none():
    filled = as_ngsim(scene(8, 20)).with_columns(Local_X=0.0)
    assert api.read(filled)["lateral_m"].count() == 0
    with pytest.warns(api.FindingWarning, match="nor a position along the road and across it"):
        assert api.conflicts(filled).is_empty()


def test_a_driver_who_is_seen_alone_has_no_rate_of_conflicts():
    alone = {"a": straight(10, 8)}
    assert observed(alone).vehicles["conflict_per_km"].to_list() == [None]
    with pytest.warns(api.FindingWarning, match="only one road user"):
        api.conflicts(as_ind(alone))


@pytest.fixture
def case(reference_data):
    return lambda name: observe(load_one(reference_data.parent / "cases" / "traffic" / name)[0], Settings())


def test_inds_near_misses_are_two_crossings(case):
    assert rows(case("ind_near_miss"), "pet_s") == [
        ("1", "0", "crossing", exactly(0.3)),
        ("0", "2", "crossing", exactly(0.65)),
    ]


def test_a_car_that_is_passed_in_the_next_lane_causes_no_rear_end_event(case):
    seen = case("ngsim_passing_in_next_lane.csv")
    assert not {"low_ttc", "high_drac"} & set(seen.events["kind"])
    assert "rear_end" not in seen.conflicts["kind"]


def test_a_platoons_satellite_fixes_show_no_conflicts(case):
    seen = case("openacc_highway_mixed.csv.gz")
    assert (seen.conflicts.height, seen.vehicles["conflict_per_km"].count()) == (0, 0)


def test_us101s_events_are_physically_possible_and_its_tailgating_is_found(us101_files):
    events = api.events(us101_files)
    assert events.filter(pl.col("kind").is_in(["high_drac", "hard_braking", "hard_acceleration"]))["peak"].max() < 15
    assert events.filter(kind="low_ttc")["peak"].min() > 0.2
    assert events.filter(kind="tailgating").height >= 90


def test_a_vehicle_with_no_place_across_the_road_has_no_rate_of_conflicts():
    rows = as_ngsim(scene(8, 20))
    rows = rows.with_columns(pl.when(pl.col("Vehicle_ID") != rows["Vehicle_ID"].min()).then("Local_X"))
    assert observe(load_one(rows)[0], Settings()).vehicles["conflict_per_km"].null_count() == 1


def test_a_recording_that_is_searched_in_spans_gives_the_conflicts_and_gaps_of_the_whole(tmp_path, monkeypatch):
    recording, _ = load_one(simulate("priority", tmp_path, seed=3, seconds=700))
    whole = observe(recording, Settings())
    monkeypatch.setattr(encounters, "SPAN_ROWS", recording.frames.height // 5)
    in_spans = observe(recording, Settings())
    assert min(whole.conflicts.height, whole.samples["critical_gap_s"].count()) > 20
    assert_frame_equal(in_spans.conflicts, whole.conflicts, abs_tol=1e-4)
    assert_frame_equal(in_spans.samples, whole.samples, abs_tol=1e-4)


@pytest.mark.parametrize("lags", [range(1), range(4), range(-7, 3)], ids=str)
def test_sweep_finds_each_pair_of_intersecting_bounds_once(lags):
    random = np.random.default_rng(0)
    corner, size = random.uniform(-80, 80, (2, 600)), random.exponential(6, (2, 600))
    size[:, :2] = [[500, 1], [1, 500]]
    second, asked = random.integers(-5, 15, 600), np.arange(0, 600, 3)
    found = np.concatenate(list(intersecting(np.concatenate([corner, corner + size]), second, asked, lags)), axis=1)
    reaches = (corner[:, :, None] <= (corner + size)[:, None, :]).all(axis=0)
    one, other = np.nonzero((reaches & reaches.T & np.isin(second - second[:, None], lags))[asked])
    assert sorted(zip(*found, strict=True)) == list(zip(asked[one], other, strict=True))

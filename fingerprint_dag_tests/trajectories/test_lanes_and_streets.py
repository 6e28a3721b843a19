import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import as_ngsim, floating_cars, load_one, scene, times

T = times(30)
ONE = as_ngsim(scene(1, 10), location="peachtree")[:100]


@pytest.mark.parametrize(
    ("stays", "changes"),
    [
        ([(1, 30), (0, 30), (1, 40)], []),
        ([(1, 30), (9999, 30), (2, 40)], []),
        ([(1, 30), (0, 3), (2, 67)], []),
        ([(1, 30), (0, 30), (2, 4), (1, 36)], []),
        ([(1, 30), (0, 30), (1, 20), (2, 20)], [80]),
    ],
)
def test_a_junction_is_no_lane(stays, changes):
    lanes = pl.Series([lane for lane, length in stays for _ in range(length)])
    frames = load_one(ONE.with_columns(Lane_ID=lanes))[0].frames
    assert frames["lane_change"].arg_true().to_list() == changes
    assert (frames["lane"][31], frames["lane_change"].null_count()) == (None, 0)


def driving(lanes, start=0.0):
    """A car at 20 m/s that is in each of these lanes from the given second on. Lane 0 is on the right."""
    stage = np.searchsorted(list(lanes), T, side="right") - 1
    lane = np.array(list(lanes.values()))[stage]
    return {"at": start + 20 * T + 3.2j * np.array([int(name[-1]) for name in lane]), "speed": 20.0, "lane": lane}


def lane_changes(cars, **settings):
    return observe(load_one(floating_cars(T, cars), **settings)[0], Settings()).lane_changes


def test_a_simulator_has_no_flicker():
    assert lane_changes({"a": driving({0: "e_0", 10: "e_1", 10.1: "e_2"})})["frame"].to_list() == [100, 101]


def test_a_lane_change_in_the_step_that_enters_an_edge_counts():
    cars = {"keeps": driving({0: "a_0", 10: "b_0"}), "changes": driving({0: "a_0", 15: "b_1"}, -100)}
    assert lane_changes(cars)["vehicle_id", "frame"].rows() == [("changes", 150)]


@pytest.mark.parametrize(
    ("ramps", "forced"), [([], False), (["e_0"], True), (["e"], True), ([2], True), (["f"], False)]
)
def test_ramps_can_be_named(ramps, forced):
    assert lane_changes({"a": driving({0: "e_0", 10: "e_1"})}, ramp_lanes=ramps)["forced"].to_list() == [forced]


def test_leaving_a_simulated_lane_that_ends_is_forced():
    merging = {f"car {k}": driving({0: "a_0", 3 + k: "a_1", 20 - 2 * k: "b_1"}, 40.0 * k) for k in range(5)}
    chosen = {"chooses": driving({0: "a_1", 22: "b_1", 25: "b_2"}, -40)}
    assert dict(lane_changes(merging | chosen).group_by("forced").len().rows()) == {True: 5, False: 1}


def turning(driven, corner=200, radius=15):
    """East, then through a quarter circle to the north."""
    arc = np.clip(driven - corner, 0, radius * np.pi / 2)
    north = np.maximum(driven - corner - arc, 0)
    return np.minimum(driven, corner) + 1j * radius * (1 - np.exp(1j * arc / radius)) + 1j * north


@pytest.mark.parametrize("axes", [("x", "y"), ("position", "lateral")])
def test_side_streets_and_turns_are_measured_along_the_way_driven(axes):
    paths = {f"main {k}": 30 * k + 10 * T - 3.5j for k in range(4)}
    paths |= {"side": 220 + 1j * (10 * T - 100), "turning": turning(10 * T)}
    tables = [{"vehicle": name, "time": T, axes[0]: at.real, axes[1]: at.imag} for name, at in paths.items()]
    table = pl.concat(map(pl.DataFrame, tables))
    recording, _ = load_one(table, column_map={name: name for name in table.columns})
    seen, known = observe(recording, Settings()), recording.frames.group_by("vehicle_id").agg(pl.count("lateral_m"))
    assert_allclose(recording.frames["speed_mps"], 10, atol=0.15)
    assert_allclose(seen.vehicles["distance_km"], 0.3, atol=1e-3)
    assert seen.events.filter(kind="hard_braking").is_empty()
    on_main_road = dict(known.rows())
    assert (on_main_road["main 0"], on_main_road["side"]) == (300, 0)
    assert on_main_road["turning"] == pytest.approx(200, abs=6)

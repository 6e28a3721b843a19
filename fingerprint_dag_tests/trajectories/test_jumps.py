import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import (
    as_ngsim,
    as_sumo,
    as_tgsim,
    features,
    floating_cars,
    load_all,
    load_one,
    scene,
    times,
    with_cells,
)

ROWS = scene(8, 32)
TABLE = as_ngsim(ROWS)
BARE = TABLE.drop("Preceding", "Space_Headway", "Time_Headway")
LAST = 320  # the first vehicle's last row
T = times(30)


@pytest.fixture(scope="module")
def frames():
    return load_one(BARE)[0].frames


@pytest.mark.parametrize("column", ["Local_Y", "Local_X"])
@pytest.mark.parametrize("rows", [[1], [100], [100, 101, 102], [100, 200], [LAST - 1]])
def test_bad_cells_inside_a_track_are_replaced_for_the_vehicle_and_its_follower(column, rows, frames):
    recording, counts = load_one(with_cells(BARE, column, rows, -9999))
    assert counts["dropped_jump"] == counts["frames_bridged"] == len(rows)
    assert_frame_equal(recording.frames, frames, abs_tol=0.03)


@pytest.mark.parametrize("row", [0, LAST])
@pytest.mark.parametrize("value", [-100, 9999])
def test_a_bad_cell_at_a_tracks_end_is_dropped_and_sets_no_direction(row, value):
    recording, counts = load_one(with_cells(BARE, "Local_Y", [row], value))
    assert (counts["dropped_jump"], recording.frames.height) == (1, ROWS.height - 1)
    assert recording.frames["direction"].unique().to_list() == [1]


def test_a_lost_fix_is_dropped_however_long_it_lasts():
    recording, counts = load_one(with_cells(BARE, "Local_Y", list(range(100, 130)), -9999))
    assert (counts["dropped_jump"], counts["track_splits"], recording.frames["position_m"].min() > 0) == (30, 1, True)


@pytest.mark.parametrize("jump", [300, -700, 15], ids=["teleport", "restart", "short"])
@pytest.mark.parametrize("reported", [{"speed": 20.0}, {}], ids=["with speed", "without"])
def test_a_lasting_jump_ends_the_track_and_is_no_motion(jump, reported):
    table = pl.DataFrame({"vehicle": 1, "time": T, "position": 20 * T + jump * (T >= 15), **reported})
    recording, counts = load_one(table, column_map={name: name for name in table.columns})
    seen = observe(recording, Settings())
    assert (counts["jumps"], recording.frames["track"].rle().struct.field("len").to_list()) == (1, [150, 150])
    assert_allclose(recording.frames["speed_mps"], 20, atol=1e-3)
    assert (seen.events.height, seen.vehicles["distance_km"].item()) == (0, pytest.approx(0.6))


def test_a_leader_that_teleports_back_makes_no_event_for_its_follower():
    cars = {"ahead": 200 + 20 * T - 150 * (T >= 15), "behind": 20 * T}
    table = floating_cars(T, {name: {"at": at, "speed": 20.0, "lane": "e_0"} for name, at in cars.items()})
    assert observe(load_one(table)[0], Settings()).events.is_empty()


def test_a_fix_that_shifts_leaves_the_track_whole_and_the_measured_speed_in_charge():
    table = pl.DataFrame({"vehicle": 1, "time": T, "position": 20 * T + 6 * (T >= 15), "speed": 20.0})
    recording, counts = load_one(table, column_map={name: name for name in table.columns})
    assert (counts["track_splits"], observe(recording, Settings()).events.height) == (0, 0)


def test_a_lane_change_in_one_step_has_no_sideways_speed_or_duration():
    moved = T >= 15
    car = {"at": 8 * T + 3.2j * moved, "speed": 8.0, "lane": np.where(moved, "e_1", "e_0")}
    seen = observe(load_one(floating_cars(T, {"a": car}))[0], Settings())
    assert seen.lane_changes["frame", "duration_s"].rows() == [(150, None)]
    assert seen.samples["lateral_speed_mps"].abs().max() < 0.01


@pytest.mark.parametrize(("missing", "bridged", "splits"), [(1, 1, 0), (5, 5, 0), (6, 0, 1)])
def test_up_to_half_a_second_is_bridged(missing, bridged, splits, frames):
    recording, counts = load_one(pl.concat([BARE[:100], BARE[100 + missing :]]))
    assert (counts["frames_bridged"], counts["track_splits"]) == (bridged, splits)
    if not splits:
        assert_frame_equal(recording.frames, frames, abs_tol=0.05)


def test_losing_one_row_in_a_hundred_loses_no_segment():
    kept = (np.random.default_rng(0).random(TABLE.height) > 0.01) | (TABLE["Frame_ID"] == 0).to_numpy()
    assert_frame_equal(*(features(load_one(table)[0]) for table in (TABLE.filter(kept), TABLE)), abs_tol=0.4)


LAYOUTS = {
    "NGSIM": (TABLE, "Vehicle_ID"),
    "NGSIM with no leaders": (BARE, "Vehicle_ID"),
    "SUMO": (as_sumo(ROWS), "vehicle_id"),
    "TGSIM": (as_tgsim(ROWS, heading_deg=30), "id"),
}


def features_by_vehicle(table):
    found = pl.concat(features(recording) for recording, _ in load_all(table))
    return {name: rows for (name,), rows in found.partition_by("vehicle_id", as_dict=True).items()}


@pytest.fixture(scope="module", params=LAYOUTS)
def layout(request):
    table, key = LAYOUTS[request.param]
    table = table.cast(pl.String)
    return table, key, load_one(table)[0].frames, features_by_vehicle(table)


@given(data=st.data(), value=st.sampled_from([None, "0", "-1", "9", "99", "-9999", "1e9"]))
def test_one_spoilt_cell_changes_only_its_vehicle_and_the_follower(layout, data, value):
    table, key, frames, expected = layout
    row, column = data.draw(st.integers(0, table.height - 1)), data.draw(st.sampled_from(table.columns))
    # An id that another vehicle has makes the row that vehicle's too.
    touched = {table[key][row], value if column == key else None}
    touched |= set(frames.filter(pl.col("leader_id").is_in(touched - {None}))["vehicle_id"])
    found = features_by_vehicle(with_cells(table, column, [row], value))
    for name in expected.keys() - touched:
        assert_frame_equal(found[name], expected[name], abs_tol=1e-3, rel_tol=1e-3)

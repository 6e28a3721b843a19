import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import FRAMES, QUALITY
from fingerprint_dag.trajectories.quality import lost_vehicles
from fingerprint_dag_tests.scenes import (
    TRUCK,
    US101_ORIGIN_MS,
    as_ngsim,
    as_sumo,
    features,
    load_all,
    load_one,
    saved,
    scene,
    with_cells,
    write_highd,
)

ROWS = scene(6, 20)
TABLE = as_ngsim(ROWS)
ONE = TABLE.filter(Vehicle_ID=5)[:60]
HEADWAYS = ["Preceding", "Space_Headway", "Time_Headway"]


@pytest.fixture(scope="module")
def frames():
    return load_one(TABLE)[0].frames


def test_the_tables_have_the_public_schemas():
    ((recording, quality),) = load_all(TABLE.select("Vehicle_ID", "Frame_ID", "v_Vel"))
    assert (recording.frames.schema, quality.schema) == (FRAMES, QUALITY)
    assert "lateral_m, lane" in quality.filter(measure="columns_absent")["note"].item()


@given(seed=st.integers(0, 1000), copies=st.integers(0, 2000), files=st.integers(1, 3))
def test_order_duplication_and_splitting_change_nothing(seed, copies, files, frames, tmp_path_factory):
    table = pl.concat([TABLE, TABLE.sample(copies, with_replacement=True, seed=seed)])
    table, folder = table.sample(fraction=1, shuffle=True, seed=seed), tmp_path_factory.mktemp("split")
    for number in range(files):
        saved(table[number::files], folder / f"{number}.csv")
    recording, counts = load_one(folder)
    assert_frame_equal(recording.frames, frames, check_exact=True)
    assert counts["dropped_duplicate"] == copies


def test_a_value_fills_in_for_an_empty_cell_in_another_file(frames, tmp_path):
    saved(TABLE.drop("Lane_ID", "v_Class"), tmp_path / "a.csv")
    saved(TABLE.drop("v_Acc", *HEADWAYS), tmp_path / "b.csv")
    assert_frame_equal(load_one(tmp_path)[0].frames, frames)


def test_a_copy_in_metres_differs_only_by_rounding(frames, tmp_path):
    saved(TABLE, tmp_path / "a.csv")
    saved(as_ngsim(ROWS, unit_m=1), tmp_path / "b.csv")
    recording, counts = load_one(tmp_path)
    assert_frame_equal(recording.frames, frames, abs_tol=0.01)
    assert counts["dropped_contradictory"] == 0


def test_contradicting_rows_are_all_dropped_and_their_frame_is_bridged(frames):
    rival = TABLE[10].with_columns(pl.col("v_Vel") + 1)
    recording, counts = load_one(pl.concat([TABLE, rival, TABLE[10], TABLE[11].with_columns(Global_X=0.0)]))
    assert (counts["dropped_contradictory"], counts["dropped_duplicate"], counts["frames_bridged"]) == (3, 1, 1)
    assert_frame_equal(recording.frames, frames, abs_tol=0.01)


def test_many_contradictions_stop_and_name_the_files(tmp_path):
    saved(TABLE, tmp_path / "raw.csv")
    saved(TABLE[:20].with_columns(Lane_ID=5), tmp_path / "edited.csv")
    with pytest.raises(InputError, match=r"edited\.csv, .*raw\.csv: .*1\.7% of its frames"):
        load_all(tmp_path)


@pytest.mark.parametrize(
    ("column", "bound", "beyond"),
    [("v_Acc", 35, 0.01), ("v_Acc", -35, -0.01), ("v_Vel", 140, 0.01), ("v_Vel", 0, -0.01)],
)
def test_ngsims_bounds_are_kept_and_what_lies_beyond_is_dropped(column, bound, beyond):
    table = ONE.drop("Local_Y", *HEADWAYS).with_columns(pl.lit(float(bound)).alias(column))
    recording, counts = load_one(with_cells(table, column, list(range(20, 30)), bound + beyond))
    assert sorted(set(range(60)) - set(recording.frames["frame"])) == list(range(20, 30))
    assert (counts["dropped_out_of_bounds"], counts["track_splits"]) == (10, 1)


def test_a_recording_with_every_row_out_of_bounds_is_empty():
    recording, counts = load_one(TABLE, max_speed_mps=1)
    assert (recording.frames.schema, recording.frames.height, counts["vehicles_left_out"]) == (FRAMES, 0, 6)
    assert features(recording).is_empty()


@pytest.mark.parametrize(
    ("stays", "settled", "changes"),
    [
        ([(1, 20), (2, 9), (1, 31)], [(1, 60)], []),
        ([(1, 20), (2, 10), (1, 30)], [(1, 20), (2, 10), (1, 30)], [20, 30]),
        ([(1, 3), (2, 57)], [(1, 3), (2, 57)], [3]),
        ([(1, 20), (2, 5), (3, 5), (2, 30)], [(1, 30), (2, 30)], [30]),
        ([(1, 55), (2, 5)], [(1, 60)], []),
        ([(1, 20), (None, 5), (1, 5), (2, 30)], [(1, 30), (2, 30)], [30]),
        ([(None, 20), (1, 40)], [(None, 20), (1, 40)], []),
    ],
)
def test_a_short_stay_is_flicker_unless_it_is_the_first(stays, settled, changes):
    def lanes(pairs):
        return [lane for lane, length in pairs for _ in range(length)]

    frames = load_one(ONE.with_columns(Lane_ID=pl.Series(lanes(stays))))[0].frames
    assert (frames["lane"].to_list(), frames["lane_change"].arg_true().to_list()) == (lanes(settled), changes)


def test_no_leader_and_standing_still_are_null():
    table = with_cells(with_cells(ONE, "Time_Headway", [1, 2], [9999.99, 0]), "Space_Headway", [2], [0])
    frames = load_one(table)[0].frames
    assert frames["time_headway_s"].is_null().arg_true().to_list() == [1, 2]
    assert frames["spacing_m"].is_null().arg_true().to_list() == [2]


def test_speed_and_acceleration_are_derived_exactly_from_a_parabola():
    time = pl.col("Frame_ID") / 10
    recording, counts = load_one(ONE.drop("v_Vel", "v_Acc").with_columns(Local_Y=(10 * time + 0.4 * time**2) / 0.3048))
    np.testing.assert_allclose(recording.frames["speed_mps"], 10 + 0.08 * np.arange(60), atol=1e-4)
    np.testing.assert_allclose(recording.frames["accel_mps2"], 0.8, atol=1e-4)
    assert recording.info.acceleration_derived
    assert counts["speed_derived_rows"] == counts["accel_derived_rows"] == 60


def test_a_few_empty_cells_do_not_make_acceleration_derived():
    assert not load_one(with_cells(TABLE, "v_Acc", [5, 6], None))[0].info.acceleration_derived


@pytest.mark.parametrize("without", [HEADWAYS, HEADWAYS[:1], HEADWAYS[1:], HEADWAYS[2:]])
def test_derived_leaders_and_headways_match_the_reported_ones(without, frames):
    assert_frame_equal(load_one(TABLE.drop(without))[0].frames, frames, abs_tol=0.01)


def test_opposing_traffic_has_its_own_leaders(frames):
    opposing = TABLE.with_columns(pl.col("Vehicle_ID") + 6, Local_Y=1600 - pl.col("Local_Y"))
    both = load_one(pl.concat([TABLE, opposing]).drop(*HEADWAYS, "v_Vel"))[0].frames
    for direction in (1, -1):
        found = both.filter(direction=direction)
        np.testing.assert_allclose(found["spacing_m"], frames["spacing_m"], atol=0.01)
        np.testing.assert_allclose(found["position_m"].diff(), frames["position_m"].diff(), atol=0.01)


def test_reported_values_win_over_derived_ones(frames):
    more = pl.when(pl.col("Preceding") > 0).then(1).otherwise(0)
    found = load_one(TABLE.with_columns(pl.col("Space_Headway") + more, pl.col("Time_Headway") + 0.05 * more))[0].frames
    np.testing.assert_allclose(found["spacing_m"], frames["spacing_m"] + 0.3048, atol=1e-4)
    np.testing.assert_allclose(found["time_headway_s"], frames["time_headway_s"] + 0.05, atol=1e-4)


def test_tracking_faults_are_counted_and_kept():
    table = with_cells(with_cells(TABLE, "v_Acc", [50, 51], [11.2, 11.2]), "Space_Headway", [500], [5])
    _, counts = load_one(table)
    assert (counts["accel_clipped_rows"], counts["impossible_jerk_rows"], counts["overlapping_rows"]) == (2, 2, 1)


CAR = pl.col("vehicle") != TRUCK


@pytest.mark.parametrize(
    ("settings", "studied"),
    [
        ({}, CAR),
        ({"vehicle_classes": ["truck"]}, ~CAR),
        ({"sites": ["US101"]}, CAR),
        ({"sites": ["i-80"]}, CAR & False),
        ({"lanes": [2]}, CAR & (pl.col("lane") == 2)),
        ({"start_time": "07:49:45", "end_time": "7:49:50"}, CAR & pl.col("step").is_between(61, 110)),
        ({"start_position_m": 100, "end_position_m": 200}, CAR & pl.col("position").is_between(100, 200)),
    ],
)
def test_what_is_not_selected_stays_as_traffic(settings, studied, frames):
    recording, counts = load_one(TABLE, **settings)
    wanted = ROWS.select(studied).to_series()
    assert recording.frames["studied"].to_list() == wanted.to_list()
    assert recording.frames.group_by("track").agg(pl.col("studied").n_unique())["studied"].max() == 1
    assert_frame_equal(recording.frames.drop("studied", "track"), frames.drop("studied", "track"))
    assert counts["vehicles_left_out"] == 6 - ROWS.filter(wanted)["vehicle"].n_unique()


def test_each_lost_vehicle_is_counted_under_the_first_reason_that_holds():
    too_fast = pl.when(Vehicle_ID=1).then(150.0).otherwise("v_Vel")
    ((_, quality),) = load_all(TABLE.with_columns(v_Vel=too_fast).drop("Local_Y"), lanes=[1])
    reasons = {"speed or acceleration out of bounds": 1, "not of a studied class": 1, "not in a studied lane": 2}
    assert lost_vehicles(quality) == reasons
    assert quality.filter(measure="vehicles_left_out")["value"].item() == 4


def test_ngsims_speed_bound_does_not_hold_for_other_formats(tmp_path):
    rows = scene(3, 10, 25).with_columns(pl.col("position") + 35 * pl.col("time"), pl.col("speed") + 35)
    tracks = write_highd(tmp_path, rows)
    assert load_one(tracks)[1]["vehicles_studied"] == 3
    assert load_one(tracks, max_speed_mps=50)[1]["vehicles_left_out_out_of_bounds"] == 3


def test_critical_headways_are_a_share_of_all_frames_that_show_a_leader():
    table = as_ngsim(scene(1, 30)).drop("Preceding").with_columns(Time_Headway=0.9)
    table = table.with_columns(Space_Headway=pl.when(pl.col("Frame_ID") < 150).then(0.9 * pl.col("v_Vel")))
    assert features(load_one(table)[0])["critical_headway_pct"].to_list() == [100]


@pytest.mark.parametrize("written", [as_ngsim, as_sumo])
def test_traffic_keeps_its_own_plane_and_any_clock(written):
    table = load_one(written(ROWS), vehicle_classes=["car", "truck"])[0].table()
    np.testing.assert_allclose(table["x_m"], ROWS["position"], atol=0.01)
    np.testing.assert_allclose(table["y_m"].abs(), ROWS["lateral"], atol=0.01)
    expected = US101_ORIGIN_MS + 100 * ROWS["step"] if written is as_ngsim else [None] * ROWS.height
    assert (table["time"].dt.epoch("ms").to_list(), table["latitude"].count()) == (list(expected), 0)

"""Lane changes and ramps, where a source numbers pieces of lanes."""

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import load_one, times

T = times(12, 25)
KEEPS, OVERTAKES = {0: 2}, {0: 2, 6: 1}


def lanes_of(plan, seconds=T):
    """`plan` gives the lane from each second on."""
    return np.array(list(plan.values()))[np.searchsorted(list(plan), seconds, side="right") - 1]


def motorway(plans, late_frames=0, seconds=T):
    """exiD's columns. A lanelet is 100 m long, and `laneChange` comes `late_frames` after the new one."""
    tables = []
    for number, plan in enumerate(plans):
        lane = lanes_of(plan, seconds)
        columns = {"trackId": number, "frame": 50 * number + np.arange(len(seconds)), "xCenter": 25 * seconds}
        columns |= {
            "yCenter": -3.5 * np.interp(seconds, seconds[::75], lane[::75]),
            "laneletId": 100 * lane + seconds // 4,
        }
        tables.append(pl.DataFrame(columns | {"laneChange": np.roll(np.diff(lane, prepend=lane[0]) != 0, late_frames)}))
    return pl.concat(tables)


def forced(table, **settings):
    changes = observe(load_one(table, **settings)[0], Settings()).lane_changes
    return changes.sort(pl.col("vehicle_id").cast(int), "frame")["forced"].to_list()


@pytest.mark.parametrize("late_frames", [-3, 0, 3])
def test_merging_is_forced_and_the_next_change_is_chosen(late_frames):
    merging = [{0: 3, 2 + k: 2} for k in range(7)]  # only one gets as far as the ramp's third lanelet
    plans = [*merging, {0: 3, 9: 2}, {0: 3, 3: 2, 8: 1}, OVERTAKES, *[KEEPS] * 6]
    assert forced(motorway(plans, late_frames)) == [True] * 9 + [False] * 2


def test_taking_an_exit_is_forced():
    assert forced(motorway([*[{0: 2, 5: 3}] * 5, OVERTAKES, *[KEEPS] * 6, {0: 1}])) == [True] * 5 + [False]


def test_a_weaving_lane_is_a_ramp_although_some_keep_it():
    assert forced(motorway([*[{0: 3, 6: 2}] * 9, {0: 3}, *[KEEPS] * 6])) == [True] * 9


def test_lanes_that_vehicles_keep_are_no_ramps():
    assert forced(motorway([OVERTAKES, KEEPS, {0: 1}] * 6)) == [False] * 6


def test_on_a_long_road_where_everybody_overtakes_sooner_or_later_only_the_ramp_is_one():
    overtaking = [{0: 2, 10 + 10 * k: 1} for k in range(8)]
    plans = [*[{0: 3, 8: 2}] * 5, *overtaking]
    assert forced(motorway(plans, seconds=times(100, 25))) == [True] * 5 + [False] * 8


def test_a_subset_shows_no_ramps():
    assert forced(motorway([OVERTAKES] * 6), traffic="subset") == [False] * 6


def test_highds_ramp_is_found_too():
    table = motorway([*[{0: 3, 6: 2}] * 5, OVERTAKES, *[KEEPS] * 6]).select(
        "frame", id=pl.col("trackId") + 1, x="xCenter", y="yCenter", laneId=pl.col("laneletId") // 100,
        width=4.5, height=1.8, xVelocity=25.0,
    )  # fmt: skip
    assert forced(table) == [True] * 5 + [False]


def foggy_bottom(*plans):
    """Cars 20 m apart. Each plan gives the polygon from each second on."""
    tables = (
        pl.DataFrame(
            {"id": number, "time": T + 2 * number, "xloc_kf": 5.0, "yloc_kf": 10 * T, "lane_kf": lanes_of(plan)}
        )
        for number, plan in enumerate(plans)
    )
    return load_one(pl.concat(tables).with_columns(speed_kf_x=0.0, speed_kf_y=10.0))[0].frames


@pytest.mark.parametrize(
    ("plan", "frames"),
    [
        ({0: 5, 4: 35, 4.4: 1, 6: 37, 6.4: 9}, []),
        ({0: 5, 4: 0, 4.4: 9}, []),
        ({0: 5, 2: 6, 2.4: 5}, []),
        ({0: 5, 2: 6, 4: 35, 4.4: 1, 6: 10, 9: 9}, [20, 90]),
    ],
)
def test_in_foggy_bottom_only_a_move_within_a_block_is_a_lane_change(plan, frames):
    assert foggy_bottom(plan).filter("lane_change")["frame"].to_list() == frames


def test_in_foggy_bottom_a_leader_may_be_in_another_polygon():
    frames = foggy_bottom(*[{0: 5, 4: 35, 4.4: 1, 6: 37, 6.4: 9}] * 2)
    assert frames["spacing_m"].drop_nulls().to_list() == pytest.approx([20] * 100, abs=0.01)


def test_on_us101_the_ramps_and_the_auxiliary_lane_are_found_and_no_other(us101_files):
    frames = load_one(us101_files[0])[0].frames.with_columns(left=pl.col("lane").shift())
    lanelet = 100 * pl.col("lane").cast(int) + pl.col("position_m") // 60
    table = frames.select(
        "frame", trackId="vehicle_id", xCenter="position_m", yCenter="lateral_m", lonVelocity="speed_mps",
        laneletId=lanelet, laneChange=pl.col("lane_change").cast(int),
    )  # fmt: skip
    found = load_one(table)[0].frames.select(
        "vehicle_id", "frame", forced=pl.col("on_ramp") | pl.col("on_ramp").shift()
    )
    changes = frames.filter("lane_change").join(found, ["vehicle_id", "frame"])
    counts = changes.group_by("forced", beside_through_lanes=pl.max_horizontal("lane", "left") > 5).len()
    assert sorted(counts.rows()) == [(False, False, 48), (True, True, 32)]

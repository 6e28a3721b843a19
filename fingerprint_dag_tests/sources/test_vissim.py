"""Vissim's record with few attributes: links with no coordinates, and coordinates with no links or lengths."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.traffic.context import frame_context
from fingerprint_dag_tests.scenes import load_one, times

LINK, LANE = "LANE\\LINK\\NO", "LANE\\INDEX"


def record(routes, speeds, rate_hz=10):
    """A car enters every 2 s. A route is a list of links, each with the `POS` at which it is entered and left."""
    tables = []
    for number, (route, speed) in enumerate(zip(routes, speeds, strict=True)):
        link, first, last = np.array(route).T
        ends = np.cumsum(last - first)
        time = times(ends[-1] / speed, rate_hz)
        on = np.searchsorted(ends, speed * time, side="right")
        place = (last[on] - ends[on] + speed * time).round(2)
        tables.append(
            pl.DataFrame({"SIMSEC": 2 * number + time, "NO": number + 1, LINK: link[on], LANE: 1, "POS": place})
        )
    return pl.concat(tables)


def context(table):
    return frame_context(load_one(table)[0], Settings()).cast({"vehicle_id": int})


def test_unconnected_links_have_their_own_traffic():
    rows = context(record([[(1, 0, 300)], [(2, 0, 300)], [(3, 0, 300)]] * 6, [10, 15, 20] * 6))
    known = rows.drop_nulls("traffic_speed_mps")
    assert_allclose(known["traffic_speed_mps"], known["speed_mps"], atol=0.02)
    assert set(known["speed_mps"].round()) == {10, 15}
    assert set((rows["vehicle_id"] - rows["leader_id"].cast(int)).drop_nulls()) == {3}


@pytest.mark.parametrize("rate_hz", [1, 10])
@pytest.mark.parametrize("detour_m", [2, 8, 150])
def test_routes_that_rejoin_make_no_jump(detour_m, rate_hz):
    direct, detour = ([(1, 0, 100), (link, 0, 100 + more), (4, 0, 200)] for link, more in ((2, 0), (3, detour_m)))
    rows = context(record([direct, direct, detour] * 3, [13] * 9, rate_hz))
    assert rows["track"].n_unique() == 9
    assert_allclose(rows["speed_mps"], 13, atol=0.02)
    assert_allclose(rows["accel_mps2"], 0, atol=0.03)


@pytest.mark.parametrize("ramp", [[(2, 0, 200), (1, 250, 400)], [(1, 0, 150), (2, 0, 200)]])
def test_a_ramp_that_meets_a_link_halfway_is_not_laid_on_top_of_it(ramp):
    table = record([[(1, 0, 400)], ramp] * 5, [10] * 10)
    assert context(table)["traffic_complete"].to_list() == (table[LINK] == 1).to_list()


def test_the_lanes_beside_an_exit_from_the_last_link_are_no_ramps():
    through, leaving = [(1, 0, 400)], [(1, 0, 200), (2, 0, 100)]
    overtaking = (pl.col("NO") <= 10) & ((pl.col("NO") > 5) | (pl.col("POS") < 300))
    table = record([through] * 10 + [leaving] * 8, [10] * 18).with_columns((1 + overtaking).alias(LANE))
    frames = load_one(table)[0].frames
    assert (frames["lane_change"].sum(), frames["on_ramp"].sum()) == (5, 0)


def test_a_ring_has_leaders_but_no_density():
    rows = context(record([[(1, 0, 100), (2, 0, 100)] * 3] * 4, [10] * 4))
    assert (rows["track"].n_unique(), rows["density_per_km"].count()) == (4, 0)
    assert rows["spacing_m"].median() == pytest.approx(20)


@pytest.mark.parametrize("empty", [{}, {LINK: pl.lit(None, pl.String)}])
def test_with_no_link_and_no_coordinates_nobody_is_known_to_share_a_road(empty):
    rows = context(record([[(1, 0, 300)], [(2, 0, 300)]] * 2, [10, 20] * 2).drop(LINK).with_columns(**empty))
    assert set(rows["speed_mps"].round()) == {10, 20}
    assert (rows["leader_id"].count(), rows["traffic_speed_mps"].count()) == (0, 0)


def test_with_coordinates_and_no_link_a_lanes_index_means_nothing():
    table = record([[(1, 0, 100), (2, 0, 100)]] * 3, [10] * 3)
    table = table.with_columns(pl.col(LINK).alias(LANE), COORDFRONTX=pl.col("POS") + 100 * pl.col(LINK), COORDFRONTY=0)
    rows = context(table.drop(LINK))
    assert (rows["track"].n_unique(), rows["lane_change"].count()) == (3, 0)
    assert_allclose(rows["spacing_m"].drop_nulls(), 20, atol=0.01)


@pytest.mark.parametrize("by_axis", [False, True])
@pytest.mark.parametrize("length_m", [1.8, 12.4])
def test_the_rear_gives_the_length(length_m, by_axis):
    table, columns = record([[(1, 0, 200)]] * 2, [10] * 2), {}
    for name, place in (("COORDFRONT", pl.col("POS")), ("COORDREAR", pl.col("POS") - length_m)):
        x, y = (0.6 * place).round(3), (0.8 * place).round(3)
        columns |= {f"{name}X": x, f"{name}Y": y} if by_axis else {name: pl.format("{} {} 0.000", x, y)}
    gaps = context(table.select("SIMSEC", "NO", **columns))["gap_m"].drop_nulls()
    assert gaps.to_list() == pytest.approx([20 - length_m] * 180, abs=0.01)

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.traffic import ahead
from fingerprint_dag_tests.scenes import as_ngsim, braking, floating_cars, load_one, scene, times

T = times(30)


def leaders(recording, vehicle_id):
    return recording.frames.filter(vehicle_id=vehicle_id)["leader_id"].unique(maintain_order=True).to_list()


def events(recording):
    return observe(recording, Settings()).events


def on_edge(at, speed, lane="e_0", with_pos=False):
    return {"at": at, "speed": speed, "lane": lane} | ({"pos": np.real(at) + 0 * T} if with_pos else {})


@pytest.mark.parametrize("with_pos", [False, True])
@pytest.mark.parametrize("parked_at", [300, 610], ids=["passed", "only approached"])
def test_a_parked_car_leads_nobody(with_pos, parked_at):
    cars = {"first": (700 + 20 * T, 20.0), "second": (20 * T, 20.0), "parked": (parked_at - 3.2j, 0.0)}
    recording, _ = load_one(floating_cars(T, {name: on_edge(*car, with_pos=with_pos) for name, car in cars.items()}))
    assert (leaders(recording, "second"), leaders(recording, "parked")) == (["first"], [None])
    assert events(recording).is_empty()


@pytest.mark.parametrize("way", [1, -1, 1j, -1j])
def test_a_car_that_never_moves_is_a_leader_in_any_direction(way):
    driven, speed = braking(T, 20, 4, 5)
    cars = {
        "braking": on_edge(way * (driven - 1.6j), speed),
        "standing": on_edge(way * (157.5 - 1.6j), 0.0),
        "oncoming": on_edge(way * (400 - 10 * T + 1.6j), 10.0, "back_0"),
    }
    recording, _ = load_one(floating_cars(T, cars))
    assert (leaders(recording, "braking"), leaders(recording, "oncoming")) == (["standing"], [None])
    # With 2.5 m to spare, the time to collision is 2.5 / v + v / 8, which is least at v = 20 ** 0.5.
    assert events(recording).filter(kind="low_ttc")["peak"].item() == pytest.approx(20**0.5 / 4, abs=0.01)


def test_crossing_traffic_is_no_leader_even_if_the_source_names_it():
    named = (T >= 9) & (T < 11)
    gap = np.where(named, 25 - 10 * (T - 9), -1)
    cars = {
        "slow": on_edge(-40j + 2j * T, 2.0, "north_0") | {"leaderID": np.where(named, "across", ""), "leaderGap": gap},
        "across": on_edge(12 * T - 140, 12.0, "east_0"),
    }
    recording, counts = load_one(floating_cars(T, cars))
    assert (leaders(recording, "slow"), counts["leaders_not_in_path"]) == ([None], 20)
    assert events(recording).is_empty()


def test_a_gap_that_closes_faster_than_the_follower_drives_makes_no_event():
    table = pl.DataFrame({"time": T, "speed": 3.0, "gap": 361 - 12 * T})
    assert events(
        load_one(table, column_map={name: name for name in table.columns}, map_speed_unit="m/s")[0]
    ).is_empty()


def test_the_jitter_of_a_standing_queue_makes_no_event():
    jitter = np.random.default_rng(0).normal(0, 0.02, (3, len(T)))
    tables = [pl.DataFrame({"vehicle": k, "time": T, "position": 4.55 * k + jitter[k], "lane": 1}) for k in range(3)]
    table = pl.concat(tables).with_columns(length=4.5)
    recording, _ = load_one(table, column_map={name: name for name in table.columns}, map_speed_unit="m/s")
    assert leaders(recording, "0") == ["1"]
    assert events(recording).is_empty()


def fork(start, speed, exits):
    """A vehicle on an edge of 200 m, which then goes straight on or turns off by 20°."""
    driven = start + speed * T
    beyond = np.maximum(driven - 200, 0)
    return {
        "at": driven - beyond + beyond * np.exp(-0.35j * exits),
        "speed": float(speed),
        "lane": np.where(driven < 200, "in_0", "exit_0" if exits else "out_0"),
        "pos": np.where(driven < 200, driven, beyond),
    }


@pytest.mark.parametrize("period_rows", [10**6, 200])
def test_where_the_network_branches_each_follows_its_own_route(period_rows, monkeypatch):
    monkeypatch.setattr(ahead, "_PERIOD_ROWS", period_rows)
    cars = {"through": fork(260, 25, False), "leaving": fork(210, 3, True), "follower": fork(110, 25, False)}
    recording, _ = load_one(floating_cars(T, cars))
    assert leaders(recording, "follower") == ["through"]
    assert_allclose(recording.frames.filter(vehicle_id="follower")["spacing_m"], 150, atol=0.05)
    assert events(recording).is_empty()


def test_without_lanes_the_leader_is_the_next_vehicle_on_the_same_arc():
    def circling(start, radius):
        return radius * np.exp(1j * (start + 6 * T) / 40)

    cars = {"first": circling(20, 40), "second": circling(0, 40), "outer lane": circling(8, 43.5)}
    rows = floating_cars(T, {name: {"at": at} for name, at in cars.items()})
    recording, _ = load_one(rows)
    assert (leaders(recording, "second"), leaders(recording, "outer lane")) == (["first"], [None])
    assert_allclose(recording.frames["spacing_m"].drop_nulls(), 20, atol=0.05)


HEADWAYS = ["Preceding", "Space_Headway", "Time_Headway"]


@pytest.mark.parametrize("ids", [[4, 9, 15, 22, 27, 30], [1, 2, 5, 6, 13, 14, 29, 30], list(range(3, 31, 3))])
def test_a_plain_subset_gets_no_leaders_unless_the_user_vouches_for_it(ids):
    subset = as_ngsim(scene(30, 2)).filter(pl.col("Vehicle_ID").is_in(ids))
    for without in (HEADWAYS, HEADWAYS[:1]):
        recording, _ = load_one(subset.drop(without))
        assert not recording.info.complete_traffic
        assert recording.frames["leader_id"].is_null().all()
    assert load_one(subset)[1]["leaders_present_share"] == 0
    assert load_one(subset.drop(HEADWAYS), traffic="complete")[0].frames["leader_id"].is_not_null().any()


def test_every_second_vehicle_is_a_subset():
    table = as_ngsim(scene(12, 2)).filter(pl.col("Vehicle_ID") % 2 == 0).drop(HEADWAYS)
    assert not load_one(table)[0].info.complete_traffic


def test_one_odd_id_does_not_make_a_subset():
    table = as_ngsim(scene(6, 2)).drop(HEADWAYS).with_columns(pl.col("Vehicle_ID").replace(3, 99_999))
    assert leaders(load_one(table)[0], "5") == ["99999"]


@pytest.mark.parametrize("without", [[], HEADWAYS[:1], HEADWAYS], ids=["leaders", "spacings", "ids"])
def test_a_later_subset_takes_nothing_from_complete_traffic(without):
    complete = as_ngsim(scene(60, 10))
    later = as_ngsim(scene(600, 10)).filter(pl.col("Vehicle_ID") % 5 == 0)
    later = later.with_columns(
        pl.col("Vehicle_ID", "Preceding") + 60, pl.col("Frame_ID") + 3000, pl.col("Global_Time") + 300_000
    )
    alone, both = (load_one(table.drop(without))[0] for table in (complete, pl.concat([complete, later])))
    speeds = [observe(one, Settings()).vehicles["traffic_speed_mps"] for one in (alone, both)]
    assert speeds[0].null_count() == 0
    assert_allclose(speeds[1][:59], speeds[0])
    assert speeds[1][59:].count() == 0


def test_the_complete_us101_file_keeps_its_traffic_beside_the_lane_changers(us101_files):
    alone, both = (observe(load_one(files)[0], Settings()).vehicles for files in (us101_files[:1], us101_files))
    pairs = alone.join(both, "vehicle_id")["traffic_speed_mps", "traffic_speed_mps_right"]
    assert pairs.drop_nulls().height == 145
    assert (pairs[:, 0] - pairs[:, 1]).abs().median() < 0.1
    assert both.filter(pl.col("first_frame") > 1500)["traffic_speed_mps"].count() == 0

import json

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.report.plan_view import hot_spots, plan_of, planned_conflicts
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.conflicts.scenes import as_ind, straight
from fingerprint_dag_tests.scenes import load_one


def test_the_replay_has_each_box_where_it_was_and_leaves_out_those_far_away():
    cars = {"a": straight(10, 8), "b": straight(10j, 9), "far": straight(10, 8) + 60j}
    recording = load_one(as_ind(cars))[0]
    (conflicts,) = planned_conflicts(observe(recording, Settings()).conflicts).values()
    plan = json.loads(json.dumps(plan_of(recording, conflicts, Settings()), allow_nan=False))
    assert plan["counts"] == {"crossing": 1}
    assert min(filter(None, plan["paths"]["x"])) < 100  # the source's own coordinates are near 4,000
    ((a, b),) = plan["replays"]
    seconds = (plan["conflicts"]["frame"][0] + np.array(a["step"])) / 10
    assert np.subtract(a["x"], b["x"]) == pytest.approx(10 * (seconds - 8), abs=0.02)
    assert np.subtract(b["y"], a["y"]) == pytest.approx(10 * (seconds - 9), abs=0.02)
    assert (b["angle"][0], b["length"], b["width"]) == (1.57, 4.5, 1.8)


def test_a_hot_spot_has_more_conflicts_than_the_vehicles_that_passed_explain():
    def at(**counts):
        places = {"busy": 5.0, "quiet": 15.0, "once": 25.0}
        rows = [(places[name], 1.0, str(number)) for name, count in counts.items() for number in range(count)]
        return pl.DataFrame(rows, ["x", "y", "vehicle_id"], orient="row")

    found = hot_spots(at(busy=20, quiet=9, once=1), [at(busy=1000, quiet=50, once=2)] * 3, 10)
    assert found.rows() == [(10, 0, 9, 50)]


def test_evenly_spread_conflicts_seldom_have_a_hot_spot_and_a_planted_one_is_found():
    random = np.random.default_rng(0)
    passing = [pl.DataFrame({"x": np.arange(600.0), "y": 1.0, "vehicle_id": "car"})]

    def found(planted=()):
        conflicts = pl.DataFrame({"x": np.r_[random.uniform(0, 600, 400), planted], "y": 1.0})
        return hot_spots(conflicts, passing, 20)["x"].to_list()

    assert sum(bool(found()) for _ in range(100)) <= 10
    assert found([250] * 30) == [240]

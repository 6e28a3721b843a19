from xml.etree.ElementTree import Element

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fingerprint_dag.calibration.driving import drive
from fingerprint_dag.calibration.replay import real_following, replay
from fingerprint_dag.calibration.stretch import Stretch
from fingerprint_dag.calibration.trials import Scenario
from fingerprint_dag.calibration.vehicle_types import vehicle_types, with_shares, write_types
from fingerprint_dag.drivers.reference.idm import IDM_COLUMNS
from fingerprint_dag.errors import UsageError
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.simulation.programs import add, write_network, write_xml
from fingerprint_dag_tests.drivers.scenes import scene, seconds
from fingerprint_dag_tests.drivers.test_idm import KNOWN, episodes_of, waves

pytest.importorskip("sumo")


def drivers(parameters):
    return pl.DataFrame(parameters, IDM_COLUMNS, orient="row").with_columns(vehicle_class=pl.lit("car"), length_m=5.0)


def test_sumo_drives_our_types_as_the_textbook_equation_does():
    real = real_following(episodes_of(KNOWN, waves))
    types = vehicle_types(drivers(KNOWN), 30).with_columns(maxSpeed=KNOWN[:, 0])
    own, swapped = (replay(real, each) for each in (types, types.reverse()))
    assert own.samples.height == real.height
    assert own.samples["gap_error_m"].std() < 0.4 < 3 < swapped.samples["gap_error_m"].std()
    assert not own.collision_steps


def test_a_driver_who_cannot_brake_has_one_collision():
    types = pl.DataFrame({"maxSpeed": [30], "decel": 0.05, "emergencyDecel": 0.05})
    assert len(replay(real_following(episodes_of(KNOWN[:1], waves)), types).collision_steps) == 1


@pytest.mark.parametrize(
    ("limit", "is_capped", "road", "wanted"),
    [(20, False, 20, 26), (20, False, 10, 13), (20, True, 40, 26), (10, False, 10, 26)],
)
def test_desired_speeds_are_factors_of_the_limit_or_else_absolute(tmp_path, limit, is_capped, road, wanted):
    nodes, edges, routes = map(Element, ("nodes", "edges", "routes"))
    add(nodes, "node", id="a", x=0, y=0)
    add(nodes, "node", id="b", x=2000, y=0)
    add(edges, "edge", id="road", speed=road, **{"from": "a", "to": "b"})
    add(add(routes, "vehicle", id=0, type="drivers", depart=0), "route", edges="road")
    write_network(tmp_path / "net.xml", node=nodes, edge=edges)
    write_xml(routes, tmp_path / "routes.xml")
    write_types(vehicle_types(drivers(KNOWN[:1]), limit, is_capped), tmp_path / "types.xml")
    driven = drive(tmp_path, {"net-file": "net.xml", "route-files": "routes.xml", "additional-files": "types.xml"})
    assert driven.samples["speed_mps"].max() == pytest.approx(wanted, rel=0.01)


def test_the_scenario_has_the_through_lanes_the_arrivals_and_the_downstream_speed(tmp_path):
    time = seconds(160)
    cars = {
        f"{lane} {start}": {"position_m": 8 * time[:500], "frame": np.arange(500) + 10 * start, "lane": lane}
        for lane in (1, 2)
        for start in range(0, 100, 5)
    }
    cars["merging"] = {
        "position_m": 100 + 8 * time[:370],
        "frame": np.arange(370) + 650,
        "lane": np.repeat([3, 2], [100, 270]),
    }
    stretch = Stretch.of(scene(cars), Settings())
    assert (stretch.lanes, stretch.length_m) == (2, pytest.approx(400, abs=10))
    stretch.write(tmp_path, 10)
    types = vehicle_types(drivers(KNOWN[:1]), 10)
    driven = Scenario(stretch, tmp_path, 10).drive(types, [1], 0, stretch.steps).samples
    firsts = driven.unique("unit", keep="first")
    assert firsts.height == len(cars)
    assert firsts.filter(pl.col("position_m") > 30)["lane", "position_m"].rows() == [(0, pytest.approx(180, abs=2))]
    late = driven.filter(pl.col("step") > 130)
    assert late.filter(pl.col("position_m") > 385)["speed_mps"].mean() < 9 < 14 < late["speed_mps"].max()

    slow = vehicle_types(drivers(KNOWN[:1] * [0.25, 1, 1, 1, 1]), 10)  # they desire less than they arrive with
    driven = Scenario(stretch, tmp_path, 10).drive(slow, [1], 0, 120).samples
    assert driven.filter(pl.col("position_m") > 50, pl.col("unit") % 20 > 0)["speed_mps"].max() < 6.6


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ({}, [1, 1, 1, 1, 1]),
        ({"calm": 1}, [2.5, 2.5]),
        ({"aggressive": 0.6}, [0.5, 0.5, 0.5, 3, 0.5]),
        ({"calm": 0.2, "aggressive": 0.8}, [0.5, 0.5, 4]),
    ],
)
def test_shares_shift_the_probabilities(shares, expected):
    tempers = pl.DataFrame({"temper": ["calm", "calm", "middle", "aggressive", None]})
    assert_allclose(with_shares(tempers, shares)["probability"], expected)


def test_shares_need_scores_and_cannot_exceed_everybody():
    for shares, message in [({"calm": 0.5}, "Too few drivers"), ({"calm": 0.7, "aggressive": 0.7}, "more than 1")]:
        with pytest.raises(UsageError, match=message):
            with_shares(pl.DataFrame({"temper": ["middle"]}), shares)

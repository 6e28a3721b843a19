import tracemalloc

import numpy as np
from numpy.testing import assert_allclose

from fingerprint_dag.drivers.reference.expectation import Expectation


def conditions_of(**columns):
    """Twenty samples a vehicle."""
    vehicle = np.arange(len(next(iter(columns.values())))) // 20
    return {"vehicle": vehicle, "road": 0 * vehicle, "weight": np.ones(len(vehicle))} | columns


def test_rounding_errors_at_a_standstill_are_not_speeds():
    random = np.random.default_rng(0)
    exact = np.where(random.random(2000) < 0.7, 0, random.uniform(0, 20, 2000))
    clean, rounded = (
        Expectation.fit(np.sqrt(exact), conditions, ["speed"]).predict(conditions)
        for conditions in (conditions_of(speed=exact + error) for error in (0, random.uniform(0, 1e-13, 2000)))
    )
    assert_allclose(rounded, clean, atol=1e-6)


def test_many_roads_get_their_own_curves_in_little_memory():
    random = np.random.default_rng(0)
    road, position = np.arange(60_000) // 1000, random.uniform(0, 500, 60_000)
    values = random.normal(size=60)[road] * position / 500
    conditions = conditions_of(road=road, position_m=position)
    tracemalloc.start()
    try:
        expectation = Expectation.fit(values, conditions, ["position_m"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6
    assert np.corrcoef(expectation.predict(conditions), values)[0, 1] > 0.99


def test_the_curves_follow_the_conditions_and_hardly_one_driver():
    speed = np.random.default_rng(0).uniform(0, 20, 2000)
    conditions = conditions_of(speed=speed)
    own = conditions["vehicle"] == 0
    plain, raised = (Expectation.fit(speed + bump, conditions, ["speed"]).predict(conditions) for bump in (0, 9 * own))
    assert_allclose(plain, speed, atol=0.2)
    assert (raised - plain)[own].mean() < 0.2

"""The factor model, on traits that are drawn from one."""

import numpy as np
import pytest

from fingerprint_dag.drivers.reference.factor import Factor
from fingerprint_dag.drivers.reference.trait_model import Estimate
from fingerprint_dag.drivers.reference.traits import TRAITS

DRIVERS = 20_000
NAMED = {trait.name: trait for trait in TRAITS}


def drawn(loadings, shared_habit=0):
    """Aggressiveness, and the halves and estimates of traits whose halves have as much noise as signal."""
    random = np.random.default_rng(0)
    aggressiveness, habit = random.normal(size=(2, DRIVERS))
    halves, estimates = {}, {}
    for name, loading in loadings.items():
        personal = habit if shared_habit and name != "close_following" else random.normal(size=DRIVERS)
        level = loading * aggressiveness + np.sqrt(1 - loading**2) * personal
        halves[NAMED[name]] = level[:, None] + random.normal(size=(DRIVERS, 2))
        estimates[name] = Estimate(halves[NAMED[name]].mean(axis=1) * 2 / 3, np.full(DRIVERS, 2 / 3))
    return aggressiveness, halves, estimates


def test_the_posterior_is_as_certain_as_it_says():
    truth, halves, estimates = drawn({"close_following": 0.85, "relative_speed": 0.7, "lane_changing": 0.4})
    factor = Factor.fit(halves, estimates)
    level, certainty = factor.posterior(estimates, DRIVERS)
    assert list(factor.loadings.values()) == pytest.approx([0.8, 0.7, 0.4], abs=0.06)
    assert np.mean((level - truth) ** 2) == pytest.approx(1 - certainty.mean(), abs=0.05)


def test_one_trait_gives_the_closed_form():
    factor = Factor(loadings={"a": 0.8}, weights={"a": 1}, error_correlations={"a": {"a": 1}})
    level, certainty = factor.posterior({"a": Estimate(np.array([1.5, np.nan]), np.array([0.5, 0]))}, 2)
    assert [*level, *certainty] == pytest.approx([1.2, 0, 0.32, 0])


def test_traits_that_err_together_leave_less_certainty():
    estimates = dict.fromkeys("ab", Estimate(np.ones(1), np.full(1, 0.5)))
    apart, together = (
        Factor(
            loadings=dict.fromkeys("ab", 0.8),
            weights=dict.fromkeys("ab", 0.5),
            error_correlations={"a": {"a": 1, "b": shared}, "b": {"a": shared, "b": 1}},
        ).posterior(estimates, 1)
        for shared in (0, 0.9)
    )
    assert together.certainty < apart.certainty


def test_three_views_of_one_unrelated_habit_do_not_take_over_the_score():
    jerkiness = dict.fromkeys(["acceleration_intensity", "braking_intensity", "unsteady_speed"], 0)
    _, halves, estimates = drawn({"close_following": 0.9, **jerkiness}, shared_habit=True)
    assert Factor.fit(halves, estimates).weights["close_following"] > 0.8

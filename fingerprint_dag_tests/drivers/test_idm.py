from dataclasses import replace

import numpy as np
import polars as pl
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference import idm
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.drivers.scenes import LENGTH_M, pair, scene, seconds

T = seconds(120)
KNOWN = np.array([[26, 0.8, 1.5, 1.8, 2.4], [33, 1.6, 3.0, 0.9, 1.4], [24, 1.1, 2.5, 1.3, 1.0]])


def waves(t):
    """A leader's position and speed, between 2 and 22 m/s."""
    return 12 * t + 10 / 0.13 * np.sin(0.13 * t), 12 + 10 * np.cos(0.13 * t)


def follow(parameters, leader, speed=20, gap=45):
    """Integrate the textbook equation, independently of the code under test."""
    desired, time_gap, jam, accel, decel = parameters

    def slope(t, state):
        (position, speed), (ahead, leader_speed) = state, leader(t)
        wanted = jam + max(0, speed * time_gap + speed * (speed - leader_speed) / (2 * np.sqrt(accel * decel)))
        change = accel * (1 - (speed / desired) ** 4 - (wanted / (ahead - position - LENGTH_M)) ** 2)
        return max(speed, 0), change if speed > 0 else max(change, 0)

    return solve_ivp(slope, (0, T[-1]), [-gap - LENGTH_M, speed], t_eval=T, rtol=1e-8, atol=1e-8).y[0]


def episodes_of(parameters, leader, **start):
    vehicles = {}
    for lane, own in enumerate(parameters):
        vehicles[f"follower {lane}"] = {"position_m": follow(own, leader, **start), "lane": lane}
        vehicles[f"leader {lane}"] = {"position_m": leader(T)[0], "lane": lane, "studied": False}
    return idm.Episodes.of(observe(scene(vehicles), Settings(smoothing_frames=5)).samples)


def test_simulation_agrees_with_an_ordinary_integrator():
    assert idm.gap_errors(episodes_of(KNOWN, waves), KNOWN).max() < 0.05


def test_a_simulated_car_stops_rather_than_roll_backwards():
    episodes = episodes_of(KNOWN[:1], lambda t: (0 * t, 0 * t), speed=0, gap=1)
    assert_allclose(idm.simulate(episodes, KNOWN[1:2]), -1 - LENGTH_M, atol=1e-6)


def test_known_parameters_are_recovered_from_noise_free_trajectories():
    fits = idm.fit_drivers(episodes_of(KNOWN, waves), len(KNOWN), idm.TEXTBOOK)
    assert fits.identified.all()
    assert_allclose(fits.parameters, KNOWN, rtol=0.02)
    assert fits.gap_error_m.max() < 0.02


def test_steady_following_identifies_no_acceleration_or_braking():
    balanced = (1.5 + 0.8 * 10) / np.sqrt(1 - (10 / 26) ** 4)
    episodes = episodes_of(KNOWN[:1], lambda t: (10 * t, 10 + 0 * t), speed=10, gap=balanced)
    fits = idm.fit_drivers(episodes, 2, idm.TEXTBOOK)
    assert not fits.identified[0, [0, 2, 3, 4]].any()
    assert not fits.identified[1].any()
    assert np.isnan(fits.gap_error_m[1])


def test_the_reported_error_of_real_drivers_is_that_of_a_fresh_simulation(us101):
    observations = observe(us101, Settings())
    episodes = idm.Episodes.of(observations.samples)
    fits = idm.fit_drivers(episodes, observations.vehicles.height, idm.fit_pooled(episodes))
    reported = ~np.isnan(fits.gap_error_m)
    assert reported.sum() >= 400
    assert_allclose(fits.gap_error_m[reported], idm.gap_errors(episodes, fits.parameters)[reported], atol=0.05)


def test_an_episode_starts_afresh_after_a_blank_position():
    position = follow(KNOWN[0], waves)
    recording = pair(position, waves(T)[0] - position - LENGTH_M)
    frames = recording.frames.with_columns(pl.when(pl.col("frame") != 600).then("position_m"))
    samples = observe(replace(recording, frames=frames), Settings(smoothing_frames=5)).samples
    assert idm.gap_errors(idm.Episodes.of(samples), KNOWN[:1])[0] < 0.05


def test_a_simulation_that_did_not_converge_has_no_gap_error(monkeypatch):
    episodes = episodes_of(KNOWN, waves)
    monkeypatch.setattr(idm, "_keep_behind", lambda part, position, move: position + move * (part.driver != 1))
    assert np.isnan(idm.gap_errors(episodes, KNOWN[[0, 0, 2]])).tolist() == [False, True, False]


def test_the_typical_driver_lies_among_the_drivers():
    pooled = idm.fit_pooled(episodes_of(np.repeat(KNOWN, 3, axis=0), waves))
    assert_allclose(pooled, np.exp(np.log(KNOWN).mean(axis=0)), rtol=0.1)


def test_the_typical_real_driver_has_a_drivers_parameters(us101_reference):
    lowest, highest = np.transpose([(15, 40), (0.6, 2), (1, 4), (0.6, 2.5), (1, 3)])
    assert ((lowest < us101_reference.pooled_idm) & (us101_reference.pooled_idm < highest)).all()

from copy import deepcopy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from safetensors.torch import save_file

from fingerprint_dag.fingerprints import fine_tuning
from fingerprint_dag.fingerprints.identification import KnownDrivers, identify
from fingerprint_dag.fingerprints.known import KnownTrips
from fingerprint_dag.fingerprints.weights import SHIPPED, Weights
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.fingerprints.trips import PEOPLE, recording, trip


@pytest.fixture(scope="module")
def driven():
    trips = [trip(name, seed, 60, speed=10 + seed) for name in PEOPLE for seed in range(7)]
    return recording(*trips, drivers=sorted([*PEOPLE] * 7))


def tuned(known, file, **settings):
    losses = []
    result = fine_tuning.fine_tune(
        known, Settings(device="cpu", **settings), file, lambda step, loss: losses.append(loss)
    )
    return result, losses


def test_an_encoder_that_learns_is_kept_and_calibrated_on_what_it_never_saw(driven, tmp_path, monkeypatch):
    blind = deepcopy(SHIPPED.encoder)
    blind.join.weight.zero_()
    save_file(blind.state_dict(), tmp_path / "blind")
    monkeypatch.setattr("fingerprint_dag.fingerprints.windows.SAFD_WEIGHT", 0)
    known = KnownTrips.of([driven], Settings(), Weights(tmp_path / "blind"))
    result, losses = tuned(known, tmp_path / "tuned", fine_tuning_steps=12)
    assert (result.kept, result.held_out_trips, len(losses)) == (True, 8, 12)

    weights, drivers = Weights(tmp_path / "tuned"), KnownDrivers.of(known)
    matcher = fine_tuning.tuned_matcher(known, weights, adapted=True)
    assert matcher.calibration_trips == 8
    drivers = replace(drivers, tuned=weights, matchers={drivers.basis: matcher})
    new = recording(*(trip(name, 9) for name in PEOPLE))
    assert identify([new], drivers, Settings())["best_match"].to_list() == list(PEOPLE)


def test_with_names_that_mean_nothing_it_is_not_kept(driven, tmp_path):
    names = np.random.default_rng(0).permutation(driven.vehicles["driver"])
    shuffled = replace(driven, vehicles=driven.vehicles.with_columns(driver=pl.Series(names, dtype=pl.String)))
    before = SHIPPED.encoder.join.weight.clone()
    result, losses = tuned(KnownTrips.of([shuffled], Settings()), tmp_path / "tuned", fine_tuning_steps=12)
    assert np.mean(losses[-3:]) < np.mean(losses[:3])
    assert not result.kept
    assert not (tmp_path / "tuned").exists()
    assert SHIPPED.encoder.join.weight.equal(before)


@pytest.mark.parametrize(
    ("drivers", "steps", "reason"),
    [("aabb", None, "hours"), ("aabb", 0, "is 0"), ("aaaa", 5, "two named"), ("abcd", 5, "hold out"), ("", 5, "two")],
)
def test_it_says_why_it_is_not_tried(drivers, steps, reason, tmp_path):
    known = KnownTrips.of(
        [recording(*(trip("ada", seed, 40) for seed in range(4)), drivers=list(drivers) or None)], Settings()
    )
    result, losses = tuned(known, tmp_path / "tuned", fine_tuning_steps=steps)
    assert reason in result.outcome
    assert losses == []


def test_by_default_it_is_not_tried_where_no_gain_could_show(driven, tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "SECONDS_A_STEP", 100)
    result, losses = tuned(KnownTrips.of([driven], Settings()), tmp_path / "tuned")
    assert "too few of the held-out trips are mistaken" in result.outcome
    assert losses == []

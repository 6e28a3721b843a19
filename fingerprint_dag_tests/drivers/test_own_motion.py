"""Scores of logs that show no other traffic."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks import own_motion as benchmark
from benchmarks.own_motion import SETTINGS, scored, speed_alone
from fingerprint_dag.drivers.explain import person_reasons
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.people import people_table, pool_trips
from fingerprint_dag.drivers.reference import sampling
from fingerprint_dag.drivers.reference.basis import OWN_MOTION
from fingerprint_dag.drivers.reference.evidence import Evidence
from fingerprint_dag.drivers.reference.peers import Peers
from fingerprint_dag.drivers.reference.scope import Unscored
from fingerprint_dag.drivers.reference.scores import SCORE, Reference, fit_reference
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.sample.fleet import Fleet
from fingerprint_dag.trajectories.load import load_recordings

FLEET = Fleet(drivers=16, trips=96, minutes=8, seed=100)


@pytest.fixture(scope="module")
def logs():
    return benchmark.simulated(FLEET)


@pytest.fixture(scope="module")
def fleet_reference(logs):
    return fit_reference(logs, SETTINGS)


def stop_to_stop(top_mps, accel=1.5, braking=1.5, cruise_s=30, legs=6):
    """Speeds at 1 Hz."""
    up, down = np.arange(0, top_mps, accel), np.arange(top_mps, 0, -braking)
    return np.tile(np.r_[np.zeros(8), up, np.full(cruise_s, top_mps), down, np.zeros(8)], legs)


def logged(trips, **settings):
    """`trips` maps the name of each to its speeds."""
    rows = pl.concat(
        pl.DataFrame({"speed": speed, "time": np.arange(len(speed)), "vehicle": name}) for name, speed in trips.items()
    )
    settings = Settings(column_map={name: name for name in rows.columns}, map_speed_unit="m/s", **settings)
    return [observe(recording, settings) for recording, _ in load_recordings(rows, settings)]


def test_each_change_of_speed_is_measured_once_by_its_peak_stops_included():
    columns = Evidence.gather(OWN_MOTION, logged({"trip": stop_to_stop(16, 2, 1)}), {}, np.nan).columns
    for trait, planted in (("acceleration_intensity", 2), ("braking_intensity", 1)):
        assert np.exp(columns[trait][np.isfinite(columns[trait])]) == pytest.approx([planted] * 6, rel=0.03)


def test_a_fleets_scores_and_reasons_follow_what_was_planted(logs):
    figures = benchmark.against_planted(logs, FLEET.planted())
    assert min(figures[trait] for trait in benchmark.HABITS if trait != "cruising_speed") > 0.7
    assert figures["rank correlation"] > 0.7
    assert figures["reasons"] >= 15
    assert figures["reasons against a habit"] == 0


def test_a_row_says_what_its_score_rests_on(logs, fleet_reference):
    for given, signals in ((logs, "speed, speed limit, turning"), (speed_alone(logs), "speed")):
        rows = scored(given, fleet_reference)
        assert set(rows["score_basis"]) == {"own motion"}
        assert rows["score_signals"].mode().item() == signals


def test_one_trip_is_compared_with_the_built_in_peers_and_hard_driving_scores_higher():
    rows = []
    for strength in (0.8, 3):
        trip = logged({"trip": stop_to_stop(15, strength, strength)})
        rows += scored(trip, fit_reference(trip, SETTINGS)).to_dicts()
    gentle, hard = rows
    assert gentle[SCORE] < 30 < 70 < hard[SCORE]
    assert gentle["score_basis"] == "own motion, built-in reference"


def test_cruising_speed_counts_on_fast_roads_alone_and_only_with_no_limit(logs, fleet_reference):
    tops = np.r_[np.linspace(26, 38, 12), 14, 22]
    given = logged({f"{top:.1f}": stop_to_stop(top, cruise_s=90, legs=2) for top in tops})
    rows = scored(given, fit_reference(given, SETTINGS)).sort("vehicle_id")
    assert rows["cruising_speed"][:2].count() == 0
    assert (np.diff(rows["cruising_speed"][2:].to_numpy()) > 0).all()
    assert scored(logs, fleet_reference)["cruising_speed"].count() == 0


def test_one_person_is_not_their_own_reference(logs):
    own = [replace(one, vehicles=one.vehicles.with_columns(driver=pl.lit("ann"))) for one in logs]
    assert fit_reference(own, SETTINGS).peers == {"own motion": Peers.built_in()}


def test_logs_of_a_fleets_rarer_logger_get_the_built_in_peers_and_move_nobody_elses_score(logs, fleet_reference):
    speeds = stop_to_stop(15, cruise_s=10, legs=30)
    raw = speeds + (speeds > 0) * np.random.default_rng(0).normal(0, 0.15, len(speeds))
    assert scored(logged({"raw": raw}), fleet_reference)["score_basis"].item() == "own motion"
    smoothed = logged({f"smoothed {number}": np.convolve(raw, np.hanning(15) / 7, "same") for number in range(8)})
    mixed = fit_reference([*logs, *smoothed], SETTINGS)
    assert mixed.peers["own motion"].drivers == FLEET.drivers
    assert scored(logs, mixed)[SCORE].to_numpy() == pytest.approx(
        scored(logs, fleet_reference)[SCORE].to_numpy(), abs=1, nan_ok=True
    )
    alone = fit_reference(smoothed, SETTINGS)
    in_fleet, on_their_own = (pool_trips(scored(smoothed, each), ["site"], each) for each in (mixed, alone))
    assert in_fleet["score_basis"].item() == "own motion, built-in reference"
    assert in_fleet[SCORE].item() == pytest.approx(on_their_own[SCORE].item())
    few_of_each = [*smoothed, *logged({f"raw {number}": raw for number in range(4)})]
    assert scored(few_of_each, fit_reference(few_of_each, SETTINGS))[SCORE].count() == 12


def test_a_log_with_no_change_of_speed_has_no_score():
    trip = logged({"trip": np.full(300, 25.0)})
    assert scored(trip, fit_reference(trip, SETTINGS))["unscored_reason"].item() == Unscored.NO_MANOEUVRES


def test_logs_beside_traffic_change_no_score_of_it(logs, observations, reference, fleet_reference):
    both = fit_reference([observations, *logs], SETTINGS)
    assert both.score(observations)[SCORE].to_numpy() == pytest.approx(
        reference.score(observations)[SCORE].to_numpy(), abs=1, nan_ok=True
    )
    assert_frame_equal(scored(logs, both).select(SCORE), scored(logs, fleet_reference).select(SCORE))


@pytest.mark.parametrize(("site", "one_route"), [(None, True), ("ring road", True), ("ring road", False)])
def test_speed_counts_against_other_logs_only_on_one_route_of_a_named_site(site, one_route):
    tops = np.linspace(15, 25, 12)
    trips = {f"{top:.1f}": stop_to_stop(top, cruise_s=round(3000 / top) if one_route else 120, legs=1) for top in tops}
    given = logged(trips, **{"site": site} if site else {})
    rows = scored(given, fit_reference(given, SETTINGS))
    if site and one_route:
        assert pl.select(pl.corr(rows["relative_speed"], rows["vehicle_id"].cast(float))).item() > 0.9
        assert set(rows["score_signals"]) == {"speed, others' speed"}
    else:
        assert rows["relative_speed"].count() == 0


def test_a_saved_reference_scores_logs_as_it_did_and_names_nobody(logs, fleet_reference, tmp_path):
    fleet_reference.save(tmp_path)
    assert_frame_equal(scored(logs, Reference.load(tmp_path)), scored(logs, fleet_reference), check_exact=True)
    assert "driver_0" not in fleet_reference.model_dump_json()
    assert not fleet_reference.roads


def test_too_many_logs_are_sampled_a_few_trips_of_each_person_at_a_time(logs, observations, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_FITTED_S", 4 * 3600)
    given = [observations, *logs]
    are_logs = [one.info.own_sensors for one in given]
    traffic, *sample = sampling.fitted_sample(given.__getitem__, [one.vehicles for one in given], are_logs)
    assert traffic is observations
    trips = pl.concat(one.vehicles for one in sample)
    assert 4 * 3600 <= trips["duration_s"].sum() < 4 * 3600 + trips["duration_s"].max()
    assert trips["driver"].value_counts()["count"].max() == sampling.TRIPS_AT_ONCE
    for one in sample:
        seconds = np.bincount(one.samples["vehicle"]) / 2
        assert seconds == pytest.approx(one.vehicles["duration_s"].to_numpy(), abs=2)


@pytest.mark.acceptance
def test_real_days_are_scored_repeat_and_do_not_follow_their_speed(reference_data):
    days = benchmark.real(reference_data, "chicago")
    reference = fit_reference(days, SETTINGS)
    share, agreement, _, follows_speed = benchmark.repeatability(scored(days, reference), reference).values()
    assert share >= 0.95
    assert agreement >= 0.75
    assert abs(follows_speed) <= 0.3
    for other in ("obd", "curitiba"):
        raw = benchmark.real(reference_data, other)
        for peers in (reference, fit_reference([*days, *raw], SETTINGS)):
            assert scored(raw, peers).filter(pl.col("score_low") < 50).height == sum(len(one.vehicles) for one in raw)
    for name, model in benchmark.built_in_peers(days).models.items():
        shipped = Peers.built_in().models[name].expectation.intercept
        assert model.expectation.intercept == pytest.approx(shipped, abs=0.005), "renew the built-in peers"


def test_against_the_built_in_peers_another_logger_gives_nobody_a_reason(reference_data):
    logs = benchmark.real(reference_data, "curitiba")
    reference = fit_reference(logs, Settings())
    people = people_table(pl.concat(map(reference.describe, logs)), None, reference)
    assert (people["acceleration_intensity"] > 2 * people["acceleration_intensity_error"]).any()
    reasons = [sentence for person in people.to_dicts() for sentence in person_reasons(person, reference)]
    assert [sentence.partition(":")[0] for sentence in reasons] == ["Not clearly unlike others in"] * 3

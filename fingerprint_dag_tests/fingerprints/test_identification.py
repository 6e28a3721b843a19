import numpy as np
import polars as pl
import pytest

from fingerprint_dag.errors import TooLittleDataError
from fingerprint_dag.fingerprints.adaptation import Adaptation, adapt, adapt_to, recognise_halves
from fingerprint_dag.fingerprints.encoding import encode_recording
from fingerprint_dag.fingerprints.halves import Halves, pair_halves
from fingerprint_dag.fingerprints.identification import MATCHES, KnownDrivers, identify
from fingerprint_dag.fingerprints.matching import Matcher
from fingerprint_dag.fingerprints.tables import WINDOWS, vector_column, vectors
from fingerprint_dag.fingerprints.trips import Trips
from fingerprint_dag.fingerprints.validation import accuracy, validate_identification, validation_rows
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.fingerprints.trips import gaussian_windows, recording, trip

SETTINGS = Settings()
KNOWN = ["ada", "bob", "cyd"]


@pytest.fixture(scope="module")
def known():
    trips = [trip(name, seed, speed=10 + 3 * seed) for name in KNOWN for seed in range(3)]
    return encode_recording(recording(*trips, drivers=sorted(KNOWN * 3)), SETTINGS).known


def test_known_drivers_are_named_and_a_stranger_is_not(known):
    found = identify(
        [recording(*(trip(name, 9) for name in [*KNOWN, "dee"]), trip("ada", 9, 5))], KnownDrivers.fit(known), SETTINGS
    )
    assert found.schema == MATCHES
    assert found["driver"].to_list() == [*KNOWN, None, None]
    assert found["best_match"].is_null().to_list() == [False] * 4 + [True]
    assert "Too little driving" in found["note"][4]


def test_a_trip_with_no_gap_is_compared_on_speed_alone(known):
    found = identify([recording(trip("ada", 9).drop("gap"))], KnownDrivers.fit(known), SETTINGS)
    assert found.select("signals", "best_match").row(0) == ("speed alone", "ada")


def test_one_driver_without_a_gap_does_not_cost_the_others_theirs(known):
    leader = known.filter(driver="cyd", signals="speed alone").with_columns(
        driver=pl.lit("lead"), recording=pl.lit("x")
    )
    found = identify([recording(trip("bob", 9))], KnownDrivers.fit(pl.concat([known, leader])), SETTINGS).row(
        0, named=True
    )
    assert (found["signals"], found["driver"]) == ("gap", "bob")
    assert "Not compared with lead" in found["note"]


def test_one_known_trip_is_enough_and_the_answer_says_that_it_is_rough(known):
    found = identify(
        [recording(trip("ada", 9), trip("dee", 9))], KnownDrivers.fit(known.filter(vehicle_id="1")), SETTINGS
    )
    assert found["none_probability"][0] < found["none_probability"][1]
    assert found["driver"][1] is None
    assert "rough" in found["note"][0]


def test_no_known_driver_and_too_little_driving_are_said(known):
    with pytest.raises(TooLittleDataError, match="No driver is known"):
        identify([recording(trip("ada", 0, 20))], KnownDrivers.fit(WINDOWS.to_frame()), SETTINGS)
    with pytest.raises(TooLittleDataError, match=r"too little driving.* 6 s"):
        identify([recording(trip("ada", 0, 6))], KnownDrivers.fit(known), SETTINGS)


@pytest.mark.parametrize("between", [0.05, 0.09])
def test_probabilities_are_calibrated_on_new_trips_and_strangers(between):
    windows = gaussian_windows(0, drivers=40, trips=20, between=between)
    is_known, is_old = pl.col("driver") < "driver 024", pl.col("recording").cast(int) < 6
    matcher = Matcher.fit(Trips.of(windows.filter(is_known, is_old)))
    new = Trips.of(windows.filter(~is_old)).stretches(90)
    chances = matcher.probabilities(new.rows, new.seconds, stranger_share=0.4)
    right = chances.argmax(axis=1) == np.minimum(new.driver, 24)
    named = chances[:, :-1].argmax(axis=1) == new.driver
    assert 0.3 < right.mean() < 0.95
    assert chances[:, :-1].max(axis=1).mean() == pytest.approx(named.mean(), abs=0.07)
    assert chances[:, -1].mean() == pytest.approx(0.4, abs=0.07)


def test_among_very_many_trips_a_sample_calibrates_as_all_do(monkeypatch):
    trips = Trips.of(gaussian_windows(0, drivers=200, trips=6, between=0.09, windows=4))
    whole = Matcher.fit(trips)
    monkeypatch.setattr("fingerprint_dag.fingerprints.trips.MOST_SAMPLED_TRIPS", 100)
    sampled, new = Matcher.fit(trips), trips.stretches(60)
    assert (whole.calibration_trips, sampled.calibration_trips) == (1200, 600)
    expected, found = (each.probabilities(new.rows, new.seconds, 0.4).max(axis=1) for each in (whole, sampled))
    assert np.abs(found - expected).mean() < 0.03


@pytest.mark.parametrize(("nuisance", "kept"), [(0.8, True), (0.0, False)])
def test_adaptation_is_kept_only_where_it_helps(nuisance, kept):
    adaptation = adapt_to(Trips.of(gaussian_windows(1, between=0.08, nuisance=nuisance)))
    assert (adaptation.transform is not None) == kept == (adaptation.after > adaptation.before)


def test_an_adaptation_tells_nothing_of_where_any_driver_lies():
    windows = gaussian_windows(1, nuisance=0.8)
    moved = vectors(windows) + 3 * (windows["driver"] == "driver 000").to_numpy()[:, None]
    one, other = (adapt_to(Trips.of(each)).transform for each in (windows, windows.with_columns(vector_column(moved))))
    np.testing.assert_allclose(one, other, atol=1e-3)


def test_an_adaptation_to_other_weights_is_not_applied():
    assert Adaptation(matrix=np.eye(64).tolist(), encoder="other").transform is None


def halves_of(windows):
    return pair_halves(*(windows.filter(recording=run).with_columns(recording=pl.lit("")) for run in "01"))


def test_with_no_named_driver_the_halves_are_adapted_to():
    halves = halves_of(gaussian_windows(2, drivers=300, trips=2, nuisance=0.8, windows=2))
    adaptation = adapt(WINDOWS.to_frame(), halves)
    assert adaptation.held_out == "vehicles"
    assert adaptation.after > adaptation.before + 0.05
    assert adapt(WINDOWS.to_frame(), halves.head(20)) == Adaptation()


def test_halves_that_share_nothing_are_recognised_by_chance_even_when_adapted():
    halves = halves_of(gaussian_windows(2, drivers=300, trips=2, between=0, nuisance=0.8, windows=2))
    pairs = Halves.of(halves).rivals()
    assert Halves.of(halves).recognition(pairs, adapted=True).mean() == pytest.approx(0.5, abs=0.05)
    assert recognise_halves(halves, pairs).mean() == pytest.approx(0.5, abs=0.05)


def test_accuracy_rises_with_seconds_seen_while_context_stays_at_chance():
    table, confusion = validate_identification(gaussian_windows(3, between=0.07), SETTINGS)
    assert table["seconds"].to_list() == [30, 60, 90, 150]
    assert table["accuracy"][-1] > table["accuracy"][0] + 0.1
    assert (table["low"] > table["chance"]).all()
    assert table["context_accuracy"].mean() == pytest.approx(1 / 8, abs=0.06)
    np.testing.assert_allclose(confusion.group_by("driver").agg(pl.col("share").sum())["share"], 1)
    assert validation_rows(table)["measure"][:3].to_list() == [
        f"identification_30s{end}" for end in ("", "_chance", "_context_only")
    ]


def test_what_only_a_trip_shares_does_not_pass_for_a_driver():
    table, _ = validate_identification(gaussian_windows(4, drivers=20, between=0, nuisance=2), SETTINGS)
    assert table["accuracy"].max() < 0.15


def test_without_a_second_trip_there_is_nothing_to_validate():
    assert all(table.is_empty() for table in validate_identification(gaussian_windows(0, trips=1), SETTINGS))


def test_the_interval_widens_where_drivers_differ():
    def interval(named_as):
        return accuracy(pl.DataFrame({"driver": list("aaaabbbb"), "named_as": list(named_as), "weight": 1.0}))

    assert interval("aabbaabb") == pytest.approx((0.5, 0.215, 0.785), abs=0.001)  # Wilson's, for 4 of 8
    assert interval("aaaaaaaa")[1] < 0.1

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.errors import TooLittleDataError
from fingerprint_dag.fingerprints.adaptation import Adaptation, Halves, adapt, adapt_to, pair_halves, recognise_halves
from fingerprint_dag.fingerprints.identification import MATCHES, KnownDrivers, identify
from fingerprint_dag.fingerprints.known import KnownTrips
from fingerprint_dag.fingerprints.matching import Matcher
from fingerprint_dag.fingerprints.tables import WINDOWS, vector_column, vectors
from fingerprint_dag.fingerprints.trips import Trips
from fingerprint_dag.fingerprints.validation import accuracy, examine, validation_rows, verification
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.fingerprints.trips import as_known, gaussian_windows, recording, trip

SETTINGS = Settings()
KNOWN = ["ada", "bob", "cyd"]


def knowing(*recordings):
    return KnownDrivers.of(KnownTrips.of(recordings, SETTINGS))


def trips_of(windows):
    return Trips.of(windows, "fingerprint")


def held_out(windows):
    return examine(as_known(windows), adapted=True)[0]


@pytest.fixture(scope="module")
def driven():
    trips = [trip(name, seed, speed=10 + 3 * seed) for name in KNOWN for seed in range(3)]
    return recording(*trips, drivers=sorted(KNOWN * 3))


@pytest.fixture(scope="module")
def known(driven):
    return knowing(driven)


def test_known_drivers_are_named_and_a_stranger_is_not(known):
    found = identify([recording(*(trip(name, 9) for name in [*KNOWN, "dee"]), trip("ada", 9, 5))], known, SETTINGS)
    assert found.schema == MATCHES
    assert found["driver"].to_list() == [*KNOWN, None, None]
    assert found["best_match"].is_null().to_list() == [False] * 4 + [True]
    assert "Too little driving" in found["note"][4]


def test_a_trip_with_no_gap_is_compared_on_speed_alone(known):
    found = identify([recording(trip("ada", 9).drop("gap"))], known, SETTINGS)
    assert found.select("signals", "best_match").row(0) == ("speed alone", "ada")


def test_a_slow_log_is_compared_with_fast_ones_at_its_own_rate(known):
    found = identify([recording(*(trip(name, 9).gather_every(10) for name in KNOWN))], known, SETTINGS)
    assert found.select("driver", "rate_hz").rows() == [(name, 1) for name in KNOWN]


def another(*trips, drivers):
    found = recording(*trips, drivers=drivers)
    return replace(found, info=found.info.model_copy(update={"name": "another"}))


def test_a_driver_known_only_at_a_slow_rate_is_compared_too(driven):
    known = knowing(driven, another(trip("dee", 0).gather_every(10), drivers=["dee"]))
    found = identify([recording(trip("dee", 9))], known, SETTINGS)
    assert found.select("best_match", "rate_hz", "note").row(0) == ("dee", 1, None)


def test_a_true_name_is_believed_a_false_one_is_flagged_and_an_unknown_one_is_not_judged(known):
    trips = trip("ada", 9), trip("bob", 9), trip("dee", 9), trip("ada", 9)
    found = identify([recording(*trips, drivers=["ada", "ada", "ada", "eve"])], known, SETTINGS)
    assert found["claimed_driver"].to_list() == ["ada", "ada", "ada", "eve"]
    assert (found["claimed_probability"] > 0.5).to_list() == [True, False, False, None]
    assert found["doubtful"].to_list() == [False, True, True, None]
    assert found["note"].is_null().to_list() == [True, True, True, False]


def test_a_name_is_given_only_where_it_is_more_likely_than_not():
    twins = knowing(recording(*(trip("ada", seed) for seed in range(12)), drivers=list("abcd") * 3))
    found = identify([recording(trip("ada", 20))], twins, Settings(stranger_share=0.01)).row(0, named=True)
    assert max(found["none_probability"], found["match_probability"]) < 0.5
    assert found["driver"] is None


def test_trips_without_the_usual_signals_are_checked_on_their_own(driven):
    blind = another(trip("ada", 5).drop("gap"), trip("dee", 5).drop("gap"), drivers=["ada", "dee"])
    claims = examine(KnownTrips.of([driven, blind], SETTINGS), adapted=True)[0].claims
    assert claims["signals"].to_list() == ["gap"] * 9 + ["speed alone", None]
    assert claims["best_match"].to_list() == [*sorted(KNOWN * 3), "ada", None]


def test_one_driver_without_a_gap_does_not_cost_the_others_theirs(driven):
    known = knowing(driven, another(trip("cyd", 0).drop("gap"), drivers=["lead"]))
    found = identify([recording(trip("bob", 9))], known, SETTINGS).row(0, named=True)
    assert (found["signals"], found["driver"]) == ("gap", "bob")
    assert "Not compared with lead" in found["note"]


def test_one_known_trip_is_enough_and_the_answer_says_that_it_is_rough():
    found = identify(
        [recording(trip("ada", 9), trip("dee", 9))], knowing(recording(trip("ada", 1), drivers=["ada"])), SETTINGS
    )
    assert found["none_probability"][0] < found["none_probability"][1]
    assert found["driver"].to_list() == [None, None]
    assert "rough" in found["note"][0]


def test_no_known_driver_and_too_little_driving_are_said(known):
    with pytest.raises(TooLittleDataError, match="No driver is known"):
        identify([recording(trip("ada", 0, 20))], knowing(recording(trip("ada", 0, 20))), SETTINGS)
    with pytest.raises(TooLittleDataError, match=r"too little driving.* 6 s"):
        identify([recording(trip("ada", 0, 6))], known, SETTINGS)


@pytest.mark.parametrize("between", [0.05, 0.09])
def test_probabilities_are_calibrated_on_new_trips_and_strangers(between):
    windows = gaussian_windows(0, drivers=40, trips=20, between=between)
    is_known, is_old = pl.col("driver") < "driver 024", pl.col("recording").cast(int) < 6
    matcher = Matcher.fit(trips_of(windows.filter(is_known, is_old)), adapted=True)
    new = trips_of(windows.filter(~is_old)).stretches(90)
    chances = matcher.probabilities(matcher.gallery.likeness(new.rows, new.seconds), stranger_share=0.4)
    right = chances.argmax(axis=1) == np.minimum(new.driver, 24)
    named = chances[:, :-1].argmax(axis=1) == new.driver
    assert 0.3 < right.mean() < 0.95
    assert chances[:, :-1].max(axis=1).mean() == pytest.approx(named.mean(), abs=0.07)
    assert chances[:, -1].mean() == pytest.approx(0.4, abs=0.07)


def test_claims_are_calibrated_and_honest_trips_are_flagged_at_the_chosen_rate():
    windows = gaussian_windows(0, drivers=100, trips=16, between=0.07)
    matcher = Matcher.fit(trips_of(windows.filter(pl.col("day") < 7, pl.col("driver") < "driver 050")), adapted=True)
    new = trips_of(windows.filter(pl.col("day") >= 7))
    likeness, is_known = matcher.gallery.likeness(new.rows, new.seconds), new.driver < 50
    (true, p_values), (false, _) = (matcher.claims(likeness, (new.driver + shift) % 50) for shift in (0, 1))
    for rate in (0.05, 0.2):
        assert 0.4 * rate < (p_values[is_known] <= rate).mean() < 1.2 * rate  # calibration knew a day less
    # At even odds, the probabilities of true and of false claims are 1/2 on average.
    true, false = (np.mean(1 / (1 + np.exp(-each))) for each in (true[is_known], false))
    assert true > 0.65
    assert true + false == pytest.approx(1, abs=0.08)


def test_a_run_finds_the_trips_whose_names_were_swapped():
    swapped = pl.col("vehicle_id").replace({"driver 000": "driver 001", "driver 001": "driver 000"})
    windows = gaussian_windows(0, drivers=10, trips=7).with_columns(
        driver=pl.when(day=3).then(swapped).otherwise("driver")
    )
    worst = held_out(windows).claims.sort("claim_p_value").head(3).filter(pl.col("claim_p_value") <= 0.05)
    assert {("3", "driver 001", "driver 000"), ("3", "driver 000", "driver 001")} <= {
        *worst.select("recording", "claimed_driver", "best_match").rows()
    }


def test_whole_days_are_held_out_so_that_what_a_day_shares_does_not_pass_for_a_driver():
    days = gaussian_windows(5, drivers=12, trips=3, between=0, nuisance=0.3)
    windows = days.with_columns(recording=pl.format("{} {}", "recording", pl.int_range(pl.len()) % 12 // 4))
    by_day, by_trip = (
        held_out(each).identification for each in (windows, windows.with_columns(day=pl.lit(None, pl.Int64)))
    )
    assert (by_day["held_out"][0], by_trip["held_out"][0]) == ("days", "recordings")
    assert by_day["auc"][-1] < 0.65 < by_trip["auc"][-1]


def test_a_driver_with_one_day_is_checked_against_their_other_trips():
    windows = gaussian_windows(0).with_columns(day=pl.when(driver="driver 000").then(0).otherwise("day"))
    table, _, claims = held_out(windows)
    assert (table["drivers"][0], claims["log_odds"].count()) == (7, 32)


def test_a_driver_who_is_hardly_known_is_neither_confirmed_nor_denied():
    windows = gaussian_windows(0, drivers=12, trips=7)
    hardly = pl.col("driver") == "driver 000"
    known = windows.filter(~hardly | (pl.int_range(pl.len()) == 0))
    matcher, new = Matcher.fit(trips_of(known), adapted=True), trips_of(windows.filter(hardly, pl.col("day") > 0))
    log_odds, _ = matcher.claims(matcher.gallery.likeness(new.rows, new.seconds), new.driver)
    assert np.abs(log_odds).max() < 1.5


def test_the_auc_and_the_equal_error_rate_of_two_normal_distributions():
    scores = np.random.default_rng(0).normal(size=(20_000, 4))
    named = pl.DataFrame({"driver": np.arange(20_000), "true": scores[:, 0] + 2, "false": scores[:, 1:]})
    auc, equal_error_rate = verification(named.with_columns(weight=1.0))
    assert (auc.value, equal_error_rate) == pytest.approx((0.9214, 0.1587), abs=0.005)  # Φ(√2) and Φ(-1)


@pytest.mark.parametrize(("nuisance", "kept"), [(0.8, True), (0.0, False)])
def test_adaptation_is_kept_only_where_it_helps(nuisance, kept):
    adaptation = adapt_to(trips_of(gaussian_windows(1, between=0.08, nuisance=nuisance)))
    assert (adaptation.transform is not None) == kept == (adaptation.after > adaptation.before)


def test_an_adaptation_tells_nothing_of_where_any_driver_lies():
    windows = gaussian_windows(1, nuisance=0.8)
    moved = vectors(windows) + 3 * (windows["driver"] == "driver 000").to_numpy()[:, None]
    one, other = (adapt_to(trips_of(each)).transform for each in (windows, windows.with_columns(vector_column(moved))))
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
    pairs = Halves.of(halves).impostors()
    assert Halves.of(halves).recognition(pairs, adapted=True).mean() == pytest.approx(0.5, abs=0.05)
    assert recognise_halves(halves, pairs).mean() == pytest.approx(0.5, abs=0.05)


def test_accuracy_rises_with_seconds_seen_while_context_stays_at_chance():
    table, confusion, _ = held_out(gaussian_windows(3, trips=12, between=0.07))
    assert table["seconds"].to_list() == [30, 60, 90, 150]
    assert table["accuracy"][-1] > table["accuracy"][0] + 0.1
    assert table["auc"][-1] > table["auc"][0] + 0.05
    assert table["context_auc"].mean() == pytest.approx(0.5, abs=0.06)
    assert (table["low"] > table["chance"]).all()
    assert table["context_accuracy"].mean() == pytest.approx(1 / 8, abs=0.06)
    np.testing.assert_allclose(confusion.group_by("driver").agg(pl.col("share").sum())["share"], 1)
    assert validation_rows(table)["measure"][:3].to_list() == [
        f"identification_30s{end}" for end in ("", "_chance", "_context_only")
    ]


def test_what_only_a_trip_shares_does_not_pass_for_a_driver():
    table = held_out(gaussian_windows(4, drivers=20, between=0, nuisance=2)).identification
    assert table["accuracy"].max() < 0.15


def test_without_a_second_trip_there_is_nothing_to_validate():
    assert all(table.is_empty() for table in held_out(gaussian_windows(0, trips=1))[:2])


def test_the_interval_widens_where_drivers_differ():
    def interval(named_as):
        return accuracy(pl.DataFrame({"driver": list("aaaabbbb"), "named_as": list(named_as), "weight": 1.0}))

    assert interval("aabbaabb") == pytest.approx((0.5, 0.215, 0.785), abs=0.001)  # Wilson's, for 4 of 8
    assert interval("aaaaaaaa")[1] < 0.1

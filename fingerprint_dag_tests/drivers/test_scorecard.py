"""People's rates, the scorecard and the built-in fleet."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks.fleet import UNTUNED_SEEDS, against_truth, agreement, month_of_truth
from benchmarks.peers import trip_loop
from fingerprint_dag.drivers.people import with_event_rates
from fingerprint_dag.sources.sample.fleet import Fleet
from fingerprint_dag.stats.rates import shrunk_rates
from fingerprint_dag_tests.homes import fingerprint, quick_home, table


def people_of(*trips):
    """From trips of (driver, km, hard brakings)."""
    drivers = pl.DataFrame(trips, ["driver", "distance_km", "count"], orient="row")
    drivers = drivers.with_columns(hard_braking_per_km=pl.col("count") / pl.col("distance_km"))
    people = with_event_rates(drivers.select("driver").unique(), drivers, ["driver"], 0.9)
    return people.select(pl.all().name.replace("hard_braking_", "")).rows_by_key("driver", named=True, unique=True)


def test_five_kilometres_cannot_top_the_ranking():
    people = people_of(
        ("a", 5, 2), *((name, 500, count) for name, count in zip("bcdef", (10, 20, 30, 50, 90), strict=True))
    )
    assert max(people, key=lambda name: people[name]["per_km"]) == "f"
    assert people["f"]["per_km"] == pytest.approx(90 / 500, rel=0.05)


def test_a_rate_rests_on_the_trips_that_could_show_the_event():
    people = people_of(("a", 100, 10), ("a", 900, None), ("b", 50, None))
    assert (people["a"]["events"], people["a"]["per_km"]) == (10, pytest.approx(0.1))
    assert set(people["b"].values()) == {None}


def test_with_no_event_at_all_the_interval_is_garwoods():
    expected = {"events": 0, "per_km": 0, "per_km_low": 0, "per_km_high": stats.chi2.ppf(0.95, 2) / 2 / 40}
    assert people_of(("a", 40, 0))["a"] == pytest.approx(expected)


@pytest.mark.parametrize(("people", "trips", "between_trips"), [(1, 10, 0), (4, 5, 0), (40, 2, 0), (40, 20, 0.7)])
def test_the_intervals_hold_nine_true_rates_in_ten(people, trips, between_trips):
    random, group, held = np.random.default_rng(0), np.arange(people).repeat(trips), []
    for _ in range(2000 // people):
        true, km = random.lognormal(-2.3, 0.8, people), random.lognormal(2.5, 0.7, len(group))
        moods = random.lognormal(-(between_trips**2) / 2, between_trips, len(group))
        rates = shrunk_rates(random.poisson(true[group] * km * moods), km, group, 0.9)
        held.append((rates.low <= true) & (true <= rates.high))
    assert 0.85 <= np.mean(held) <= 0.95


def test_a_seed_gives_the_same_fleet_again(tmp_path):
    for name, seed in ("a", 0), ("b", 0), ("c", 1):
        Fleet(2, 3, 2, seed=seed).write(tmp_path / name)
    a, b, c = ([file.read_bytes() for file in sorted((tmp_path / name).iterdir())] for name in "abc")
    assert a == b != c


def test_a_small_fleet_gets_its_scorecard_its_reasons_and_a_comparison_of_weeks(tmp_path):
    home = quick_home(tmp_path / "home", "models = []\n")
    Fleet(drivers=5, trips=25, minutes=5, weeks=2, seed=4).write(home.landing)
    fingerprint(home, "run", "--until", "scorecard", "--until", "drivers", "--until", "events", "--until", "people")
    card, people, events = (table(home, name) for name in ("scorecard", "people", "events"))
    assert set(card["period"]) == {date(2025, 3, 3), date(2025, 3, 10)}
    totals = card.group_by("driver", maintain_order=True).agg(pl.col("trips", "distance_km", "speeding_events").sum())
    assert totals["trips", "speeding_events"].equals(people["trips", "speeding_events"])
    assert totals["speeding_events"].sum() == events.filter(kind="speeding").height > 0
    truth = pl.read_csv(home.landing / "truth.csv")
    assert totals["distance_km"].to_list() == pytest.approx(truth["distance_km"].to_list(), rel=0.005)

    trip_loop.main(home.landing, tmp_path)
    agreement(home.root, tmp_path)
    pl.read_parquet(found := tmp_path / "events.parquet").remove(kind="hard_cornering").write_parquet(found)
    with pytest.raises(ValueError, match="does not give our values"):
        agreement(home.root, tmp_path)

    said = " ".join(fingerprint(home, "explain", "Driver_03").split())
    score = people.row(2, named=True)["aggressiveness_score"]
    assert said.startswith(f"Driver driver_03 (simulated data). The score The score is {score:.0f} of 100")
    assert all(words in said for words in ("Raises it", "By week", "Worst moments"))
    assert "is a person" in fingerprint(home, "explain", "driver_03", "--report", tmp_path / "a.html", status=2)
    assert "2025-03-10 over 2025-03-03" in fingerprint(home, "compare", "--by", "period", "--pair", "driver")

    fingerprint(home, "run", "--until", "scorecard", "--set", "scorecard_period=month")
    assert table(home, "scorecard")["period"].to_list() == [date(2025, 3, 1)] * 5


@pytest.mark.acceptance
def test_a_fleets_rates_and_reasons_are_the_planted_ones():
    rates, reasons = against_truth(month_of_truth(UNTUNED_SEEDS[0]))
    assert rates["pearson"].min() >= 0.9
    assert reasons.height > 31
    assert reasons["habit_in_that_direction"].min() > 0

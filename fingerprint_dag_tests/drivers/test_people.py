import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr

from fingerprint_dag.drivers.people import people_table
from fingerprint_dag.drivers.reference.factor import Factor
from fingerprint_dag.drivers.reference.peers import Peers
from fingerprint_dag.drivers.reference.scope import Scope
from fingerprint_dag.drivers.reference.scores import Reference, trait_columns
from fingerprint_dag.drivers.reference.trait_model import Estimate
from fingerprint_dag.fingerprints.tables import FINGERPRINTS, VECTOR, vector_column

SCORES = ["aggressiveness_score", "score_low", "score_high"]
TRAIT = "close_following"
PEERS = Peers(
    scope=Scope(speeds=(0, 30)),
    factor=Factor(loadings={TRAIT: 0.8}, weights={TRAIT: 1}, error_correlations={TRAIT: {TRAIT: 1}}),
)
ONE_TRAIT = Reference(vehicles=100, interval=0.9, peers={"traffic": PEERS, "own motion": PEERS})


def trips(driver, measured, certainty=0.5):
    """Rows of the drivers table, from each trip's trait before shrinkage."""
    trait = Estimate(certainty * np.array(measured, float), np.full(len(measured), certainty))
    scores = ONE_TRAIT.percentiles(PEERS.aggressiveness({TRAIT: trait}, len(measured)))
    return pl.DataFrame([pl.Series("driver", driver, pl.String), *scores]).with_columns(
        *trait_columns({TRAIT: trait}, len(measured)),
        score_basis=pl.lit("traffic"),
        score_signals=pl.lit("speed, gap"),
        unscored_reason=pl.lit(None, pl.String),
        duration_s=60.0,
        distance_km=1.0,
        following_s=50.0,
    )


def test_two_trips_pool_as_two_measurements_of_one_trait():
    (person,) = people_table(trips(["ann", "ann"], [1, 2]), None, ONE_TRAIT).to_dicts()
    assert person["aggressiveness_score"] == pytest.approx(100 * ndtr(0.8 * 1.5 * 2 / 3))
    assert (person["trips"], person["duration_s"], person[TRAIT]) == (2, 120, pytest.approx(1.5 * 2 / 3))
    assert person[f"{TRAIT}_spread"] == pytest.approx(np.std([0.5, 1], ddof=1))
    assert person["lane_changing"] is None


def test_one_trip_keeps_its_score_and_more_narrow_the_interval():
    table = trips(["a"] + ["b"] * 3 + ["c"] * 9, [0] * 13)
    people = people_table(table, None, ONE_TRAIT)
    assert people.select(SCORES).row(0) == pytest.approx(table.select(SCORES).row(0))
    assert people["score_spread"].to_list() == [None, 0, 0]
    assert (np.diff(people["score_high"] - people["score_low"]) < -3).all()


@pytest.mark.parametrize("count", [1, 4, 20])
def test_the_interval_holds_nine_people_in_ten_also_where_days_differ(count):
    random = np.random.default_rng(0)
    truth = random.normal(size=2000)
    habit = 0.8 * truth + 0.6 * random.normal(size=2000)
    measured = np.repeat(habit, count) + random.normal(0, 1 if count == 1 else 2, 2000 * count)
    people = people_table(trips(np.repeat([f"{n:04}" for n in range(2000)], count), measured), None, ONE_TRAIT)
    planted = pl.Series(100 * ndtr(truth))
    assert planted.is_between(people["score_low"], people["score_high"]).mean() == pytest.approx(0.9, abs=0.025)


def test_unscored_trips_add_nothing_and_unnamed_vehicles_are_nobody():
    unscored = trips(["ann", "bob"], [0, 0]).with_columns(
        pl.when(False).then(pl.col(*SCORES, TRAIT, "score_basis", "score_signals")), unscored_reason=pl.lit("too brief")
    )
    scored = trips(["ann", None], [1, 3])
    ann, bob = people_table(pl.concat([unscored, scored]), None, ONE_TRAIT).to_dicts()
    assert (ann["trips"], ann["scored_trips"], ann["unscored_reason"]) == (2, 1, None)
    assert (ann["aggressiveness_score"], ann[TRAIT]) == pytest.approx(scored.select(SCORES[0], TRAIT).row(0))
    assert (bob["aggressiveness_score"], bob["unscored_reason"]) == (None, "too brief")


def test_a_person_is_pooled_on_the_basis_with_most_of_their_time_and_the_row_says_which():
    logs = trips(["ann"] * 3, [2, 2, 2]).with_columns(
        score_basis=pl.lit("own motion"), score_signals=pl.Series(["speed, turning", "speed", "speed, speed limit"])
    )
    (ann,) = people_table(pl.concat([trips(["ann"] * 2, [-3, -3]), logs]), None, ONE_TRAIT).to_dicts()
    assert (ann["score_basis"], ann["score_signals"]) == ("own motion", "speed, speed limit, turning")
    assert (ann["trips"], ann["scored_trips"], ann[TRAIT]) == (5, 3, pytest.approx(2 * 3 / 4))


def test_with_nobody_named_the_table_is_empty_and_has_its_columns(drivers, reference):
    none = FINGERPRINTS.to_frame()
    empty = people_table(drivers, none, reference)
    assert empty.is_empty()
    assert empty.schema == people_table(drivers.with_columns(driver="vehicle_id"), none, reference).schema


def test_a_persons_fingerprint_is_that_of_their_own_trips():
    keys = pl.DataFrame({"site": "s", "recording": ["a", "b", "a"], "vehicle_id": ["1", "1", "2"]})
    vectors = np.outer([1, 5, 9], np.ones(VECTOR.size))
    fingerprints = keys.with_columns(vector_column(vectors), seconds=pl.Series([30.0, 10, 20])).reverse()
    people = people_table(keys.hstack(trips(["ann", "ann", "bob"], [0, 0, 0])), fingerprints, ONE_TRAIT)
    assert people["fingerprint"].arr.first().to_list() == [2, 9]

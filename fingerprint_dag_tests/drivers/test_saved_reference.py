"""A saved reference outlives releases and traits, and names nobody."""

import json
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.drivers.explain import explain_score
from fingerprint_dag.drivers.reference import migration
from fingerprint_dag.drivers.reference.scores import FILE, Reference, fit_reference
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.released import unpack

SCORE = "aggressiveness_score"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return unpack("format_1", tmp_path_factory.mktemp("released"))


def saved_with(reference, folder, old, new):
    reference.save(folder)
    (folder / FILE).write_text((folder / FILE).read_text().replace(f'"{old}"', f'"{new}"'))
    return Reference.load(folder)


def test_a_saved_reference_gives_the_same_table(reference, observations, tmp_path):
    reference.save(tmp_path)
    assert_frame_equal(Reference.load(tmp_path).score(observations), reference.score(observations), check_exact=True)


def test_with_one_trait_gone_and_another_new_the_rest_still_score(reference, observations, drivers, tmp_path):
    scored = saved_with(reference, tmp_path, "lane_changing", "weaving").score(observations)
    assert scored["lane_changing"].count() == 0
    assert scored["close_following"].equals(drivers["close_following"])
    assert 0.95 < pl.select(pl.corr(scored[SCORE], drivers[SCORE])).item() < 1


def test_a_renamed_condition_of_format_1_keeps_its_curve(released):
    before = json.loads((released / "model" / FILE).read_text())["models"]["close_following"]["expectation"]["curves"]
    after = Reference.load(released / "model").peers["traffic"].models["close_following"].expectation.curves
    (knots,) = (curve["knots"] for curve in before if curve["condition"] == "constrained_speed")
    assert [curve.knots for curve in after if curve.condition == "leader_speed"] == [knots]


def test_no_name_of_a_person_file_or_folder_is_saved(observations):
    named = replace(
        observations,
        info=observations.info.model_copy(update={"site": "alice", "name": "alice_1", "own_road": "alice_1"}),
        vehicles=observations.vehicles.with_columns(
            vehicle_id=pl.lit("alice"), driver=pl.lit("alice"), file=pl.lit("alice.csv")
        ),
        samples=observations.samples.filter(pl.col("vehicle") < 40),
    )
    reference = fit_reference([named], Settings())
    assert reference.roads
    assert "alice" not in reference.model_dump_json()


def test_format_1_still_finds_planted_drivers_in_the_traffic_that_it_knows(released, observations, truth):
    reference = Reference.load(released / "model")
    scored = reference.describe(observations).join(truth, on="vehicle_id").drop_nulls(SCORE)
    assert scored.height > 200
    assert scored["traffic_speed_mps"].min() > 6
    assert scored["lane_offset"].count() == scored.height
    assert pl.select(pl.corr(scored[SCORE], scored["aggressiveness"], method="spearman")).item() > 0.6
    assert scored[SCORE].mean() == pytest.approx(50, abs=12)


def test_format_1_explains_its_own_rows_by_its_own_weights(released):
    (folder,) = released.glob("home/pieces/reference-*/reference")
    reference, events = Reference.load(folder), pl.read_parquet(released / "expected" / "events.parquet")
    assert reference.weights == dict.fromkeys(TRAIT_NAMES, 0) | json.loads((folder / FILE).read_text())["weights"]
    for row in pl.read_parquet(released / "expected" / "drivers.parquet").iter_rows(named=True):
        assert 50 + sum(reference.contributions(row).values()) == pytest.approx(row[SCORE])
        assert explain_score(row, events, reference)[0].startswith(f"The score is {row[SCORE]:.0f} of 100")


@pytest.mark.parametrize(("knots", "streets"), [([0, 4, 6, 8, 10, 12, 14, 18], False), ([0, 2, 6, 9, 12, 15], True)])
def test_format_1_knows_stopping_traffic_only_if_it_saw_much_of_it(knots, streets, released):
    saved = json.loads((released / "model" / FILE).read_text())
    saved["models"]["close_following"]["expectation"]["curves"][1]["knots"] = knots
    assert migration.upgraded(saved)["peers"]["traffic"]["scope"]["interrupted_flow"] is streets

"""Who gets no score, and why."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.drivers.explain import explain_score
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.scope import Unscored
from fingerprint_dag.drivers.reference.scores import fit_reference
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.drivers.scenes import pair, scene, seconds, studying

SETTINGS = Settings()
WITHHELD = ["aggressiveness_score", "score_low", "score_high", "style"]


def waiting(wait_s):
    """Positions of a car that drives, stands and drives on."""
    return np.cumsum(np.r_[np.linspace(12, 0, 150), np.zeros(wait_s * 10), np.linspace(0, 12, 150)]) / 10


@pytest.mark.parametrize(
    ("positions", "reason"),
    [
        (12 * seconds(0.4), Unscored.BRIEF),
        (0 * seconds(60), Unscored.BRIEF),
        (38 * seconds(40), Unscored.SPEEDS),
        (waiting(30), Unscored.STOPS),
    ],
    ids=["a glimpse", "parked", "too fast", "a red light"],
)
def test_what_the_model_cannot_judge_has_a_reason_and_no_score_style_or_trait(positions, reason, reference):
    observations = observe(pair(positions, 10), SETTINGS)
    row = reference.describe(observations).row(0, named=True)
    assert row["unscored_reason"] == reason
    assert {row[name] for name in [*WITHHELD, *TRAIT_NAMES]} == {None}
    assert explain_score(row, observations.events, reference)[0] == f"There is no score: {reason}."


def test_a_short_halt_in_a_queue_is_scored(reference):
    assert reference.score(observe(pair(waiting(2), 10), SETTINGS))["unscored_reason"][0] is None


def test_a_model_of_stopping_traffic_scores_it():
    queue = {f"car {n}": {"position_m": waiting(30) + 7 * n + n**2 / 4} for n in range(14)}
    observations = observe(scene(queue), SETTINGS)
    assert fit_reference([observations], SETTINGS).score(observations)["aggressiveness_score"].count() >= 13


def test_a_lone_car_on_an_unknown_road_has_nobody_to_be_compared_with(reference):
    observations = observe(scene({"car": {"position_m": 12 * seconds(8)}}), SETTINGS)
    assert reference.score(observations)["unscored_reason"].to_list() == [Unscored.NO_EVIDENCE]


def test_one_who_speeds_on_a_known_road_is_scored_and_high(reference, observations, drivers):
    fastest = observations.vehicles["traffic_speed_mps"].arg_max()
    speeding = observations.samples.with_columns(pl.col("speed_mps") + 12 * (pl.col("vehicle") == fastest))
    row = reference.score(replace(observations, samples=speeding)).row(fastest, named=True)
    assert row["relative_speed"] > 1
    assert row["aggressiveness_score"] > drivers["aggressiveness_score"][fastest]


def test_a_dozen_drivers_get_scores_but_no_styles_and_fewer_get_neither(sample, drivers):
    dozen, five = (
        observe(studying(sample, pl.col("vehicle_id").is_in(drivers["vehicle_id"][20 : 20 + n].implode())), SETTINGS)
        for n in (12, 5)
    )
    described = fit_reference([dozen], SETTINGS).describe(dozen)
    assert (described["aggressiveness_score"].count(), described["style"].count()) == (12, 0)
    for too_few in ([five], []):
        described = fit_reference(too_few, SETTINGS).describe(five)
        assert described["aggressiveness_score"].count() == 0
        assert set(described["unscored_reason"]) == {Unscored.FEW_DRIVERS}


def test_a_car_park_is_no_population():
    parked = observe(scene({f"car {n}": {"position_m": 0 * seconds(20) + 8 * n} for n in range(15)}), SETTINGS)
    assert set(fit_reference([parked], SETTINGS).score(parked)["unscored_reason"]) == {Unscored.FEW_DRIVERS}


@pytest.mark.parametrize("name", ["portal_export_head.csv", "lankershim_saved_by_excel.csv"])
def test_a_freeway_model_scores_nobody_on_real_signalised_streets(name, reference_data, us101_reference):
    for recording, _ in load_recordings([reference_data / "ngsim" / name], SETTINGS):
        assert us101_reference.score(observe(recording, SETTINGS))["aggressiveness_score"].count() == 0


def test_never_changing_lane_is_never_more_than_others_do(reference_data, us101_reference):
    ((recording, _),) = load_recordings([reference_data / "ngsim/i80_reconstructed_metres.parquet"], SETTINGS)
    keepers = us101_reference.describe(observe(recording, SETTINGS)).filter(lane_change_per_km=0)
    assert keepers["lane_changing"].count() > 100
    assert keepers["lane_changing"].max() <= 0


def test_acceleration_alone_is_no_ground_for_a_score(reference, observations):
    """With no gaps, neighbours or common road, one who speeds would pass for anybody else."""
    reference = reference.model_copy(update={"roads": {}})
    unseen = pl.when(False).then(pl.col("gap_m", "closing_mps", "traffic_speed_mps"))
    scored = reference.score(replace(observations, samples=observations.samples.with_columns(unseen)))
    assert scored["acceleration_intensity"].count() > 30
    assert scored["aggressiveness_score"].count() == 0


def test_fast_short_tracks_are_scored_against_each_other_and_not_against_a_jam(reference_data, us101_reference):
    folder = reference_data.parent / "cases" / "highd_fast"
    ((recording, _),) = load_recordings([folder], SETTINGS)
    observations = observe(recording, SETTINGS)
    truth = pl.read_csv(folder / "truth.csv", schema_overrides={"vehicle_id": pl.String})
    own = fit_reference([observations], SETTINGS).score(observations).join(truth, on="vehicle_id")
    assert own["aggressiveness_score"].count() == 193
    assert own.select(pl.corr("aggressiveness_score", "aggressiveness", method="spearman")).item() >= 0.7
    assert us101_reference.score(observations)["unscored_reason"].eq_missing(Unscored.SPEEDS.value).mean() > 0.8

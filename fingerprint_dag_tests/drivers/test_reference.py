import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.population import Reference, fit_reference
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.drivers.reference.weights import shared_noise
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.drivers.scenes import pair, seconds, studying, without

SETTINGS = Settings()
VEHICLE = pl.col("vehicle_id")


def test_every_studied_vehicle_has_a_score_inside_its_interval(sample, drivers):
    assert (
        drivers["vehicle_id"].to_list()
        == sample.frames.filter("studied")["vehicle_id"].unique(maintain_order=True).to_list()
    )
    ordered = drivers.select(pl.lit(0), "score_low", "aggressiveness_score", "score_high", top=100).to_numpy()
    assert (np.diff(ordered) >= 0).all()
    assert drivers["aggressiveness_score"].median() == pytest.approx(50, abs=6)
    assert not drivers.select(pl.any_horizontal(pl.col(pl.Float64).is_nan().any())).item()


def test_a_drivers_row_does_not_depend_on_who_else_is_scored(sample, reference, drivers):
    chosen = VEHICLE.eq(drivers["vehicle_id"][40])
    assert_frame_equal(reference.describe(observe(studying(sample, chosen), SETTINGS)), drivers.filter(chosen))


def test_a_saved_reference_gives_the_same_table_without_scikit_learn(reference, observations, drivers, tmp_path):
    reference.save(tmp_path)
    assert_frame_equal(Reference.load(tmp_path).describe(observations), drivers, check_exact=True)
    code = "import sys, fingerprint_dag.drivers.profiler; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_fitting_repeats_whatever_the_order_of_recordings(sample):
    parts = [
        observe(
            replace(studying(sample, VEHICLE.cast(int) % 4 == n), info=sample.info.model_copy(update=name)), SETTINGS
        )
        for n, name in enumerate([{"name": "early"}, {"name": "late"}])
    ]
    assert fit_reference(parts, SETTINGS) == fit_reference(parts[::-1], SETTINGS)


def follower(reference, duration, speed, gap):
    return reference.score(observe(pair(speed * seconds(duration), gap), SETTINGS)).row(0, named=True)


def test_thin_evidence_is_shrunk_towards_the_middle_with_a_wider_interval(reference):
    brief, long = (follower(reference, duration, 12, 5) for duration in (3, 60))
    assert 0 < brief["close_following"] < long["close_following"] / 2
    assert abs(brief["aggressiveness_score"] - 50) < abs(long["aggressiveness_score"] - 50)
    assert brief["score_high"] - brief["score_low"] > long["score_high"] - long["score_low"]


def test_the_same_gap_is_close_at_speed_and_distant_in_a_queue(reference):
    assert follower(reference, 40, 15, 10)["close_following"] > 0.5
    assert follower(reference, 40, 2, 10)["close_following"] < -0.5


def swinging(period_s, duration=60):
    """Behind a steady leader, a follower whose speed swings by 1 m/s either way."""
    t = seconds(duration)
    ahead = period_s / (2 * np.pi) * np.sin(2 * np.pi * t / period_s)
    return observe(pair(12 * t + ahead, 20 - ahead), SETTINGS)


def test_unsteady_speed_is_the_drivers_own_swings_and_neither_jitter_nor_waves(reference):
    jitter, own, wave = (reference.score(swinging(period))["unsteady_speed"][0] for period in (2.5, 7, 40))
    assert own > 0.5
    assert max(jitter, wave) < 0


def test_a_swing_is_no_evidence_across_tracks_or_where_it_was_forced(reference):
    assert reference.score(swinging(7, duration=9))["unsteady_speed"].count() == 0
    observations = swinging(7)
    forced = replace(observations, samples=observations.samples.with_columns(provoked=pl.col("frame") % 50 == 0))
    assert reference.score(forced)["unsteady_speed"].count() == 0


def test_unsteady_speed_counts_only_where_it_repeats(reference, us101):
    real = fit_reference([observe(us101, SETTINGS)], SETTINGS)
    assert real.reliabilities["unsteady_speed"] < 0.2 < reference.reliabilities["unsteady_speed"]
    assert real.weights["unsteady_speed"] == 0 < reference.weights["unsteady_speed"]


def test_a_lead_on_the_traffic_counts_for_more_near_free_flow(reference, observations):
    def lead(extra_mps):
        return reference.score(
            replace(
                observations,
                samples=observations.samples.with_columns(speed_mps=pl.col("traffic_speed_mps") + extra_mps),
            )
        )["relative_speed"]

    gains = (lead(1) - lead(0))[observations.vehicles["traffic_speed_mps"].arg_sort()].drop_nulls()
    assert gains.tail(20).mean() > 2 * gains.head(20).mean() > 0


def test_traits_that_err_together_widen_the_interval(reference, observations, drivers):
    one, other = np.random.default_rng(0).normal(size=(2, 4000, 2))
    weights = {"a": 0.5, "b": 0.5}
    assert shared_noise({"a": (None, one), "b": (None, one)}, weights) == pytest.approx(2)
    assert shared_noise({"a": (None, one), "b": (None, other)}, weights) == pytest.approx(1, abs=0.05)
    independent = reference.model_copy(update={"noise_factor": 1}).score(observations)
    assert (drivers["score_high"] > independent["score_high"]).all()


def test_speeds_that_the_reference_never_saw_are_no_evidence(reference):
    row = follower(reference, 40, 38, 10)
    assert row["aggressiveness_score"] is None
    assert row["style"] is row["close_following"] is None


def test_the_most_reliable_trait_weighs_most_and_descriptive_ones_nothing(reference):
    reliabilities = {name: value for name, value in reference.reliabilities.items() if value}
    assert max(reference.weights, key=reference.weights.get) == max(reliabilities, key=reliabilities.get)
    assert sum(reference.weights.values()) == pytest.approx(1)
    assert reference.weights["lane_offset"] == 0


def test_drivers_are_compared_with_others_on_their_own_road(sample):
    roomy = sample.frames.with_columns(pl.col("spacing_m") * 1.3)
    roads = [sample, Recording(sample.info.model_copy(update={"site": "roomy"}), roomy)]
    parts = [observe(studying(road, VEHICLE.cast(int) % 8 == 0), SETTINGS) for road in roads]
    pooled = fit_reference(parts, SETTINGS)
    assert [pooled.score(part)["close_following"].mean() for part in parts] == pytest.approx([0, 0], abs=0.1)


def test_lines_are_found_without_lane_numbers(reference):
    (lines,) = reference.roads.values()
    assert_allclose(lines, 3.66 * (np.arange(5) + 0.5), atol=0.25)


def test_positions_alone_still_give_a_score(sample):
    bare = without(sample, *set(sample.frames.columns) - {"vehicle_id", "frame", "track", "studied", "position_m"})
    observations = observe(studying(bare, VEHICLE.cast(int) % 8 == 0), SETTINGS)
    described = fit_reference([observations], SETTINGS).describe(observations)
    assert described["aggressiveness_score"].std() > 0
    assert described["close_following"].count() == described["idm_time_gap_s"].count() == 0


def test_a_dozen_drivers_get_scores_but_no_styles_and_fewer_get_neither(sample, drivers):
    dozen, five = (
        observe(studying(sample, VEHICLE.is_in(drivers["vehicle_id"][:n].implode())), SETTINGS) for n in (12, 5)
    )
    described = fit_reference([dozen], SETTINGS).describe(dozen)
    assert (described["aggressiveness_score"].count(), described["style"].count()) == (12, 0)
    for too_few in ([five], []):
        described = fit_reference(too_few, SETTINGS).describe(five)
        assert described["aggressiveness_score"].count() == 0
        assert set(described["unscored_reason"]) == {"too few drivers to compare with"}


def test_parked_cars_are_not_scored(sample):
    parked = Recording(sample.info, without(sample, "spacing_m").frames.head(20_000).with_columns(position_m=0.0))
    observations = observe(parked, SETTINGS)
    assert fit_reference([observations], SETTINGS).score(observations)["aggressiveness_score"].count() == 0


@pytest.mark.parametrize(
    "name", ["ngsim/portal_export_head.csv", "ngsim/i80_reconstructed_metres.parquet", "sumo/rich_10hz.csv"]
)
def test_other_sources_are_profiled_against_themselves_and_against_another_road(name, reference_data, reference):
    observations = [observe(one, SETTINGS) for one, _ in load_recordings([reference_data / name], SETTINGS)]
    for population in (reference, fit_reference(observations, SETTINGS)):
        described = pl.concat(population.describe(one) for one in observations)
        assert described["aggressiveness_score"].count() + described["unscored_reason"].count() == described.height
        assert np.abs(described.select(TRAIT_NAMES).fill_null(0).to_numpy()).max() < 8
        assert described["idm_gap_error_m"].median() < 5


def test_a_long_wait_close_behind_another_car_is_little_evidence(reference):
    [waiting] = (
        reference.describe(observe(pair(0 * seconds(60), 0.5), SETTINGS)).filter(vehicle_id="follower").to_dicts()
    )
    assert waiting["score_low"] < 50 < waiting["score_high"]


@pytest.mark.parametrize("column", ["position_m", "lateral_m", "spacing_m", "lane", "length_m"])
def test_a_few_blank_cells_barely_move_other_drivers(column, sample, drivers):
    blank = pl.int_range(pl.len()) % 50_000 == 25_000
    observations = observe(replace(sample, frames=sample.frames.with_columns(pl.when(~blank).then(column))), SETTINGS)
    others = ~VEHICLE.is_in(sample.frames.filter(blank)["vehicle_id"].implode())
    before, after = (
        table.filter(others) for table in (drivers, fit_reference([observations], SETTINGS).describe(observations))
    )
    assert_allclose(after["aggressiveness_score"], before["aggressiveness_score"], atol=1)
    assert_allclose(after["idm_gap_error_m"].mean(), before["idm_gap_error_m"].mean(), rtol=0.01)

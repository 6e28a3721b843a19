import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.special import ndtr

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.scores import fit_reference
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.drivers.scenes import pair, scene, seconds, studying, without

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
    brief, long = (follower(reference, duration, 12, 5) for duration in (6, 60))
    assert 0 < brief["close_following"] < 0.8 * long["close_following"]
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


@pytest.fixture(scope="module")
def any_noise(reference):
    """The reference, made to compare the acceleration of noise-free scenes too."""
    peers = reference.peers["traffic"]
    peers = peers.model_copy(update={"scope": peers.scope.model_copy(update={"jitters": None})})
    return reference.model_copy(update={"peers": {"traffic": peers}})


def test_smooth_data_is_not_taken_for_gentle_driving_beside_noisy_data(reference, any_noise):
    compared, withheld = (one.score(swinging(40)).row(0, named=True) for one in (any_noise, reference))
    assert compared["unsteady_speed"] < -1
    assert withheld["unsteady_speed"] is withheld["acceleration_intensity"] is None
    assert withheld["close_following"] == compared["close_following"]


def test_unsteady_speed_is_the_drivers_own_swings_and_neither_jitter_nor_waves(any_noise):
    jitter, own, wave = (any_noise.score(swinging(period))["unsteady_speed"][0] for period in (2.5, 7, 40))
    assert own > 0.5
    assert max(jitter, wave) < 0


def test_a_swing_is_no_evidence_across_tracks_or_where_it_was_forced(any_noise):
    assert any_noise.score(swinging(7, duration=9))["unsteady_speed"].count() == 0
    observations = swinging(7)
    forced = replace(observations, samples=observations.samples.with_columns(provoked=pl.col("frame") % 50 == 0))
    assert any_noise.score(forced)["unsteady_speed"].count() == 0


def test_drivers_are_compared_with_others_on_their_own_road(sample):
    roomy = sample.frames.with_columns(pl.col("spacing_m") * 1.3)
    roads = [sample, Recording(sample.info.model_copy(update={"site": "roomy"}), roomy)]
    parts = [observe(studying(road, VEHICLE.cast(int) % 8 == 0), SETTINGS) for road in roads]
    pooled = fit_reference(parts, SETTINGS)
    assert [pooled.score(part)["close_following"].mean() for part in parts] == pytest.approx([0, 0], abs=0.1)


def test_lines_are_found_without_lane_numbers(reference):
    (road,) = reference.roads.values()
    assert_allclose(road.lines, 3.66 * (np.arange(5) + 0.5), atol=0.25)


def test_positions_alone_still_give_a_score(sample):
    bare = without(
        sample, *set(sample.frames.columns) - {"vehicle_id", "frame", "track", "studied", "direction", "position_m"}
    )
    observations = observe(studying(bare, VEHICLE.cast(int) % 8 == 0), SETTINGS)
    described = fit_reference([observations], SETTINGS).describe(observations)
    assert described["aggressiveness_score"].std() > 0
    assert described["close_following"].count() == described["idm_time_gap_s"].count() == 0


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


def test_a_few_blank_cells_barely_move_other_drivers(sample, drivers):
    row, columns = pl.int_range(pl.len()) % 50_000, ["position_m", "lateral_m", "spacing_m", "lane", "length_m"]
    blank = row.is_in([5000 * place for place in range(1, 6)])
    frames = sample.frames.with_columns(pl.when(row != 5000 * n).then(name) for n, name in enumerate(columns, 1))
    observations = observe(replace(sample, frames=frames), SETTINGS)
    others = ~VEHICLE.is_in(sample.frames.filter(blank)["vehicle_id"].implode())
    before, after = (
        table.filter(others) for table in (drivers, fit_reference([observations], SETTINGS).describe(observations))
    )
    assert_allclose(after["aggressiveness_score"], before["aggressiveness_score"], atol=1)
    assert_allclose(after["idm_gap_error_m"].mean(), before["idm_gap_error_m"].mean(), rtol=0.01)


def test_scoring_needs_no_scikit_learn():
    code = "import sys, fingerprint_dag.drivers.reference.scores; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_close_following_weighs_most_and_descriptive_traits_nothing(reference):
    assert max(reference.weights, key=reference.weights.get) == "close_following"
    assert sum(reference.weights.values()) == pytest.approx(1)
    assert reference.weights["lane_offset"] == 0


def test_the_interval_holds_nine_planted_drivers_in_ten(drivers, truth):
    planted = drivers.join(truth, on="vehicle_id")
    percentile = pl.Series(100 * ndtr(planted["aggressiveness"].to_numpy()))
    assert 0.85 < percentile.is_between(planted["score_low"], planted["score_high"]).mean() < 0.95


@pytest.mark.parametrize("usual_mps", [9, 33])
@pytest.mark.parametrize("complete", [True, False])
def test_lone_cars_are_ranked_by_the_speed_that_they_choose(usual_mps, complete):
    random = np.random.default_rng(0)
    speeds = usual_mps * random.lognormal(0, 0.12, 40)
    cars = {
        f"car {n}": {"frame": np.arange(300) + 400 * n, "position_m": speed * seconds(30) + random.normal(0, 0.1, 300)}
        for n, speed in enumerate(speeds)
    }
    observations = observe(scene(cars, complete_traffic=complete), SETTINGS)
    scores = fit_reference([observations], SETTINGS).score(observations)["aggressiveness_score"]
    assert pl.select(pl.corr(scores, pl.Series(speeds), method="spearman")).item() > 0.9


def test_renaming_and_reordering_vehicles_changes_no_score(sample, drivers):
    frames = (
        sample.frames.with_columns(pl.col("vehicle_id", "leader_id").str.reverse())
        .sort("vehicle_id", "frame")
        .with_columns(pl.col("track").rle_id())
    )
    observations = observe(Recording(sample.info, frames), SETTINGS)
    renamed = fit_reference([observations], SETTINGS).score(observations).with_columns(VEHICLE.str.reverse())
    columns = ["vehicle_id", "aggressiveness_score", "style"]
    assert_frame_equal(renamed.select(columns), drivers.select(columns), check_row_order=False, abs_tol=0.01)


def test_three_wild_seconds_that_cleaning_missed_move_nobody_else(observations, drivers):
    wild = ((pl.col("vehicle") == 100) & pl.int_range(pl.len()).over("vehicle").is_between(30, 35)).cast(pl.Float32)
    samples = observations.samples.with_columns(
        pl.col("speed_mps", "accel_mps2", "lateral_m", "position_m") + 3000 * wild
    )
    spoilt = fit_reference([replace(observations, samples=samples)], SETTINGS).score(observations)
    moves = (spoilt["aggressiveness_score"] - drivers["aggressiveness_score"]).abs().scatter(100, 0)
    assert moves.max() < 2
    assert spoilt["lane_offset"].count() == drivers["lane_offset"].count()


def test_an_attribute_named_style_stands_beside_ours(reference):
    observations = swinging(7)
    own = replace(observations, vehicles=observations.vehicles.with_columns(style=pl.lit("sporty")))
    assert reference.describe(own)["style_attribute"].to_list() == ["sporty"] * 2

from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.scores import fit_reference
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.drivers.validation.halves import impostor_pairs, split_tracks
from fingerprint_dag.drivers.validation.validate import correlation, halve, mean, validate
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.stats.clusters import person_codes
from fingerprint_dag.stats.halves import recognition
from fingerprint_dag_tests.drivers.scenes import pair, seconds

SETTINGS = Settings()


def figures_of(recording, reference=None, truth=None):
    observations, segments = observe(recording, SETTINGS), measure(recording, SETTINGS).segments
    reference = reference or fit_reference([observations], SETTINGS)
    labels, drivers = LabelRule.fit(segments, SETTINGS).table(segments), reference.describe(observations)
    table = validate(lambda index, rows: recording, [observations], reference, drivers, labels, truth, SETTINGS)
    return table.rows_by_key("measure", named=True, unique=True)


@pytest.fixture(scope="module")
def real(us101, us101_reference, truth):
    return figures_of(us101, us101_reference, truth)


def test_only_vehicles_whose_traffic_was_seen_test_the_adjustment(real):
    assert real["traffic_correlation"]["vehicles"] < 200 < real["split_half"]["vehicles"]


def test_snapshot_of_the_figures_on_us101(real):
    """What was last measured, and no requirement. A change that moves one says so here and in docs/drivers.md."""
    snapshot = {"split_half": 0.70, "split_half_leader_changed": 0.58, "reidentification": 0.76}
    assert {name: real[name]["value"] for name in snapshot} == pytest.approx(snapshot, abs=0.02)


def test_on_us101_a_driver_is_known_again_by_more_than_their_context(real):
    assert real["reidentification"]["low"] > real["reidentification_context_only"]["high"] + 0.1


def test_on_us101_a_drivers_own_idm_beats_the_pooled_one_on_held_out_time(real):
    assert real["idm_own_error_m"]["value"] < 0.9 * real["idm_pooled_error_m"]["value"]


def test_planted_values_are_never_matched_to_real_vehicles(real):
    assert real["planted_correlation"]["value"] is None


def test_the_score_finds_planted_aggressiveness_better_than_the_label(sample, reference, truth):
    figures = figures_of(sample, reference, truth)
    assert figures["planted_correlation"]["value"] > 0.7
    assert figures["planted_correlation"]["low"] > figures["label_planted_correlation"]["high"]


@pytest.mark.parametrize("duration", [10, 40])
def test_too_little_data_gives_nulls_with_reasons(duration, reference):
    figures = figures_of(pair(10 * seconds(duration), 20), reference)
    assert len(figures) == 12 + len(TRAIT_NAMES)
    assert all(figure["value"] is None and "needs" in figure["note"].lower() for figure in figures.values())


@pytest.mark.parametrize("half", [0, 1])
def test_nothing_in_one_half_reaches_the_other(half):
    t = seconds(40)
    recording = pair(10 * t + np.sin(t), 20 + np.cos(t))
    other = (pl.col("frame") >= 200) != bool(half)
    disturbed = recording.frames.with_columns(
        pl.col("position_m", "spacing_m") + (other & (pl.col("vehicle_id") == "follower")) * pl.col("frame").sin()
    )
    plain, changed = (
        observe(split_tracks(Recording(recording.info, frames), ["follower"])[half], SETTINGS).samples
        for frames in (recording.frames, disturbed)
    )
    assert plain.height == 40
    assert_frame_equal(plain.drop("density_per_km"), changed.drop("density_per_km"))


def test_impostors_share_the_speed_the_time_and_a_known_lane():
    halves = pl.DataFrame(
        {
            "mean_speed_mps": [10.0, 10.9, 11.1, 10, 10, 10, 10],
            "first_frame": [0, 590, 0, -610, 0, 0, 0],
            "lane": [1, 1, 1, 1, 2, None, 1],
            "recording": ["a"] * 6 + ["b"],
        }
    ).with_columns(site=pl.lit("test"), direction=1)
    pairs = impostor_pairs(halves)
    assert sorted(pairs[pairs[:, 0] == 0, 1]) == [1, 5]


def test_a_tie_counts_as_half_a_recognition():
    second = np.array([[1.0], [2.0], [-1.0], [0.5]])
    shares = recognition(np.zeros((4, 1)), second, np.array([[0, 1], [0, 2], [0, 3], [3, 0]]))
    assert np.array_equal(shares, [0.5, np.nan, np.nan, 1], equal_nan=True)


def test_every_recording_with_long_tracks_gives_its_share(reference, monkeypatch):
    monkeypatch.setattr("fingerprint_dag.drivers.validation.validate.MOST_HALVED_VEHICLES", 4)
    scenes = [pair(10 * seconds(duration), 20) for duration in (10, 40, 40, 40, 40)]
    recordings = [Recording(one.info.model_copy(update={"name": str(n)}), one.frames) for n, one in enumerate(scenes)]
    load = Mock(side_effect=lambda index, rows: recordings[index])
    first, _ = halve(load, [observe(one, SETTINGS) for one in recordings], reference, SETTINGS)
    assert sorted(call.args[0] for call in load.call_args_list) == [1, 2, 3, 4]
    assert first.height == 4


def test_short_tracks_late_in_a_recording_give_no_halves(reference):
    short = pair(10 * seconds(10), 20)
    late = Recording(short.info, short.frames.with_columns(pl.col("frame") + 1000))
    first, second = halve(
        lambda index, rows: Recording(late.info, late.frames.filter(rows)),
        [observe(late, SETTINGS)],
        reference,
        SETTINGS,
    )
    assert first.height == second.height == 0


def test_repeating_a_persons_trips_does_not_narrow_an_interval():
    one, other = np.random.default_rng(0).uniform(size=(2, 20))
    once = pl.DataFrame({"driver": [f"person {n}" for n in range(20)], "one": one, "other": one + other})

    def ends(trips):
        person = person_codes(trips)
        both = mean("", trips["one"], person, ""), correlation("", trips["one"], trips["other"], person, "")
        return [end for figure in both for end in figure[2:4]]

    repeated = pl.concat([once] * 5)
    assert ends(repeated) == pytest.approx(ends(once))
    assert ends(repeated.with_columns(driver=pl.lit(None, pl.String)))[0] > ends(once)[0]
    assert ends(repeated.with_columns(driver=pl.lit("one person"))) == [None] * 4

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.behaviour.features import FEATURE_NAMES
from fingerprint_dag.behaviour.measure import measure, window_rows
from fingerprint_dag.models.dataset import labels_of
from fingerprint_dag.models.folds import everything
from fingerprint_dag.models.loading import fit_models, load_classifier
from fingerprint_dag.models.metrics import scores
from fingerprint_dag.models.names import MODELS
from fingerprint_dag.schema import Recording
from fingerprint_dag_tests.models.traffic import QUICK, changed, silent, traffic, without

ELSEWHERE = {
    "like the training set": lambda: traffic(100, seed=1),
    "at night": lambda: traffic(100, seed=1, clock_s=82_000.0),
    "with no clock": lambda: traffic(100, seed=1, clock_s=None),
    "with no leader": lambda: without(traffic(100, seed=1), "spacing_m", "time_headway_s"),
    "at a low rate": lambda: replace(low := traffic(100, seed=1), info=low.info.model_copy(update={"rate_hz": 2})),
    "with few columns": lambda: without(traffic(100, seed=1), "lane_change", "lateral_m", "length_m", "width_m"),
}


@pytest.mark.parametrize("case", ELSEWHERE)
def test_the_transformer_agrees_with_the_rule_on_unseen_vehicles(trained, case):
    features = measure(ELSEWHERE[case](), QUICK)
    found = scores(labels_of(features.segments, trained.rule), trained.probabilities(features))
    assert found["f1"] > 0.95
    assert found["calibration_error"] < 0.04


def test_a_call_gets_better_with_every_second_seen(trained, unseen):
    labels, inputs = labels_of(unseen.segments, trained.rule), trained.inputs(unseen)
    calls = [np.full(len(labels), labels.mean()), *(trained.predict(inputs, unseen.segments, n) for n in (2, 6, 9, 12))]
    assert (np.diff([scores(labels, call)["log_loss"] for call in calls]) < 0).all()


def test_a_profile_rests_on_segments_or_else_on_an_early_call(trained):
    features = measure(traffic(5, frames=[460, 300, 299, 50, 49], seed=3), QUICK)
    inputs, by_segment = trained.inputs(features), trained.probabilities(features)
    starts = features.windows.with_row_index("first_window").filter(place=0)
    early = [trained.predict(inputs, starts[row], windows)[0] for row, windows in ((2, 11), (3, 2))]
    profile = trained.profile(features)
    assert profile["vehicle_id"].to_list() == list("01234")
    assert profile["seconds_observed"].to_list() == [45, 30, 27.5, 5, 2.5]
    assert profile["aggressive_probability"].to_list() == pytest.approx(
        [by_segment[:4].mean(), by_segment[4], *early, None]
    )


def test_a_broken_track_counts_only_the_seconds_that_were_used(trained):
    tracks = traffic(5, frames=[350, 100, 300, 100, 150])
    frames = tracks.frames.with_columns(
        vehicle_id=pl.when(pl.col("track") < 3).then(pl.lit("a")).otherwise(pl.lit("b"))
    )
    profile = trained.profile(measure(Recording(tracks.info, frames), QUICK))
    assert profile.select("vehicle_id", "seconds_observed").rows() == [("a", 65), ("b", 15)]


def test_a_profile_does_not_depend_on_the_other_vehicles(trained):
    recording = traffic(30, frames=[450, 120, 200] * 10, seed=4)
    together = trained.profile(measure(recording, QUICK))
    alone = pl.concat(
        trained.profile(measure(Recording(recording.info, frames), QUICK))
        for frames in recording.frames.partition_by("vehicle_id")
    )
    np.testing.assert_allclose(alone["aggressive_probability"], together["aggressive_probability"], rtol=0, atol=1e-9)


def test_a_recording_with_no_sub_window_gives_empty_answers(trained, unseen):
    features = measure(traffic(2, frames=10), QUICK)
    assert trained.profile(features).equals(trained.profile(unseen).clear())
    assert trained.probabilities(features).shape == (0,)
    assert trained.attribute(features, []).shape == (0, 12, 27)


def test_removing_the_top_attributed_inputs_moves_the_output_more_than_removing_random_ones(trained, unseen):
    rows = np.flatnonzero(trained.probabilities(unseen) > 0.9)[::8][:12]
    shares = trained.attribute(unseen, rows).reshape(len(rows), -1)
    inputs = trained.inputs(unseen)[window_rows(unseen.segments[rows], 12)]
    segments = pl.DataFrame({"first_window": 12 * np.arange(len(rows))})

    def fall(places):
        removed = np.zeros(shares.shape, bool)
        np.put_along_axis(removed, places, True, axis=1)
        left = np.where(removed.reshape(inputs.shape), trained.network.centre.float().numpy(), inputs)
        return (
            trained.predict(inputs.reshape(-1, 27), segments) - trained.predict(left.reshape(-1, 27), segments)
        ).mean()

    random = np.random.default_rng(0)
    # Also against random ones among the features of the rule, which are the only hard rivals.
    of_the_rule = np.flatnonzero(np.tile(np.isin(FEATURE_NAMES, list(trained.rule.pooled)), 12))
    rivals = [random.permuted(np.tile(pool, (len(rows), 1)), axis=1)[:, :8] for pool in (np.arange(324), of_the_rule)]
    assert fall(np.argsort(-shares)[:, :8]) > max(map(fall, rivals)) + 0.3


@pytest.mark.parametrize(("name", "recipe"), [*((name, "default") for name in MODELS), ("transformer", "paper")])
def test_a_saved_model_gives_the_same_probabilities_and_holds_no_pickle(dataset, tmp_path, name, recipe):
    settings = changed(recipe=recipe, fill_missing_headway=True)
    (model,) = fit_models(name, dataset, [everything(dataset, settings)], settings, silent)
    features = measure(without(traffic(10, seed=2), "spacing_m"), settings)
    model.save(tmp_path)
    loaded = load_classifier(tmp_path)
    assert loaded.rule == model.rule
    np.testing.assert_array_equal(loaded.probabilities(features), model.probabilities(features))
    assert {path.suffix for path in tmp_path.iterdir()} <= {".json", ".safetensors", ".skops"}


def test_loading_a_network_imports_no_scikit_learn_and_training_needs_no_polars(trained, tmp_path):
    trained.save(tmp_path)
    code = """
import sys, pathlib, fingerprint_dag.models.networks.training
assert not {"polars", "pydantic"} & set(sys.modules)
from fingerprint_dag.models.loading import load_classifier
load_classifier(pathlib.Path(sys.argv[1]))
assert "sklearn" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == 0

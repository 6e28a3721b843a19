"""The figures in docs/models.md that rest on real data."""

import numpy as np
import pytest

from benchmarks.accuracy import early_baselines, load_dataset, load_features, transferred
from fingerprint_dag.models.evaluation import held_out_predictions, scores_of, train_model
from fingerprint_dag.models.folds import Split, cross_validation
from fingerprint_dag.models.loading import fit_models
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.models.traffic import silent


@pytest.fixture(scope="module")
def us101(us101_files):
    return load_dataset(us101_files, Settings())


@pytest.fixture(scope="module")
def transformers(us101):
    return [train_model("transformer", us101, Settings(seed=seed), silent) for seed in range(3)]


def test_the_default_transformer_learns_the_rule_on_real_cars_that_it_has_not_seen(us101):
    split = Split.of("0", us101, us101.segments["vehicle"].to_numpy() % 2 == 0, Settings())
    fitted = fit_models("transformer", us101, [split], Settings(), silent)
    assert scores_of(held_out_predictions(us101, [split], fitted))["f1"] >= 0.985  # the paper has 0.97


def pooled(results, column):
    return np.mean([result.metrics[column][-1] for result in results])


@pytest.mark.acceptance
def test_the_transformer_halves_the_papers_error_and_is_not_behind_boosting(us101, transformers):
    boosting = [train_model("boosting", us101, Settings(seed=seed), silent) for seed in range(3)]
    assert pooled(transformers, "f1") >= max(0.993, pooled(boosting, "f1"))
    assert pooled(transformers, "calibration_error") <= 0.02


@pytest.mark.acceptance
def test_it_carries_over_to_i80(transformers, reference_data):
    i80 = load_features([reference_data / "ngsim" / "i80_reconstructed_metres.parquet"], Settings())
    found = transferred(transformers[0].classifier, i80)
    assert found["accuracy"] >= 0.97
    assert found["f1"] >= 0.90


@pytest.mark.acceptance
def test_from_ten_seconds_it_beats_the_calibrated_rule_and_boosting(us101, transformers):
    rivals = early_baselines(us101, cross_validation(us101, Settings()), Settings(), windows=4)
    assert transformers[0].early.filter(seconds=10)["log_loss"].item() < min(rivals.values())

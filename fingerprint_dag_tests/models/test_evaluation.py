import threading
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from fingerprint_dag import threads
from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.errors import UsageError
from fingerprint_dag.models import reproduce as study
from fingerprint_dag.models.dataset import labels_of
from fingerprint_dag.models.evaluation import across_sites, held_out_predictions, scores_of, train_model
from fingerprint_dag.models.folds import Split, cross_validation, everything
from fingerprint_dag.models.loading import fit_models
from fingerprint_dag.models.names import MODELS, NETWORKS
from fingerprint_dag.models.networks.recipe import recipe_of
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.models.traffic import QUICK, changed, dataset_of, driven_by, silent, traffic

TINY = changed(train_steps=2, network_width=8, feed_forward_width=8, device="cpu")


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_tested_under_the_same_folds_and_their_own_thresholds(dataset, name):
    result = train_model(name, dataset, TINY, silent)
    for number, fold in enumerate(cross_validation(dataset, TINY)):
        tested = result.predictions.filter(fold=number)
        assert tested.select("vehicle_id", "start_frame").equals(fold.test.select("vehicle_id", "start_frame"))
        assert (tested["aggressive"].to_numpy() == labels_of(fold.test, fold.rule)).all()
        assert result.metrics["f1"][number] == scores_of(tested)["f1"]
    assert result.metrics["fold"].to_list() == ["0", "1", "all"]
    assert result.metrics["segments"][-1] == dataset.segments.height
    assert result.checks == {"finite_model_input": True, "folds_share_no_vehicle": True}
    assert set(result.curves["fold"]) == ({"0", "1", "final"} if name in NETWORKS else set())
    assert result.early["seconds"].to_list() == ([5, 10, 20, 30] if name in NETWORKS else [])


@pytest.mark.parametrize("name", MODELS)
def test_nothing_of_a_test_vehicle_reaches_its_model(dataset, unseen, name):
    fold = cross_validation(dataset, TINY)[0]
    inputs = dataset.inputs.copy()
    held_out = dataset.stretches.join(fold.test, "vehicle", how="semi")["first_window"].to_numpy()
    inputs[held_out[:, None] + np.arange(12)] += 5
    one, other = (
        fit_models(name, data, [fold], TINY, silent)[0] for data in (dataset, replace(dataset, inputs=inputs))
    )
    np.testing.assert_array_equal(one.probabilities(unseen), other.probabilities(unseen))


@pytest.mark.parametrize(
    ("name", "recipe"), [("transformer", "default"), ("transformer", "paper"), ("lstm", "default")]
)
def test_results_follow_the_seed_and_not_the_number_of_cores(dataset, monkeypatch, name, recipe):
    def probabilities(cores, seed=0):
        monkeypatch.setattr(threads, "cores", lambda: cores)
        torch.set_num_threads(cores)
        settings = changed(recipe=recipe, seed=seed, device="cpu", train_steps=4)
        return held_out_predictions(dataset, folds, fit_models(name, dataset, folds, settings, silent))["probability"]

    folds, before = cross_validation(dataset, QUICK), torch.get_num_threads()
    try:
        one, many, reseeded = probabilities(1), probabilities(4), probabilities(1, seed=1)
    finally:
        torch.set_num_threads(before)
    assert one.equals(many)
    assert not one.equals(reseeded)


@pytest.mark.parametrize("name", MODELS)
def test_an_infinite_input_fails_its_check(dataset, name):
    inputs = dataset.inputs.copy()
    inputs[0, 9] = np.inf
    result = train_model(name, replace(dataset, inputs=inputs), TINY, silent)
    assert not result.checks["finite_model_input"]


@pytest.mark.parametrize(("frames", "seconds"), [(25, [2.5]), (150, [5, 10, 15])])
def test_segments_may_have_another_length(frames, seconds):
    settings = changed(TINY, segment_frames=frames)
    result = train_model("transformer", dataset_of(traffic(12), settings=settings), settings, silent)
    assert result.early["seconds"].to_list() == seconds
    assert result.predictions["probability"].is_between(0, 1).all()


def test_the_papers_recipe_has_its_values_unless_a_setting_says_otherwise():
    recipe = recipe_of("transformer", Settings(recipe="paper"), segments=6400)
    assert (recipe.train_steps, recipe.batch_size, recipe.learning_rate, recipe.dropout) == (5000, 64, 1e-4, 0.2)
    recipe = recipe_of("transformer", Settings(recipe="paper", dropout=0, train_steps=7), segments=6400)
    assert (recipe.train_steps, recipe.dropout) == (7, 0)


def test_an_unknown_model_is_refused(dataset):
    with pytest.raises(UsageError, match="There is no model 'gru'"):
        train_model("gru", dataset, TINY, silent)


def test_losses_reach_the_calling_thread_while_training_and_an_interrupt_ends_it(dataset):
    heard = []

    def interrupt(fold, step, loss):
        heard.append((fold, step, threading.current_thread()))
        raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        train_model("transformer", dataset, changed(TINY, train_steps=20_000, batch_size=1), silent, interrupt)
    assert [point[1:] for point in heard] == [(200, threading.current_thread())]
    assert threading.active_count() == before


@pytest.mark.parametrize("name", ["forest", "transformer"])
def test_an_excluded_feature_has_no_say(name, unseen):
    settings = changed(TINY, exclude_features=["accel_var", "accel_std", "accel_skew", "time_of_day"])
    model = train_model(name, dataset_of(traffic(12), settings=settings), settings, silent).classifier
    other = replace(unseen, moments=unseen.moments.with_columns(pl.col("accel_squares", "first_clock_s") * 2))
    np.testing.assert_array_equal(model.probabilities(other), model.probabilities(unseen))


def test_a_network_follows_each_sites_own_thresholds():
    settings = changed(thresholds_per_site=True, train_steps=300)
    dataset = dataset_of(traffic(80, site="near", headway_s=1.5), traffic(80, seed=1, site="far", headway_s=2.5))
    split = Split.of("0", dataset, dataset.segments["vehicle"].to_numpy() % 3 == 0, settings)
    predictions = held_out_predictions(dataset, [split], fit_models("lstm", dataset, [split], settings, silent))
    assert scores_of(predictions)["f1"] > 0.93


def test_a_site_is_tested_under_the_thresholds_of_the_training_site(dataset):
    sites = dataset_of(traffic(20, site="near", headway_s=0.3), traffic(20, site="far"), traffic(2, site="small"))
    table = across_sites(sites, TINY, silent)
    pairs = [("far", "near"), ("far", "small"), ("near", "far"), ("near", "small")]
    assert table.select("train_site", "test_site").rows() == pairs
    assert table["always_normal_accuracy"][0] == 0 < table["always_normal_accuracy"][2]
    assert across_sites(dataset, TINY, silent).equals(table.clear())


def test_someone_who_drove_at_the_training_site_is_not_tested_at_another():
    near, far = traffic(12, site="near"), traffic(12, seed=1, site="far")
    sites = dataset_of(driven_by(near, [*"abcdefghijkl"]), driven_by(far, [*"abcmnopqrstu"]))
    assert across_sites(sites, TINY, silent)["segments"].to_list() == [9 * 4] * 2


def test_the_reproduction_covers_both_recipes_and_both_splits_on_a_sample(monkeypatch):
    monkeypatch.setattr(study, "SAMPLED_SEGMENTS", 80)
    recording = traffic(30)
    monkeypatch.setattr(study, "PAPER_FOLDS", 1)
    tables = study.reproduce([measure(recording, TINY)], TINY, False, silent)
    comparison = tables["comparison"]
    transformer = comparison.filter(model="transformer", variant="")
    assert set(transformer.select("recipe", "folds", "paper_f1", "segments").rows()) == {
        (recipe, folds, 0.97, segments)
        for recipe, segments in (("paper", 40), ("default", 80))
        for folds in ("shuffled", "by_vehicle")
    }
    assert comparison.filter(variant="single_sub_windows")["segments"].to_list() == [80 * 12] * 2
    assert comparison.select(pl.col("f1").is_between("f1_low", "f1_high").all()).item()
    errors = tables["error_by_distance"].group_by(study.TRIAL, maintain_order=True).agg(pl.sum("errors"))
    wrong = tables["confusion"].filter(model="transformer").select(pl.col("false_positive") + pl.col("false_negative"))
    assert errors["errors"].to_list() == wrong.to_series().to_list()


def test_a_fold_calls_its_tested_lengths_as_if_it_had_all_and_the_final_fit_keeps_all(dataset):
    splits = [everything(dataset, TINY), cross_validation(dataset, TINY)[0]]
    (final, fold), (full_final, full_fold) = (
        fit_models("lstm", dataset, splits, TINY, silent, tested_lengths=lengths) for lengths in ([3, 8], None)
    )
    for model, full, lengths in ((fold, full_fold, (3, 8, 12)), (final, full_final, range(1, 13))):
        for length in lengths:
            found, expected = (each.predict(dataset.inputs, dataset.segments, length) for each in (model, full))
            assert found.std() > 0
            np.testing.assert_array_equal(found, expected)

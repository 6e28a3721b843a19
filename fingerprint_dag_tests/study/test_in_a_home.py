"""Ratings, comparisons and experiments through the command line."""

import json
import os

import dagster as dg
import polars as pl
import pytest
from mlflow import MlflowClient
from polars.testing import assert_frame_equal

from fingerprint_dag import api
from fingerprint_dag.pipeline.automation import next_run
from fingerprint_dag.pipeline.instance import open_instance
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.results import Results
from fingerprint_dag.tracking.database import open_database
from fingerprint_dag_tests.homes import fingerprint, quick_home, table


def pieces(home, asset):
    return {path.name for path in home.pieces.root.glob(f"{asset}-*") if path.is_dir()}


def mlflow_runs(home, query):
    client = MlflowClient(open_database(home))
    return client.search_runs([each.experiment_id for each in client.search_experiments()], query)


def rate(home, names):
    """Vehicles are rated by their score, which every model but the baseline can learn."""
    drivers = table(home, "drivers").drop_nulls("aggressiveness_score")
    high = pl.col("aggressiveness_score") > pl.col("aggressiveness_score").median()
    rated = drivers.select("vehicle_id", rating=high.replace_strict(dict(enumerate(names))))
    (home.root / "ratings.csv").write_text(rated.write_csv() + f"nobody,{names[0]}\n")
    return rated


def test_ratings_are_learnt_logged_and_predicted_and_redo_nothing_else(trained, tmp_path):
    before, rated = Results.published(trained).pieces, rate(trained, ["calm", "wild"])
    with trained.settings_file.open("a") as file:
        file.write('ratings_file = "ratings.csv"\nsettle_s = 0\n')
    assert "are left out: vehicle nobody" in fingerprint(trained, "run")
    after = Results.published(trained).pieces
    assert {name for name in after if after[name] != before[name]} == {
        *("ratings", "rating_agreement", "rating_metrics", "rating_predictions", "saved_model", "champion", "report")
    }
    accuracy = dict(table(trained, "rating_metrics").filter(fold="all").select("model", "accuracy").rows())
    assert accuracy["combined"] > 0.8 > accuracy["majority"]
    (logged,) = mlflow_runs(trained, "attributes.run_name = 'rating_metrics'")
    assert logged.data.metrics["accuracy"] == accuracy["combined"]

    api.load_model(home=trained.root).save(tmp_path / "model")
    scored = api.load_model(tmp_path / "model").score(trained.landing).drivers.join(rated, "vehicle_id")
    assert (scored["predicted_rating"] == scored["rating"]).mean() > 0.8

    os.environ["FINGERPRINT_HOME"] = str(trained.root)
    with open_instance(trained) as instance:
        assert next_run(instance)[0].skip_message == "Nothing has changed."
        rate(trained, ["slow", "quick"])
        assert isinstance(next_run(instance)[0], dg.RunRequest)
    fingerprint(trained, "run", "--until", "rating_predictions")
    assert set(table(trained, "rating_predictions")["predicted"]) == {"slow", "quick"}


def test_compare_writes_the_table_of_the_api_and_a_figure(trained_once, tmp_path):
    out = tmp_path / "lanes.parquet"
    assert "2 less 1" in fingerprint(
        trained_once, "compare", "--by", "main_lane", "--group", 1, "--group", 2, "--out", out
    )
    expected = api.compare(table(trained_once, "drivers").to_pandas(), "main_lane", groups=[1, 2])
    assert_frame_equal(pl.read_parquet(out), expected)
    assert (tmp_path / "lanes.parquet.png").read_bytes().startswith(b"\x89PNG")
    assert "no column 'lane'" in fingerprint(trained_once, "compare", "--by", "lane", status=2)


def test_an_experiment_shares_the_homes_work_and_leaves_its_results_alone(trained, tmp_path):
    manifest, shared = read_manifest(trained), {name: pieces(trained, name) for name in ("trajectories", "segments")}
    median = table(trained, "segment_features")["accel_var"].median()
    vary = [f"--vary=accel_var_threshold={value}" for value in (median, "none", 0)]
    printed = fingerprint(trained, "experiment", "cut", "--set=models=logistic", *vary, "--out", tmp_path / "cut.csv")
    assert "accel_var_threshold=none has the settings of baseline" in printed
    baseline, lower, all_aggressive = pl.read_csv(tmp_path / "cut.csv").iter_rows(named=True)
    assert baseline["f1"] == pytest.approx(table(trained, "metrics").filter(model="logistic", fold="all")["f1"].item())
    assert lower["difference"] == pytest.approx(lower["f1"] - baseline["f1"])
    assert lower["aggressive_share"] > baseline["aggressive_share"]
    assert (all_aggressive["f1"], "both classes" in all_aggressive["note"]) == (None, True)

    assert read_manifest(trained) == manifest
    assert {name: pieces(trained, name) for name in shared} == shared
    assert api.load_model(home=trained.root).name.endswith("version 1")
    (parent,) = mlflow_runs(trained, "attributes.run_name = 'cut'")
    children = mlflow_runs(trained, f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert {run.data.params.get("variant") for run in children} >= {"baseline", lower["variant"]}
    assert json.loads((tmp_path / "cut.csv.json").read_text())["variants"][lower["variant"]] == {
        "accel_var_threshold": median
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["../up", "--vary=folds=3"], "cannot name an experiment"),
        (["a", "--vary=fold=3"], "Did you mean folds"),
        (["a", "--vary=folds=3", "--vary=folds=0"], "Bad setting: folds=0"),
        (["a", "--vary=device=cpu"], "changes no result"),
        (["a", "--vary=models=svm"], "The models are"),
        (["a", *(f"--vary={key}={n}" for key in ("seed", "folds") for n in range(2, 13))], "121 variants"),
    ],
)
def test_a_wrong_experiment_is_refused_before_any_work(tmp_path, arguments, message):
    home = quick_home(tmp_path / "home")
    assert message in fingerprint(home, "experiment", *arguments, status=2)
    assert not home.pieces.root.exists()


@pytest.mark.acceptance
def test_six_variants_of_the_label_and_the_features_parse_and_clean_once(us101_files, tmp_path):
    home = quick_home(tmp_path / "home", 'models = ["logistic"]\n')
    for file in us101_files:
        (home.landing / file.name).write_bytes(file.read_bytes())
    vary = [f"--vary=accel_var_percentile={value}" for value in (70, 75, 90)]
    vary += ["--vary=exclude_features=accel_var,accel_std", "--vary=exclude_features=time_headway_mean"]
    printed = fingerprint(home, "experiment", "six", *vary)
    assert (printed.count("Made trajectories"), printed.count("Made labels")) == (1, 4)
    assert len(pieces(home, "source")) == len(us101_files)
    assert pl.read_parquet(home.root / "experiments" / "six.parquet")["f1"].n_unique() == 7


@pytest.mark.acceptance
def test_the_short_setting_of_real_cruise_control_keeps_a_shorter_time_gap(reference_data, tmp_path):
    home = quick_home(tmp_path / "home", "models = []\n")
    fingerprint(home, "run", reference_data / "openacc", "--until", "drivers")
    fingerprint(home, "compare", "--by", "distance_setting", "--pair", "driver", "--out", tmp_path / "gap.csv")
    assert pl.read_csv(tmp_path / "gap.csv").filter(measure="median_time_gap_s", group="S", baseline="L")["high"][0] < 0


@pytest.mark.acceptance
def test_half_of_the_samples_planted_values_are_learnt_and_shuffled_ones_are_not(tmp_path):
    home = quick_home(tmp_path / "home", 'models = []\nratings_file = "ratings.csv"\n')
    truth = pl.read_csv(api.SAMPLE.with_name("truth.csv")).sample(fraction=0.5, seed=0)

    def overall(rating):
        truth.select("vehicle_id", rating=rating).write_csv(home.root / "ratings.csv")
        fingerprint(home, "run", "--until", "rating_metrics", "--set", "folds=5")
        return table(home, "rating_metrics").filter(fold="all").rows_by_key("model", named=True, unique=True)

    planted = overall(pl.col("aggressiveness") > 0)
    assert planted["combined"]["accuracy"] >= max(planted["score"]["accuracy"], 0.76)
    shuffled = overall(pl.col("aggressiveness").shuffle(0) > 0)["combined"]
    assert shuffled["accuracy_low"] < 0.5 < shuffled["accuracy_high"]

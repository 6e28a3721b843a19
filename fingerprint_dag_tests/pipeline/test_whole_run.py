"""A home that has been run to the end: its tables, MLflow and every way of scoring."""

import errno
import json
import os
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

from fingerprint_dag import api
from fingerprint_dag.engine.assets import classifiers
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.models.names import MODELS
from fingerprint_dag.sources.files import content_digest
from fingerprint_dag.sources.sample import SAMPLE
from fingerprint_dag.store import manifest
from fingerprint_dag.store.results import Results
from fingerprint_dag.store.status import status
from fingerprint_dag.tracking.tracker import Tracker
from fingerprint_dag_tests.homes import fingerprint, quick_home, table, table_names, write_recording


def mlflow_runs(home):
    tracker = Tracker(home, None)
    return tracker.client, {run.info.run_name: run for run in tracker.client.search_runs([tracker.experiment_id])}


def test_every_table_is_exported_with_what_is_needed_to_cite_it(trained_once, tmp_path):
    for name in table_names(trained_once):
        fingerprint(trained_once, "export", name, tmp_path / f"{name}.csv")
        exported = pl.read_csv(tmp_path / f"{name}.csv", infer_schema=False)
        stored = api.table(name, trained_once.root)
        widths = [kind.size if isinstance(kind, pl.Array) else 1 for kind in stored.dtypes]  # a vector is spread out
        assert exported.shape == (stored.height, sum(widths))
    record = json.loads((tmp_path / "labels.csv.json").read_text())
    assert record["inputs"] == [{"file": "first.csv", "xxh128": content_digest(trained_once.landing / "first.csv")}]
    assert (record["settings"]["folds"], len(record["thresholds"]["pooled"])) == (2, 3)


def test_an_exported_model_and_its_scores_name_what_it_was_trained_on(trained_once, tmp_path):
    file, model = trained_once.landing / "first.csv", tmp_path / "model"
    inputs = [{"file": "first.csv", "xxh128": content_digest(file)}]
    fingerprint(trained_once, "export", "model", model)
    assert json.loads((model / "provenance.json").read_text())["inputs"] == inputs
    fingerprint(trained_once, "score", file, "--out", tmp_path / "out.csv", "--model", model)
    assert json.loads((tmp_path / "out.csv.json").read_text())["model_inputs"] == inputs


@pytest.mark.parametrize("command", ["report", "run"])
def test_a_deleted_or_stale_report_is_put_back(trained, command):
    page = trained.report.read_bytes()
    for spoil in (trained.report.unlink, lambda: trained.report.write_bytes(page[:-10])):
        spoil()
        fingerprint(trained, command)
        assert trained.report.read_bytes() == page


def test_the_report_stays_with_the_tables_if_the_manifest_cannot_be_written(trained, monkeypatch):
    def full(file, text):
        raise OSError(errno.ENOSPC, "No space left on device")

    page, latest = trained.report.read_bytes(), manifest.read_manifest(trained).assets["report"]
    trained.pieces.make("newer", lambda folder: {"bytes": (folder / "report.html").write_text("newer")})
    monkeypatch.setattr(manifest, "replace_text", full)
    for pieces in ({"report": []}, {"report": ["newer"]}):
        with pytest.raises(OSError, match="No space"):
            manifest.publish(trained, "report", latest.model_copy(update={"pieces": pieces}), [])
        assert trained.report.read_bytes() == page


def test_an_export_never_replaces_an_input(trained_once):
    assert "never changed" in fingerprint(
        trained_once, "export", "labels", trained_once.landing / "first.csv", status=2
    )


def test_a_model_is_not_exported_to_where_it_would_be_read_as_input(trained):
    assert "is input" in fingerprint(trained, "export", "model", trained.landing / "model", status=2)


def test_the_api_takes_what_a_notebook_gives_it(trained_once, monkeypatch):
    monkeypatch.setenv("HOME", str(trained_once.landing))
    features = api.features("~/first.csv")
    assert_frame_equal(api.labels(features), table(trained_once, "labels"))
    assert_frame_equal(api.features(pl.scan_csv(trained_once.landing / "first.csv")), features)
    assert_frame_equal(api.labels(features.to_pandas()), table(trained_once, "labels"))
    with pytest.raises(api.FingerprintError, match="not segment features"):
        api.labels(features.drop("accel_var"))


def test_each_model_has_a_run_with_its_folds_nested(trained_once):
    client, runs = mlflow_runs(trained_once)
    metrics = table(trained_once, "metrics")
    for name in MODELS:
        run = runs[name]
        assert run.data.metrics["f1"] == metrics.filter(model=name, fold="all")["f1"].item()
        assert run.data.params["data_digest"] == Results.published(trained_once).plan.data_digest
        fold = runs[f"{name} fold 1"].data
        assert (fold.tags["mlflow.parentRunId"], fold.params["folds"]) == (run.info.run_id, "2")
        assert fold.metrics["f1"] == metrics.filter(model=name, fold="1")["f1"].item()
        assert run.data.params["device"] == run.data.tags["device"]
        assert run.data.metrics["system/process_memory_megabytes"] > 0
        assert {"model", "confusion_matrix.png"} <= {file.path for file in client.list_artifacts(run.info.run_id)}
    assert len(client.get_metric_history(runs["transformer"].info.run_id, "loss")) > 1
    assert not list(trained_once.mlflow.rglob("*.html"))  # the report names people, and is large
    [version] = client.search_model_versions()
    assert f"real data (NGSIM). Vehicles: {table(trained_once, 'drivers').height}." in version.description


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_training_runs_on_cuda_and_mlflow_records_it(trained_once):
    assert mlflow_runs(trained_once)[1]["transformer"].data.params["device"].startswith("cuda")


def test_the_table_score_the_api_and_the_pyfunc_agree_in_a_moved_home(trained, tmp_path):
    import mlflow.pyfunc

    file, expected = trained.landing / "first.csv", table(trained, "drivers")
    fingerprint(trained, "score", file, "--out", tmp_path / "champion.parquet")
    fingerprint(trained, "export", "model", tmp_path / "model")
    fingerprint(
        quick_home(tmp_path / "other"),
        "score",
        file,
        "--out",
        tmp_path / "folder.parquet",
        "--model",
        tmp_path / "model",
    )
    source = Tracker(trained, None).client.get_model_version_by_alias("driver-profiler", "champion").source
    assert source.startswith(trained.root.as_uri())
    for scored, name in (
        (pl.read_parquet(tmp_path / "champion.parquet"), file.name),
        (pl.read_parquet(tmp_path / "folder.parquet"), file.name),
        (api.load_model(home=trained.root).profile(pl.read_csv(file)), "table"),
        (pl.from_pandas(mlflow.pyfunc.load_model(source).predict(pd.read_csv(file))), "table"),
    ):
        assert_frame_equal(
            scored, expected.with_columns(file=pl.lit(name)), check_dtypes=False, rel_tol=0, abs_tol=1e-6
        )


def test_a_simulated_model_is_not_used_on_real_files_unasked(trained_once, tmp_path):
    api.load_model(home=trained_once.root).save(tmp_path / "model")
    card = tmp_path / "model" / "profiler.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"simulated": True}))
    arguments = ["score", trained_once.landing, "--out", tmp_path / "out.csv", "--model", tmp_path / "model"]
    assert "simulated" in fingerprint(trained_once, *arguments, status=1)
    fingerprint(trained_once, *arguments, "--set", "pool_simulated=true")


def test_scoring_refuses_a_setting_that_training_fixed_and_a_home_with_no_champion(trained_once, tmp_path):
    with pytest.raises(api.FingerprintError, match="trained with segment_frames=300"):
        api.load_model(home=trained_once.root, segment_frames=100)
    with pytest.raises(api.FingerprintError, match="trained with min_lane_stay_frames=10"):
        api.load_model(home=trained_once.root, min_lane_stay_frames=1)
    assert api.load_model(home=trained_once.root, device="cpu", lanes=[2]).settings.lanes == [2]
    with pytest.raises(api.FingerprintError, match="no champion"):
        api.load_model(home=tmp_path)


def test_several_recordings_are_scored_as_each_would_be_alone(trained_once, tmp_path):
    files = [write_recording(tmp_path / f"{number}.csv", number, 8000) for number in range(4)]
    model = api.load_model(home=trained_once.root)
    alone = pl.concat(map(model.profile, files)).sort("site", "recording", maintain_order=True)
    assert_frame_equal(model.profile(files), alone, check_exact=True)


def test_the_api_pools_simulated_and_real_rows_only_on_request(trained_once):
    with pytest.raises(api.FingerprintError, match="pool_simulated"):
        api.features([SAMPLE, trained_once.landing])
    assert api.features([SAMPLE, trained_once.landing], pool_simulated=True)["site"].n_unique() == 2


def test_the_api_imports_no_dagster(trained_once):
    program = (
        "import sys; from fingerprint_dag import api; api.load_model(home=sys.argv[1]).profile(sys.argv[2]);"
        "sys.exit('dagster' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, trained_once.root, trained_once.landing], check=True)


def test_a_one_off_baseline_setting_retrains_no_network_and_promotes_nothing(trained):
    before = Results.published(trained).pieces
    fingerprint(trained, "run", "--set", "forest_trees=6")
    after = Results.published(trained)
    assert after.pieces["transformer"] == before["transformer"]
    assert after.pieces["forest"] != before["forest"]
    assert (after.plan.one_off, after.piece("champion").facts["champion"]) == (True, "1")


def test_one_off_settings_promote_their_model_once_they_are_the_homes_own(trained):
    assert "version 2, not promoted" in fingerprint(trained, "run", "--set", "score_interval=0.8")
    trained.settings_file.write_text(trained.settings_file.read_text() + "score_interval = 0.8\nmodels = []\n")
    assert "models" in status(trained)["drivers"].text
    trained.settings_file.write_text(trained.settings_file.read_text().replace("models = []", ""))
    assert "version 2, promoted" in fingerprint(trained, "run")


def test_stopping_early_destroys_nothing_and_says_what_is_out_of_date(trained, tmp_path):
    drivers, export = table(trained, "drivers"), ["export", "drivers", tmp_path / "drivers.csv"]
    fingerprint(trained, "run", "--until", "labels")
    assert "out of date" not in fingerprint(trained, *export) + fingerprint(trained, "report")
    assert "out of date" in fingerprint(trained, "run", "--until", "labels", "--set", "accel_var_percentile=60")
    assert "out of date" in fingerprint(trained, *export)
    assert "out of date" in fingerprint(trained, "report")
    assert "out of date" not in fingerprint(trained, "export", "events", tmp_path / "events.csv")
    os.environ["COLUMNS"] = "200"
    lines = {line.split()[0]: line for line in fingerprint(trained, "status").splitlines() if line.strip()}
    assert "current" in lines["labels"]
    assert "accel_var_percentile = 60.0" in lines["labels"]
    assert "out of date" in lines["drivers"]
    assert "labels has been made again" in lines["drivers"]
    record = json.loads((tmp_path / "drivers.csv.json").read_text())
    assert (record["out_of_date"], record["settings"]["accel_var_percentile"]) == (True, 80)
    with pytest.warns(UserWarning, match="out of date"):
        assert api.table("drivers", trained.root).equals(drivers)


def test_the_report_says_when_a_file_has_landed_since(trained):
    write_recording(trained.landing / "second.csv", 1, 2000)
    assert "the inputs have changed" in fingerprint(trained, "report")


def test_explain_speaks_of_one_vehicle(trained_once, tmp_path):
    drivers = table(trained_once, "drivers").join(table(trained_once, "segments"), "vehicle_id", "semi")
    vehicle, score = drivers.select("vehicle_id", "aggressiveness_score").drop_nulls().sort("vehicle_id").row(0)
    output = fingerprint(trained_once, "explain", vehicle, "--report", tmp_path / "driver.html")
    assert f"The score is {score:.0f} of 100" in output
    assert "log odds" in output
    assert (tmp_path / "driver.html").stat().st_size
    assert "No profiled vehicle" in fingerprint(trained_once, "explain", "[bold]nobody", status=1)


def test_profiles_are_published_before_any_classifier_and_outlive_its_failure(trained, monkeypatch):
    def fail(*_):
        assert table(trained, "profiles")["recording"].n_unique() == 2
        raise FingerprintError("no room for a model")

    write_recording(trained.landing / "second.csv", 1, 8000)
    monkeypatch.setattr(classifiers, "train_model", fail)
    assert fingerprint(trained, "run", status=1).endswith("Error: no room for a model\n")
    behind = {name for name, reason in status(trained).items() if reason}
    assert {"transformer", "metrics", "drivers", "report"} <= behind
    assert not {"profiles", "events", "people", "validation", "fingerprints", "labels"} & behind
    assert table(trained, "drivers")["recording"].n_unique() == 1


def test_the_drivers_are_the_profiles_with_the_transformers_verdict(trained_once):
    drivers = table(trained_once, "drivers").drop("aggressive_probability", "seconds_observed")
    assert_frame_equal(drivers, table(trained_once, "profiles"), check_exact=True)

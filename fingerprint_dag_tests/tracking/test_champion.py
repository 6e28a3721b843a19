"""A home whose MLflow store people change by hand."""

import dagster as dg
import pytest

from fingerprint_dag.engine.assets import classifiers
from fingerprint_dag.pipeline.instance import open_instance
from fingerprint_dag.store.results import Results
from fingerprint_dag.tracking import tracker as tracking
from fingerprint_dag.tracking.location import CHAMPION, REGISTERED_MODEL
from fingerprint_dag.tracking.registry import current_champion
from fingerprint_dag_tests.homes import fingerprint


@pytest.fixture
def tracker(trained):
    return tracking.Tracker(trained, None)


def test_a_deleted_alias_is_set_again_and_a_deleted_run_logged_again_without_training(trained, tracker, monkeypatch):
    piece = Results.published(trained).pieces["transformer"][0]
    curve = tracker.client.get_metric_history(deleted := tracker.finished_run(piece), "loss")
    tracker.client.delete_run(deleted)
    tracker.client.delete_registered_model_alias(REGISTERED_MODEL, CHAMPION)
    monkeypatch.setattr(classifiers, "train_model", lambda *_: pytest.fail("it was trained again"))
    assert "promoted" in fingerprint(trained, "run")
    assert str(current_champion(tracker).version) == "1"
    again = tracker.client.get_metric_history(tracker.finished_run(piece), "loss")
    assert [point.value for point in again] == [point.value for point in curve]
    assert "Nothing has changed" in fingerprint(trained, "run")


def test_a_change_to_mlflow_that_removes_nothing_takes_no_run(trained, tracker):
    tracker.client.set_experiment_tag(tracker.experiment_id, "note", "looked at")
    assert "Nothing has changed" in fingerprint(trained, "run")


def test_the_curve_grows_while_a_network_trains_and_the_champion_asset_follows_the_alias(trained, tracker, monkeypatch):
    seen, train_model = [], classifiers.train_model

    def watched(name, dataset, settings, progress, on_loss):
        def after_each_point(*point):
            on_loss(*point)
            [running] = tracker.run_ids({"mlflow.runName": name}, "RUNNING")
            seen.append(len(tracker.client.get_metric_history(running, "loss")))

        return train_model(name, dataset, settings, progress, after_each_point if name == "transformer" else on_loss)

    monkeypatch.setattr(tracking, "FLUSH_EVERY_S", 0)
    monkeypatch.setattr(classifiers, "train_model", watched)
    assert "version 2, promoted" in fingerprint(trained, "run", "--until", "champion", "--set", "device=cpu")
    assert len(set(seen)) > 2

    tracker.client.set_registered_model_alias(REGISTERED_MODEL, CHAMPION, "1")
    assert "champion: 1" in fingerprint(trained, "run", "--until", "champion", "--set", "device=cpu")
    with open_instance(trained) as instance:
        shown = instance.get_latest_materialization_event(dg.AssetKey("champion")).asset_materialization.metadata
        link = instance.get_latest_materialization_event(dg.AssetKey("transformer")).asset_materialization.metadata
    assert shown["champion"].value == "1"
    assert link["MLflow run"].value.endswith("?workflowType=machine_learning")

import shutil

import pytest
from mlflow.entities import ViewType

from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.tracking.history import drop_old_runs
from fingerprint_dag.tracking.location import CHAMPION, REGISTERED_MODEL
from fingerprint_dag.tracking.registry import register
from fingerprint_dag.tracking.tracker import HOME_TAG, Tracker


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    return Tracker(Home(tmp_path_factory.mktemp("store")).create(), None).home


@pytest.fixture
def tracker(empty_store, tmp_path):
    return Tracker(Home(shutil.copytree(empty_store.root, tmp_path / "home 100%?")), None)


PLAN = Plan(version="0", settings=Settings(), home_settings="", one_off=False, sources=[], recordings=[])


def log(tracker, piece):
    with tracker.run("model", piece, PLAN) as run:
        if not run.is_logged():
            run.child("fold", {}).log(metrics={"f1": 1})
    return tracker.finished_run(piece)


def offer(tracker, piece, simulated=False, one_off=False):
    log(tracker, piece)
    return register(tracker, piece, f"Fitted to {piece}.", simulated, one_off)


def test_the_newest_is_champion_and_says_what_it_was_fitted_to(tracker):
    assert [offer(tracker, piece).champion for piece in "abc"] == ["1", "2", "3"]
    assert tracker.client.get_model_version(REGISTERED_MODEL, "2").description == "Fitted to b."


def test_going_back_to_an_earlier_model_adds_no_version_and_is_no_choice_by_hand(tracker):
    assert [offer(tracker, piece).champion for piece in "abbcaad"] == ["1", "2", "2", "3", "1", "1", "4"]
    assert len(tracker.client.search_model_versions()) == 4


def test_one_off_settings_promote_only_a_homes_first_model_until_they_are_its_own(tracker):
    assert offer(tracker, "a", one_off=True).champion == "1"
    assert offer(tracker, "b", one_off=True).champion == "1"
    assert tracker.client.get_model_version(REGISTERED_MODEL, "2").tags["decision"].startswith("not promoted: it was")
    assert offer(tracker, "b").champion == "2"


def test_an_alias_moved_by_hand_stays_until_it_is_moved_to_the_newest(tracker):
    offer(tracker, "a")
    offer(tracker, "b")
    tracker.client.set_registered_model_alias(REGISTERED_MODEL, CHAMPION, "1")
    assert [offer(tracker, piece).champion for piece in "bc"] == ["1", "1"]
    tracker.client.set_registered_model_alias(REGISTERED_MODEL, CHAMPION, "3")
    assert [offer(tracker, "d", one_off=True).champion, offer(tracker, "e").champion] == ["3", "5"]


def test_a_simulated_model_gives_way_to_any_real_one_and_never_returns(tracker):
    offers = [("a", True), ("b", False, True), ("c", True)]
    assert [offer(tracker, *each).champion for each in offers] == ["1", "2", "2"]


def test_no_home_displaces_the_champion_of_another(tracker, tmp_path):
    offer(tracker, "a")
    outcome = offer(Tracker(Home(tmp_path / "other").create(), tracker.uri), "a")
    assert (outcome.version, outcome.champion) == ("2", "1")


def test_old_runs_go_with_their_files_and_versions_unless_they_have_an_alias(tracker, tmp_path):
    (file := tmp_path / "weights").write_text("heavy")
    for number in range(5):
        with tracker.run("model", f"model-{number}", PLAN) as run:
            run.child("fold", {}).log(artifacts=file)
        offer(tracker, f"model-{number}")
    tracker.client.set_registered_model_alias(REGISTERED_MODEL, "published", "1")
    drop_old_runs(tracker, "model", kept=2)
    assert sorted(int(each.version) for each in tracker.client.search_model_versions()) == [1, 4, 5]
    assert len(tracker.client.search_runs([tracker.experiment_id], run_view_type=ViewType.ALL)) == 6
    assert len(list(tracker.home.mlflow.rglob("weights"))) == 3


def test_a_run_is_logged_once_and_again_if_it_is_deleted(tracker):
    first = log(tracker, "a")
    assert first == log(tracker, "a")
    assert sorted(run.info.run_name for run in tracker.client.search_runs([tracker.experiment_id])) == ["fold", "model"]
    tracker.client.delete_run(first)
    assert log(tracker, "a") not in (first, None)


def test_a_run_whose_process_was_killed_is_marked_so(tracker):
    killed = tracker.client.create_run(tracker.experiment_id, tags={HOME_TAG: tracker.home.id}, run_name="model")
    log(tracker, "a")
    assert tracker.client.get_run(killed.info.run_id).info.status == "KILLED"


@pytest.mark.parametrize(("error", "status"), [(ValueError, "FAILED"), (KeyboardInterrupt, "KILLED")])
def test_a_fit_that_fails_or_is_cancelled_shows_as_such_with_its_curve(tracker, error, status):
    def fit():
        with tracker.run("model", "a", PLAN) as run:
            run.child("fold", {}).log_loss(1, 0.5)
            raise error

    with pytest.raises(error):
        fit()
    runs = {run.info.run_name: run for run in tracker.client.search_runs([tracker.experiment_id])}
    assert [run.info.status for run in runs.values()] == [status, status]
    assert runs["fold"].data.metrics["loss"] == 0.5
    assert tracker.finished_run("a") is None

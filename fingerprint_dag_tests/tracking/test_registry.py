import shutil

import pytest

from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.plan import Plan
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


def offer(tracker, piece, f1, simulated=False, one_off=False):
    log(tracker, piece)
    return register(tracker, piece, f1=f1, simulated=simulated, one_off=one_off, margin=0.02)


def test_the_newest_is_champion_unless_it_is_over_the_margin_worse(tracker):
    outcomes = [offer(tracker, piece, f1) for piece, f1 in zip("abcd", [0.95, 0.93, 0.90, 0.92], strict=True)]
    assert [outcome.champion for outcome in outcomes] == ["1", "2", "2", "4"]
    assert tracker.client.get_model_version(REGISTERED_MODEL, "3").tags["decision"].startswith("not promoted: its")


def test_offering_the_same_model_again_adds_no_version(tracker):
    offer(tracker, "a", 0.9)
    assert offer(tracker, "b", 0.5) == offer(tracker, "b", 0.5)
    assert offer(tracker, "a", 0.9).version == "1"
    assert len(tracker.client.search_model_versions()) == 2


def test_one_off_settings_never_promote_until_they_are_the_homes_own(tracker):
    assert offer(tracker, "a", 0.99, one_off=True).champion is None
    assert offer(tracker, "a", 0.99).champion == "1"


def test_an_alias_moved_by_hand_stays_until_it_is_moved_to_the_newest(tracker):
    offer(tracker, "a", 0.9)
    offer(tracker, "b", 0.9)
    tracker.client.set_registered_model_alias(REGISTERED_MODEL, CHAMPION, "1")
    assert [offer(tracker, piece, 0.99).champion for piece in "bc"] == ["1", "1"]
    tracker.client.set_registered_model_alias(REGISTERED_MODEL, CHAMPION, "3")
    assert [offer(tracker, "d", 0.5).champion, offer(tracker, "e", 0.99).champion] == ["3", "5"]


def test_a_simulated_model_gives_way_to_any_real_one_and_never_returns(tracker):
    offers = [("a", 0.99, True), ("b", 0.5, False), ("c", 1.0, True)]
    assert [offer(tracker, *each).champion for each in offers] == ["1", "2", "2"]


def test_no_home_displaces_the_champion_of_another(tracker, tmp_path):
    offer(tracker, "a", 0.5)
    outcome = offer(Tracker(Home(tmp_path / "other").create(), tracker.uri), "a", 0.99)
    assert (outcome.version, outcome.champion) == ("2", "1")


def test_a_model_with_no_transformer_displaces_none_that_has_one(tracker):
    offers = [("a", None), ("b", None), ("c", 0.5), ("d", None)]
    assert [offer(tracker, *each).champion for each in offers] == ["1", "2", "3", "3"]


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

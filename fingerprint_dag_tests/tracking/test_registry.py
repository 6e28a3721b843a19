import shutil

import pytest

from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking.location import CHAMPION, REGISTERED_MODEL
from fingerprint_dag.tracking.records import RunRecord
from fingerprint_dag.tracking.registry import register
from fingerprint_dag.tracking.tracker import HOME_TAG, PIECE_TAG, Tracker


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    return Tracker(Home(tmp_path_factory.mktemp("store")).create(), None).home


@pytest.fixture
def tracker(empty_store, tmp_path):
    return Tracker(Home(shutil.copytree(empty_store.root, tmp_path / "home 100%?")), None)


def offer(tracker, piece, f1, simulated=False, one_off=False):
    run = tracker.log_once(piece, RunRecord("model"))
    return register(tracker, piece, run.info.run_id, f1=f1, simulated=simulated, one_off=one_off, margin=0.02)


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


def test_a_run_is_logged_once_and_replaces_what_a_kill_left(tracker):
    killed = tracker.client.create_run(tracker.experiment_id, tags={HOME_TAG: tracker.home.id, PIECE_TAG: "a"})
    record = RunRecord("model", children=[RunRecord("fold")])
    assert tracker.log_once("a", record).info.run_id == tracker.log_once("a", record).info.run_id
    runs = tracker.client.search_runs([tracker.experiment_id])
    assert sorted(run.info.run_name for run in runs) == ["fold", "model"]
    assert killed.info.run_id not in [run.info.run_id for run in runs]

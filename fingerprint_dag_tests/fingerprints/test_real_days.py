"""Real cars on other days, through whole runs."""

import shutil

import polars as pl
import pytest

from fingerprint_dag import api
from fingerprint_dag.fingerprints import fine_tuning
from fingerprint_dag.stats.intervals import Interval
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.known_drivers import TUNED_FILE, known_drivers
from fingerprint_dag_tests.homes import fingerprint, table

pytestmark = [pytest.mark.acceptance, pytest.mark.filterwarnings("ignore::UserWarning")]

SETTINGS = """
models = []
name_pattern = "{driver}/*"
column_map = { time = "timestamp", speed = "speed_mph" }
"""


def chicago(reference_data, root, cars="4*"):
    home = Home(root).create()
    home.settings_file.write_text(SETTINGS)
    for car in (reference_data / "chicago").glob(cars):
        shutil.copytree(car, home.landing / car.name)
    return home


def test_snapshot_of_chicagos_cars_on_other_days(reference_data, tmp_path):
    """What was last measured. A change that moves it says so here and in docs/fingerprints.md."""
    fingerprint(home := chicago(reference_data, tmp_path / "home"), "run")
    figures = table(home, "identification").filter(seconds=300).row(0, named=True)
    assert (figures["held_out"], figures["drivers"], figures["chance"]) == ("days", 8, 1 / 22)
    snapshot = {"accuracy": 0.546, "auc": 0.916, "context_accuracy": 0.046, "context_auc": 0.594}
    assert {name: figures[name] for name in snapshot} == pytest.approx(snapshot, abs=0.01)
    assert 0.02 <= table(home, "trip_checks")["doubtful"].mean() <= 0.08


def test_a_tuned_encoder_identifies_stays_out_of_models_and_is_remade_on_erase(reference_data, tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "mean_interval", lambda *_: Interval(1, 1, 1))  # so that it is kept
    fingerprint(home := chicago(reference_data, tmp_path / "home", "410*"), "run")
    (before,) = {file.read_bytes() for file in home.root.rglob(TUNED_FILE)}
    assert known_drivers(home, adapted=True).tuned.file.read_bytes() == before
    holders = (file for file in home.root.rglob("*") if file.is_file() and file.stat().st_size == len(before))
    assert {file.parent.name.split("-")[0] for file in holders} == {"fingerprint_tuning", "known_drivers"}
    found = api.identify(home.landing / "4109114_1", home.root).filter(pl.col("seconds") > 300)
    assert (found["best_match"] == "4109114_1").mean() > 0.8

    fingerprint(home, "erase", "4107032_1", "--yes")
    assert before not in {file.read_bytes() for file in home.root.rglob(TUNED_FILE)}
    fingerprint(home, "run")
    (after,) = {file.read_bytes() for file in home.root.rglob(TUNED_FILE)}
    assert after != before

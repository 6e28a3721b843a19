import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fingerprint_dag import api
from fingerprint_dag.fingerprints.tables import vectors
from fingerprint_dag.fingerprints.weights import SHIPPED
from fingerprint_dag.store import known_drivers
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag.tracking.tracker import Tracker
from fingerprint_dag_tests.fingerprints.trips import trip
from fingerprint_dag_tests.homes import fingerprint, table
from fingerprint_dag_tests.released import unpack

SETTINGS = """
models = []
fine_tuning_steps = 3
name_pattern = "{driver}_*"
map_speed_unit = "m/s"
column_map = { time = "time", speed = "speed", gap = "gap" }
"""
NAMES = {"ada": "Lovelace", "bob": "Noyce", "cyd": "Charisse"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("known") / "home").create()
    home.settings_file.write_text(SETTINGS)
    for person, name in NAMES.items():
        for seed in range(2):
            trip(person, seed).write_csv(home.landing / f"{name}_{seed}.csv")
    fingerprint(home, "run")
    return home


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_identify_writes_what_the_api_gives(home, tmp_path):
    trip("bob", 7).write_csv(new := tmp_path / "unknown.csv")
    assert "Noyce" in fingerprint(home, "identify", new, "--out", tmp_path / "matches.parquet")
    written = pl.read_parquet(tmp_path / "matches.parquet")
    assert written.select("vehicle_id", "best_match", "driver").rows() == [("unknown", "Noyce", "Noyce")]
    assert written.equals(api.identify(new, home=home.root))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_identify_takes_a_trip_without_the_mapped_driver_and_checks_one_that_has_it(home, tmp_path):
    columns = {name: name for name in ("time", "speed", "gap")} | {"driver": "who"}
    trip("bob", 7).write_csv(tmp_path / "a.csv")
    trip("bob", 8).with_columns(who=pl.lit("Lovelace")).write_csv(tmp_path / "b.csv")
    found = api.identify(tmp_path, home=home.root, column_map=columns, name_pattern=None)
    assert found.select("driver", "claimed_driver", "doubtful").rows() == [
        ("Noyce", None, None),
        ("Noyce", "Lovelace", True),
    ]
    trip("bob", 8).write_csv(claimed := tmp_path / "Lovelace_9.csv")
    assert "Doubtful: 1 of 1" in fingerprint(home, "identify", claimed)


def test_a_run_checks_its_own_trips(home):
    checks = table(home, "trip_checks")
    assert checks.height == 6
    assert (checks["claimed_probability"] > 0.5).all()
    assert (checks["best_match"] == checks["claimed_driver"]).all()


def test_fine_tuning_is_tracked_step_by_step_and_names_nobody(home):
    tracker = Tracker(home, None)
    (run_id,) = tracker.run_ids({"mlflow.runName": "fingerprint_tuning"}, "FINISHED")
    assert [point.step for point in tracker.client.get_metric_history(run_id, "loss")] == [0, 1, 2]
    logged = tracker.client.get_run(run_id).data
    assert {"before", "after"} <= set(logged.metrics)
    assert (logged.params["kept"], tracker.client.list_artifacts(run_id)) == ("False", [])
    assert [name for name in NAMES.values() if name in str(logged)] == []


def test_score_gives_the_homes_fingerprints(home, tmp_path):
    file = tmp_path / "fingerprints.parquet"
    fingerprint(home, "score", home.landing, "--out", tmp_path / "drivers.csv", "--fingerprints", file)
    assert_allclose(
        *(vectors(each.sort("vehicle_id")) for each in (pl.read_parquet(file), table(home, "fingerprints")))
    )


def test_validation_has_the_accuracy_on_held_out_trips(home):
    figures = dict(table(home, "validation").select("measure", "value").rows())
    assert figures["identification_60s"] > figures["identification_60s_context_only"] + 0.2
    assert figures["verification_auc_60s"] > figures["verification_auc_60s_context_only"] + 0.1
    assert figures["verification_eer_60s"] < figures["verification_eer_60s_context_only"]


def test_no_saved_or_registered_model_holds_a_name(home, tmp_path):
    api.load_model(home=home.root).save(tmp_path / "model")
    logged = [file.parent for file in home.root.rglob("MLmodel")]
    assert logged
    folders = [tmp_path / "model", Results.published(home).piece("driver_profiler").folder / "profiler", *logged]
    content = b"".join(file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file())
    assert [name for name in NAMES.values() if name.encode() in content] == []


def test_fingerprints_from_other_weights_are_not_compared(home, monkeypatch):
    monkeypatch.setattr(known_drivers, "shipped_weights", lambda digest: None)
    assert "out of date" in fingerprint(home, "identify", home.landing, status=1)


def test_a_new_home_knows_nobody(home, tmp_path):
    assert "No driver is known" in fingerprint(Home(tmp_path / "new"), "identify", home.landing, status=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_old_home_and_its_model_keep_the_encoder_that_made_them(tmp_path, monkeypatch):
    old = Home(unpack("format_2", tmp_path) / "home")
    monkeypatch.setitem(vars(SHIPPED), "encoder", None)  # any use of it fails
    file = old.landing / "driver1_2.csv"
    assert api.identify(file, old.root).select("best_match", "claimed_driver").rows() == [("driver1", "driver1")]
    stored = table(old, "fingerprints")
    distances = np.linalg.norm(
        vectors(stored) - vectors(api.load_model(tmp_path / "model", home=old.root).fingerprints(file)), axis=1
    )
    assert stored["vehicle_id"][int(distances.argmin())] == "driver1_2"

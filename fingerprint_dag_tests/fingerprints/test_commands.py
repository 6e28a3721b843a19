import polars as pl
import pytest
from numpy.testing import assert_allclose

from fingerprint_dag import api
from fingerprint_dag.fingerprints.tables import vectors
from fingerprint_dag.store import known_drivers
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.fingerprints.trips import trip
from fingerprint_dag_tests.homes import fingerprint, table

SETTINGS = """
models = []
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


def test_score_gives_the_homes_fingerprints(home, tmp_path):
    file = tmp_path / "fingerprints.parquet"
    fingerprint(home, "score", home.landing, "--out", tmp_path / "drivers.csv", "--fingerprints", file)
    assert_allclose(
        *(vectors(each.sort("vehicle_id")) for each in (pl.read_parquet(file), table(home, "fingerprints")))
    )


def test_validation_has_the_accuracy_on_held_out_trips(home):
    figures = dict(table(home, "validation").select("measure", "value").rows())
    assert figures["identification_60s"] > figures["identification_60s_context_only"] + 0.2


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
